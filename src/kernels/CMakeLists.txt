# SIMD kernels, compiled once per instruction set.
#
# No -m flag is passed: simd/target.h turns the instructions on for the kernels alone. Inline
# functions from other headers, which the linker merges across files, then stay safe on any processor.

find_path(FERRULE_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
target_sources(ferrule PRIVATE isa.cc table.cc)

file(GLOB all_kernels CONFIGURE_DEPENDS simd/*.cc)

foreach(isa IN LISTS FERRULE_OMIT_ISAS)
  if(NOT isa MATCHES "^(sse4|avx2|avx512|neon)$")
    message(FATAL_ERROR "FERRULE_OMIT_ISAS takes sse4, avx2, avx512 and neon, not '${isa}'")
  endif()
  string(TOUPPER "${isa}" macro)
  set_property(SOURCE isa.cc table.cc TARGET_DIRECTORY ferrule
               APPEND PROPERTY COMPILE_DEFINITIONS FERRULE_OMIT_${macro})
endforeach()

function(ferrule_add_isa isa)
  # A dot-product extension is left out with the instruction set that it extends.
  string(REGEX REPLACE "_.*" "" base "${isa}")
  if(base IN_LIST FERRULE_OMIT_ISAS)
    return()
  endif()
  string(TOUPPER "${isa}" macro)
  add_library(kernels_${isa} OBJECT ${ARGN})
  target_compile_definitions(kernels_${isa} PRIVATE FERRULE_ISA=${isa} FERRULE_ISA_${macro})
  target_include_directories(kernels_${isa} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  # After the system's folders, so that a cross build still takes the C library from its own.
  target_compile_options(kernels_${isa} PRIVATE "SHELL:-idirafter ${FERRULE_HIGHWAY_INCLUDE_DIR}")
  target_sources(ferrule PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

ferrule_add_isa(scalar ${all_kernels})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  ferrule_add_isa(sse4 ${all_kernels})
  ferrule_add_isa(avx2 ${all_kernels})
  ferrule_add_isa(avx2_vnni simd/gemm_q8.cc)
  ferrule_add_isa(avx512 ${all_kernels})
  ferrule_add_isa(avx512_vnni simd/gemm_q8.cc)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  ferrule_add_isa(neon ${all_kernels})
  ferrule_add_isa(neon_dot simd/gemm_q8.cc)
endif()

# Interleaves the long chains of neighbouring exponentials, which GCC leaves one after another on x86.
set_source_files_properties(simd/unary_f32.cc simd/rows.cc simd/sequence.cc PROPERTIES
                            COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>")
