"""What NumPy and SciPy compute on the host, each as a step of its own."""
