"""Faster inference on CUDA: Triton kernels in place of two leaves, and captured decoder steps."""
