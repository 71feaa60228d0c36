"""What differs between the CPU and the GPU: primitives, loop nests, Numba glue and libraries."""
