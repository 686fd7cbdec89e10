# SIMD kernels, compiled once per instruction set.
#
# No -m flag is passed: core/target-inl.h turns the instructions on for the kernels alone. Inline
# functions from other headers, which the linker merges across files, then stay safe on any processor.

ferrule_find_headers(HIGHWAY hwy/highway.h)

foreach(isa IN LISTS FERRULE_OMIT_ISAS)
  if(NOT isa MATCHES "^(scalar|sse4|avx2|avx512|neon|dot)$")
    message(FATAL_ERROR "FERRULE_OMIT_ISAS takes scalar, sse4, avx2, avx512, neon and dot, not '${isa}'")
  endif()
endforeach()

set(compiled_once core/isa.cc movement/strided_copy.cc)
target_sources(ferrule PRIVATE ${compiled_once})
file(GLOB_RECURSE all_kernels RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM all_kernels ${compiled_once})
# The sources of the kernels that declare kUsesDotProducts.
set(dot_product_kernels conv/depthwise_dots.cc gemm/blockwise.cc gemm/gemm_q8.cc)

# For each instruction set, core/isa.h reads a macro such as FERRULE_HAS_AVX2.
add_library(ferrule_built_isas INTERFACE)
target_link_libraries(ferrule_private_headers INTERFACE ferrule_built_isas)

function(ferrule_add_isa isa)
  # A dot-product extension is left out with the instruction set that it extends, or as `dot`.
  string(REGEX REPLACE "_.*" "" base "${isa}")
  if(base IN_LIST FERRULE_OMIT_ISAS OR (NOT base STREQUAL isa AND dot IN_LIST FERRULE_OMIT_ISAS))
    return()
  endif()
  string(TOUPPER "${isa}" macro)
  target_compile_definitions(ferrule_built_isas INTERFACE FERRULE_HAS_${macro})
  add_library(kernels_${isa} OBJECT ${ARGN})
  target_link_libraries(kernels_${isa} PRIVATE ferrule_built_isas)
  target_compile_definitions(kernels_${isa} PRIVATE FERRULE_ISA=${isa} FERRULE_ISA_${macro})
  target_include_directories(kernels_${isa} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_include_directories(kernels_${isa} SYSTEM PRIVATE "${FERRULE_LIBRARY_HEADERS}")
  target_compile_options(kernels_${isa} PRIVATE ${FERRULE_KERNEL_FLAGS})
  # The browser's module is a small build whose kernels must stay as fast as they can be.
  if(EMSCRIPTEN)
    target_compile_options(kernels_${isa} PRIVATE -O2)
  endif()
  set_target_properties(kernels_${isa} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_sources(ferrule PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

ferrule_add_isa(scalar ${all_kernels})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  if(WIN32)
    # GCC aligns the stack to only 16 bytes there, yet spills wider vectors with aligned moves.
    add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  endif()
  ferrule_add_isa(sse4 ${all_kernels})
  ferrule_add_isa(avx2 ${all_kernels})
  ferrule_add_isa(avx2_vnni ${dot_product_kernels})
  ferrule_add_isa(avx512 ${all_kernels})
  ferrule_add_isa(avx512_vnni ${dot_product_kernels})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # On Arm, GCC moves loads ahead before it allocates registers, and then spills a tile's sums.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  ferrule_add_isa(neon ${all_kernels})
  ferrule_add_isa(neon_dot ${dot_product_kernels})
  ferrule_add_isa(neon_i8mm gemm/gemm_q8.cc)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^armv[78]")
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  ferrule_add_isa(neon ${all_kernels})
elseif(EMSCRIPTEN)
  ferrule_add_isa(wasm ${all_kernels})
endif()

# The loops that are marked `omp simd` are left to the compiler to vectorize. That needs no OpenMP
# library, but it does need leave to compute both sides of a choice between floats.
set_source_files_properties(
  elementwise/cast.cc elementwise/exact.cc elementwise/select.cc gemm/int16.cc reduction/reduce.cc
  PROPERTIES COMPILE_OPTIONS "-fopenmp-simd;-fno-trapping-math;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")

# Interleaves the long chains of neighbouring exponentials, which GCC leaves one after another on x86.
set_source_files_properties(
  attention/cache.cc attention/rows.cc elementwise/unary_f32.cc recurrent/lstm_cell.cc signal/fft.cc
  PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>")
