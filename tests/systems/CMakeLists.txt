# tests/python/systems runs this. Where the shared library is built, it is the one to be tested.
add_executable(run_models run_models.cc)
target_include_directories(run_models PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(run_models PRIVATE $<IF:$<TARGET_EXISTS:ferrule_shared>,ferrule_shared,ferrule>)

if(WIN32)
  add_executable(fake_runner fake_runner.cc)
  target_link_libraries(fake_runner PRIVATE ferrule ferrule_private_headers)
endif()
