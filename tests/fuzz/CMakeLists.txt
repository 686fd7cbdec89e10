# libFuzzer programs, which tests/python/fuzzing seeds and runs. Only a sanitized build can link
# them; the others list their sources for clang-tidy.

add_custom_target(fuzzers)

add_library(fuzzer_entry OBJECT EXCLUDE_FROM_ALL entry.cc mutate.cc)
target_link_libraries(fuzzer_entry PUBLIC ferrule_private_headers)

# Builds `<name>_fuzzer.cc` into the program of that name. Further arguments are libraries to link.
function(ferrule_add_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE fuzzer_entry ${ARGN} ferrule)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name}_fuzzer PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${FERRULE_SANITIZE}>>)
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

ferrule_add_fuzzer(model failing_allocation)
target_sources(model_fuzzer PRIVATE work.cc)
ferrule_add_fuzzer(paddle)
ferrule_add_fuzzer(metadata ferrule_data)
ferrule_add_fuzzer(array ferrule_data)
ferrule_add_fuzzer(media ferrule_data)

# It takes the command line's options from the command's own objects.
ferrule_add_fuzzer(text ferrule_data)
target_include_directories(text_fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/cli")
target_link_libraries(text_fuzzer PRIVATE ferrule_conformance)
target_sources(text_fuzzer PRIVATE "$<FILTER:$<TARGET_OBJECTS:ferrule_cli>,EXCLUDE,/main\\.cc>")
