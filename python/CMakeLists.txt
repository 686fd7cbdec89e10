if(NOT FERRULE_BUILD_TOOLS)
  message(FATAL_ERROR "FERRULE_BUILD_PYTHON needs FERRULE_BUILD_TOOLS")
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(ferrule_python NB_SUPPRESS_WARNINGS)
# nanobind's own sources are not held to the project's warnings.
target_compile_options(nanobind-static PRIVATE -w)
ferrule_add_folders(ferrule_python src)
target_link_libraries(ferrule_python PRIVATE ferrule_data ferrule ferrule_private_headers)
# The engine's symbols must not meet those of another copy of Ferrule in the process.
target_link_options(ferrule_python PRIVATE "$<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>")
target_compile_definitions(ferrule_python PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")

# This build folder holds an importable package, whose Python files are links to the sources.
set(package "${CMAKE_CURRENT_BINARY_DIR}/ferrule")
set_target_properties(ferrule_python PROPERTIES OUTPUT_NAME _native
                      LIBRARY_OUTPUT_DIRECTORY "${package}")
file(GLOB_RECURSE files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/ferrule" CONFIGURE_DEPENDS
     ferrule/*.py ferrule/*.pyi ferrule/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/ferrule/${file}" "${package}/${file}" SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS ferrule_python LIBRARY DESTINATION ferrule COMPONENT wheel)
  install(TARGETS ferrule_cli RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT wheel)
endif()
