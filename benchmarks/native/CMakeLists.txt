# Without the tests, these two are built only when they are asked for by name.
foreach(name ceilings worker)
  add_executable(ferrule_${name} EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(ferrule_${name} PRIVATE ferrule ferrule_private_headers)
endforeach()

if(FERRULE_BUILD_TESTS AND NOT CMAKE_CROSSCOMPILING)
  set_target_properties(ferrule_ceilings ferrule_worker PROPERTIES EXCLUDE_FROM_ALL OFF)
  find_package(benchmark REQUIRED)
  add_executable(ferrule_microbenchmarks microbenchmarks.cc)
  target_link_libraries(ferrule_microbenchmarks PRIVATE ferrule benchmark::benchmark)
endif()
