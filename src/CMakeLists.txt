find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Lets the project's own front ends and tests include the headers under src/.
add_library(ferrule_private_headers INTERFACE)
target_include_directories(ferrule_private_headers INTERFACE
                           "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(ferrule_private_headers INTERFACE fmt::fmt)

# The engine. It links no image, audio or archive library.
add_library(ferrule STATIC)
add_library(Ferrule::ferrule ALIAS ferrule)
ferrule_add_folders(ferrule base tensor ops graph formats passes backends runtime verify bench c)
ferrule_precompile_headers(ferrule)
target_include_directories(ferrule PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(ferrule PUBLIC cxx_std_20)
target_link_libraries(ferrule PRIVATE $<BUILD_INTERFACE:ferrule_private_headers> fmt::fmt
                                      Threads::Threads)
set_source_files_properties(c/boundary.cc PROPERTIES
                            COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")

add_subdirectory(backends/vulkan)
add_subdirectory(formats)
add_subdirectory(kernels)
add_subdirectory(verify)

# Most of the engine's code runs once per model, or only in tools. Compiled for size it takes less
# than half the room. It needs a target of its own, since precompiled headers serve one set of flags.
if(CMAKE_BUILD_TYPE STREQUAL Release AND CMAKE_CXX_FLAGS_RELEASE MATCHES "-O[23]")
  get_target_property(hot ferrule SOURCES)
  set(cold ${hot})
  set(folders "backends/vulkan|bench|formats|graph|passes|verify")
  set(planning "compiler|directives|islands|model|partitioner|placement|plan|program(_impl)?|specialize")
  set(lowering "byte_table|cpu_backend|depthwise|layer|lowering|maps")
  list(FILTER cold INCLUDE REGEX
       "/src/(${folders})/|/src/(runtime/(${planning})|backends/cpu/(${lowering}))\\.cc$")
  list(FILTER cold EXCLUDE REGEX "/(compare|filter|node_operands|run_node|sparse)\\.cc$")
  list(REMOVE_ITEM hot ${cold})
  add_library(ferrule_cold OBJECT ${cold})
  ferrule_precompile_headers(ferrule_cold)
  target_compile_options(ferrule_cold PRIVATE -Os)
  target_include_directories(ferrule_cold PRIVATE "${PROJECT_SOURCE_DIR}/include")
  target_include_directories(ferrule_cold SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/formats/generated")
  target_link_libraries(ferrule_cold PRIVATE ferrule_private_headers)
  get_target_property(generators ferrule MANUALLY_ADDED_DEPENDENCIES)
  add_dependencies(ferrule_cold ${generators})
  set_target_properties(ferrule PROPERTIES SOURCES "${hot};$<TARGET_OBJECTS:ferrule_cold>")
endif()

if(FERRULE_BUILD_TOOLS)
  add_subdirectory(data)
  add_library(Ferrule::data ALIAS ferrule_data)
endif()
