# SIMD kernels, compiled once per instruction set.
target_sources(ferrule PRIVATE isa.cc)
