find_package(GTest REQUIRED)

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

# Builds the .cc files of the folder `name` into the test program `<name>_test`.
# Further arguments are libraries to link.
function(ferrule_add_test name)
  if(NOT IS_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/${name}")
    return()
  endif()
  add_executable(${name}_test)
  ferrule_add_folders(${name}_test ${name})
  target_link_libraries(${name}_test PRIVATE ${ARGN} ferrule)
  ferrule_set_up_test(${name}_test)
  target_precompile_headers(${name}_test REUSE_FROM test_headers)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

ferrule_add_test(base)
# The host's RapidCheck cannot be linked into a cross build.
if(NOT CMAKE_CROSSCOMPILING)
  find_package(rapidcheck REQUIRED)
  ferrule_add_test(tensor rapidcheck)
endif()
ferrule_add_test(graph)
ferrule_add_test(ops)
ferrule_add_test(cpu)
ferrule_add_test(runtime)
ferrule_add_test(c)
# A program of its own, so that ThreadSanitizer needs no other test to be built.
ferrule_add_test(sharing)
target_sources(sharing_test PRIVATE runtime/networks.cc)
ferrule_add_test(bench)
ferrule_add_test(verify)
if(FERRULE_BUILD_TOOLS)
  ferrule_add_test(data ferrule_data)
endif()
