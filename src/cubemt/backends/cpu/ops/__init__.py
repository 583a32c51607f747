"""Kernels over NumPy arrays: gemms, norms, attention and top-k."""
