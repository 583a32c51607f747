"""Vector instructions for Numba, and the innermost loops written with them."""
