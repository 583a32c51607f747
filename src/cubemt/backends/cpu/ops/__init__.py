"""Kernels over NumPy arrays: products, norms, attention and top-k."""
