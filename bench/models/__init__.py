"""The networks of examples/networks, timed whole against PyTorch and JAX."""
