"""The GPU target: etlpy's own numba.cuda kernels, cuBLAS and cuDNN."""
