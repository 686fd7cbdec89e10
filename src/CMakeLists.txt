find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Lets the project's own front ends and tests include the headers under src/.
add_library(ferrule_private_headers INTERFACE)
target_include_directories(ferrule_private_headers INTERFACE
                           "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_include_directories(ferrule_private_headers SYSTEM INTERFACE "${FERRULE_LIBRARY_HEADERS}")
target_link_libraries(ferrule_private_headers INTERFACE fmt::fmt)

# The engine. It links no image, audio or archive library.
add_library(ferrule STATIC)
add_library(Ferrule::ferrule ALIAS ferrule)
ferrule_add_folders(ferrule base tensor ops graph passes backends/reference backends/cpu
                    backends/plugin compiler runtime interpreter c)
if(FERRULE_DIAGNOSTICS)
  ferrule_add_folders(ferrule diff bench)
endif()
target_sources(ferrule PRIVATE backends/registry.cc)
ferrule_precompile_headers(ferrule)
target_include_directories(ferrule PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(ferrule PUBLIC cxx_std_20)
target_link_libraries(ferrule PRIVATE $<BUILD_INTERFACE:ferrule_private_headers> fmt::fmt
                                      Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(ferrule PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")

add_subdirectory(platform)
add_subdirectory(backends/cpu)
add_subdirectory(backends/vulkan)
add_subdirectory(formats)
add_subdirectory(kernels)

# Seeded graphs of every operator, for the command and the tests.
add_library(ferrule_conformance STATIC EXCLUDE_FROM_ALL)
ferrule_add_folders(ferrule_conformance conformance)
target_link_libraries(ferrule_conformance PRIVATE ferrule ferrule_private_headers)
# Making the graphs takes little of a check's time.
target_compile_options(ferrule_conformance PRIVATE -O0)

if(FERRULE_BUILD_TOOLS)
  add_subdirectory(data)
  add_library(Ferrule::data ALIAS ferrule_data)
endif()
