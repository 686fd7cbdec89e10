cmake_minimum_required(VERSION 3.25)
project(Ferrule VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Runs trained neural networks on the device")

include(CMakeDependentOption)

option(FERRULE_BUILD_TOOLS "Build the command line and the file readers that it needs" ON)
option(FERRULE_BUILD_PYTHON "Build the Python package; needs nanobind in Python_EXECUTABLE" OFF)
option(FERRULE_BUILD_JAVA "Build ferrule.jar; needs a JDK" OFF)
option(FERRULE_BUILD_TESTS "Build the tests and the microbenchmarks" OFF)
option(FERRULE_SANITIZE "Add the sanitizers and libFuzzer's coverage; needs Clang" OFF)
option(FERRULE_UNITY_BUILD "Compile the sources of each folder as one translation unit" ON)
option(FERRULE_WARNINGS_AS_ERRORS "Stop the build at a compiler warning" OFF)
# A wheel holds the Python package alone.
cmake_dependent_option(FERRULE_INSTALL "Build the shared libraries, and add the install rules" ON
                       "PROJECT_IS_TOP_LEVEL;NOT SKBUILD" OFF)
set(FERRULE_OMIT_ISAS "" CACHE STRING
    "Instruction sets whose kernels are left out: a list of scalar, sse4, avx2, avx512 and neon")
set(FERRULE_OMIT_FORMATS "" CACHE STRING "Model formats that are left out: a list of onnx and paddle")
cmake_dependent_option(FERRULE_DIAGNOSTICS "Build the functions of ferrule/diff.h and ferrule/bench.h"
                       ON "NOT FERRULE_BUILD_TOOLS;NOT FERRULE_BUILD_PYTHON" ON)
cmake_dependent_option(FERRULE_BUILD_COMPAT "Build the libraries that stand in for LiteRT's and NNAPI"
                       ON "FERRULE_INSTALL;LINUX" OFF)

include(cmake/CompilerOptions.cmake)
include(cmake/HeaderLibraries.cmake)

add_subdirectory(src)
if(FERRULE_BUILD_TOOLS)
  add_subdirectory(cli)
  add_subdirectory(benchmarks/native)
endif()
if(FERRULE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(FERRULE_BUILD_JAVA)
  add_subdirectory(java)
endif()
if(EMSCRIPTEN)
  add_subdirectory(web)
endif()
if(FERRULE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(FERRULE_INSTALL)
  include(cmake/Install.cmake)
endif()
if(FERRULE_BUILD_COMPAT)
  add_subdirectory(compat)
endif()
