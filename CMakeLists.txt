cmake_minimum_required(VERSION 3.25)
project(Ferrule VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Runs trained neural networks on the device")

option(FERRULE_BUILD_TOOLS "Build the command line and the file readers that it needs" ON)
option(FERRULE_BUILD_TESTS "Build the tests and the microbenchmarks" OFF)
option(FERRULE_WARNINGS_AS_ERRORS "Stop the build at a compiler warning" OFF)

include(cmake/CompilerOptions.cmake)

add_subdirectory(src)
if(FERRULE_BUILD_TOOLS)
  add_subdirectory(cli)
endif()
if(FERRULE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(FERRULE_BUILD_TOOLS)
    add_subdirectory(benchmarks/native)
  endif()
endif()
