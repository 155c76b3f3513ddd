"""numba kernels for CPUs."""
