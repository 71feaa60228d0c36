"""The CPU target: STD and VEC kernels, the threads that run them, and the host's libraries."""
