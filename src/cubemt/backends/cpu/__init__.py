"""The int8 CPU engine: Numba kernels that stand in for the models' leaves.

Every product has one scale per row and integer sums, and every float sum has a fixed order.
A row's result therefore depends neither on its batch nor on the number of threads.
"""
