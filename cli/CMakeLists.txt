find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(ferrule_cli)
ferrule_add_folders(ferrule_cli .)
ferrule_precompile_headers(ferrule_cli)
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule)
target_link_libraries(ferrule_cli PRIVATE ferrule_data ferrule ferrule_private_headers
                                          CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(main.cc PROPERTIES
                            COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")
