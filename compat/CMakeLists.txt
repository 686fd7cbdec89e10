# Other runtimes' C interfaces. Each library holds its own hidden copy of the engine, so that it can
# be copied alone and exports nothing but that interface.

add_library(ferrule_description STATIC)
ferrule_add_folders(ferrule_description description)
target_include_directories(ferrule_description PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(ferrule_description SYSTEM PUBLIC
                           "${PROJECT_BINARY_DIR}/src/formats/generated")
target_link_libraries(ferrule_description PUBLIC ferrule ferrule_private_headers)
add_dependencies(ferrule_description ferrule_tflite_schema)

# Builds `folder` as lib<name>.so, which exports the functions that match `symbols`. `place` is a
# folder below the one for libraries. A further argument is the version of those symbols.
function(ferrule_add_interface folder name place symbols)
  set(target ferrule_${folder})
  set(exports "${CMAKE_CURRENT_BINARY_DIR}/${folder}.map")
  file(CONFIGURE OUTPUT "${exports}" CONTENT "${ARGN} { global: ${symbols}; local: *; };")
  add_library(${target} SHARED)
  ferrule_add_folders(${target} ${folder})
  target_link_libraries(${target} PRIVATE ferrule_description)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}" LINKER:--no-undefined
                      LINKER:--gc-sections
                      # The real library may be in the same process.
                      LINKER:-Bsymbolic)
  target_compile_definitions(${target} PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/${place}")
  install(TARGETS ${target} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/${place}")
endfunction()

ferrule_add_interface(delegate ferrule_delegate . "tflite_plugin_*")
# A library with another project's name lies apart, so that it shadows nothing.
ferrule_add_interface(nnapi neuralnetworks ferrule "ANeuralNetworks*")
# A program that was linked to the real library asks for this version.
ferrule_add_interface(tflite_c tensorflowlite_c ferrule "TfLite*" VERS_1.0)

add_executable(ferrule_benchmark_model)
ferrule_add_folders(ferrule_benchmark_model benchmark_model)
target_include_directories(ferrule_benchmark_model PRIVATE .)
target_link_libraries(ferrule_benchmark_model PRIVATE ferrule ferrule_private_headers)
target_link_options(ferrule_benchmark_model PRIVATE LINKER:--gc-sections)
install(TARGETS ferrule_benchmark_model)
