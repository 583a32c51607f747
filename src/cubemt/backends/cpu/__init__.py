"""The CPU backends. In int8, `modules` replace the models' own and call the kernels in `ops`,
whose innermost loops are in `simd`.

Every gemm has one scale per row and integer sums, and every float sum has a fixed order.
A row's result therefore depends neither on its batch nor on the number of threads.
"""
