ferrule_find_headers(CLI11 CLI/CLI.hpp)

add_executable(ferrule_cli)
# A fuzzer links all the other objects.
set_source_files_properties(main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
ferrule_add_folders(ferrule_cli .)
ferrule_precompile_headers(ferrule_cli)
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule)
target_include_directories(ferrule_cli PRIVATE .)
target_link_libraries(ferrule_cli PRIVATE ferrule_conformance ferrule_data ferrule ferrule_private_headers)
target_compile_definitions(ferrule_cli PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
