# SIMD kernels, compiled once per instruction set.
