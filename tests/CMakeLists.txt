find_package(GTest REQUIRED)

if(EMSCRIPTEN)
  # The tests read this machine's files.
  add_link_options(-sNODERAWFS -sEXIT_RUNTIME -O1)
endif()

function(ferrule_set_up_test target)
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_compile_definitions(${target} PRIVATE FERRULE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PRIVATE ferrule_private_headers GTest::gmock GTest::gtest_main)
  # Optimising the tests' own code would only slow the build.
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# An empty program, whose precompiled headers all the others use.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_executable(test_headers "${CMAKE_CURRENT_BINARY_DIR}/empty.cc")
ferrule_set_up_test(test_headers)
ferrule_precompile_headers(test_headers <random> <gmock/gmock.h> <gtest/gtest.h>)

# Gives `target` the .cc files of `folder`, but not those of the folders below it.
function(ferrule_add_test_sources target folder)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cc")
  ferrule_add_sources(${target} ${sources})
  ferrule_set_up_test(${target})
  target_precompile_headers(${target} REUSE_FROM test_headers)
endfunction()

# Builds a folder into a test program that is named after it: `cpu_test` for `backends/cpu`.
# Further arguments are libraries to link.
function(ferrule_add_test folder)
  cmake_path(GET folder FILENAME name)
  add_executable(${name}_test)
  target_link_libraries(${name}_test PRIVATE ${ARGN} test_networks ferrule)
  ferrule_add_test_sources(${name}_test ${folder})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

add_library(test_networks STATIC support/networks.cc)
ferrule_set_up_test(test_networks)
target_precompile_headers(test_networks REUSE_FROM test_headers)

# Runs the conformance suite's graphs in guarded memory.
add_library(operator_suite STATIC)
ferrule_add_test_sources(operator_suite ops/suite)
target_link_libraries(operator_suite PRIVATE ferrule_conformance)

# The precompiled headers suit only the flags of a program.
foreach(library test_networks operator_suite)
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${library} PRIVATE $<$<BOOL:${CMAKE_POSITION_INDEPENDENT_CODE}>:${CMAKE_CXX_COMPILE_OPTIONS_PIE}>)
endforeach()

add_library(failing_allocation OBJECT support/failing_allocation.cc)
target_include_directories(failing_allocation PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_options(failing_allocation INTERFACE LINKER:--wrap=calloc,--wrap=_Znwm)

ferrule_add_test(platform)
ferrule_add_test(base)
# The host's RapidCheck cannot be linked into a cross build.
if(NOT CMAKE_CROSSCOMPILING)
  find_package(rapidcheck REQUIRED)
  ferrule_add_test(tensor rapidcheck)
endif()
ferrule_add_test(ops operator_suite)
ferrule_add_test(graph)
ferrule_add_test(formats)
ferrule_add_test(passes)
ferrule_add_test(kernels)
ferrule_add_test(backends/cpu)
if(FERRULE_VULKAN)
  ferrule_add_test(backends/vulkan operator_suite ferrule_vulkan_headers)
  add_executable(count_gpu_calls support/count_gpu_calls.cc)
  target_link_libraries(count_gpu_calls PRIVATE ferrule ferrule_private_headers ferrule_vulkan_headers)
endif()
ferrule_add_test(compiler)
ferrule_add_test(runtime)
# A program of its own, so that ThreadSanitizer needs no other test to be built.
ferrule_add_test(runtime/sharing)
ferrule_add_test(runtime/exhaustion failing_allocation)
ferrule_add_test(diff)
ferrule_add_test(bench)
ferrule_add_test(c)
add_subdirectory(systems)
if(FERRULE_BUILD_TOOLS AND NOT CMAKE_CROSSCOMPILING)
  ferrule_add_test(data ferrule_data)
  add_subdirectory(fuzz)
endif()
