find_package(GTest REQUIRED)

# Builds the .cc files of the folder `name` into the test program `<name>_test`.
# Further arguments are libraries to link.
function(ferrule_add_test name)
  if(NOT IS_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/${name}")
    return()
  endif()
  add_executable(${name}_test)
  ferrule_add_folders(${name}_test ${name})
  target_include_directories(${name}_test PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_compile_definitions(${name}_test PRIVATE FERRULE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name}_test PRIVATE ${ARGN} ferrule ferrule_private_headers
                                             GTest::gmock GTest::gtest_main)
  # Optimising the tests' own code would only slow the build.
  target_compile_options(${name}_test PRIVATE -O0)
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
