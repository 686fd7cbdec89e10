# The vulkan backend needs Vulkan's headers, volk and glslc to build, and links none of them.
find_path(FERRULE_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
find_path(FERRULE_VOLK_DIR volk.c PATH_SUFFIXES volk)
find_program(FERRULE_GLSLC glslc NO_CMAKE_FIND_ROOT_PATH)
set(found OFF)
if(FERRULE_VULKAN_INCLUDE_DIR AND FERRULE_VOLK_DIR AND FERRULE_GLSLC)
  set(found ON)
endif()
option(FERRULE_VULKAN "Build the vulkan backend; needs Vulkan's headers, volk and glslc" ${found})

if(NOT FERRULE_VULKAN)
  message(STATUS "Building without the vulkan backend")
  target_sources(ferrule PRIVATE not_built.cc)
  return()
elseif(NOT found)
  message(FATAL_ERROR "FERRULE_VULKAN needs vulkan/vulkan_core.h, volk.c and glslc")
endif()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/not_built[.]cc$")
# It includes volk's source, whose local names are not ours to keep apart.
set_source_files_properties(device/api.cc TARGET_DIRECTORY ferrule
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
ferrule_add_sources(ferrule ${sources})

set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")

# volk defines a variable for each Vulkan function, under that function's name. In a static library
# those would take the place of the loader's functions, or clash with an application's own volk.
file(STRINGS "${FERRULE_VOLK_DIR}/volk.h" declarations
     REGEX "^extern PFN_|^[A-Za-z0-9_]+ volk[A-Za-z]+\\(")
set(renames "")
foreach(declaration IN LISTS declarations)
  if(declaration MATCHES " ((vk|volk)[A-Za-z0-9]+)")
    string(APPEND renames "#define ${CMAKE_MATCH_1} ferrule_${CMAKE_MATCH_1}\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT "${generated}/volk_names.h" CONTENT "${renames}")

file(GLOB shader_includes CONFIGURE_DEPENDS shaders/*.glsl shaders/*.h)
set(binaries "")
set(arrays "")
set(entries "")
# Compiles shaders/<source>.comp with the further arguments as macros, and lists it for shaders.cc.
macro(ferrule_add_shader source)
  string(JOIN _ name ${source} ${ARGN})
  set(macros ${ARGN})
  list(TRANSFORM macros PREPEND -D)
  add_custom_command(
    OUTPUT "${generated}/${name}.spv.inc"
    COMMAND "${FERRULE_GLSLC}" --target-env=vulkan1.1 -O -mfmt=num ${macros}
            -o "${generated}/${name}.words" "${CMAKE_CURRENT_SOURCE_DIR}/shaders/${source}.comp"
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${generated}/${name}.words" "-DOUTPUT=${generated}/${name}.spv.inc"
            -P "${CMAKE_CURRENT_SOURCE_DIR}/halve_spirv.cmake"
    DEPENDS halve_spirv.cmake shaders/${source}.comp ${shader_includes}
    VERBATIM)
  list(APPEND binaries "${generated}/${name}.spv.inc")
  string(APPEND arrays "constexpr uint16_t spirv_${name}[] = {\n#include \"${name}.spv.inc\"\n};\n")
  string(APPEND entries "  {\"${name}\", spirv_${name}},\n")
endmacro()
file(GLOB shaders CONFIGURE_DEPENDS shaders/*.comp)
foreach(shader IN LISTS shaders)
  cmake_path(GET shader STEM shader)
  ferrule_add_shader(${shader})
endforeach()
foreach(shader binary depthwise lstm pool product product_sum reduce resize softmax)
  ferrule_add_shader(${shader} QUANTIZED)
endforeach()
ferrule_add_shader(product HALVES)
ferrule_add_shader(product SUBGROUPS)
ferrule_add_shader(product QUANTIZED SUBGROUPS)
ferrule_add_shader(product QUANTIZED DOT_PRODUCTS)
ferrule_add_shader(product QUANTIZED DOT_PRODUCTS SUBGROUPS)
file(CONFIGURE OUTPUT "${generated}/shaders.inc"
     CONTENT "${arrays}constexpr Embedded kShaders[] = {\n${entries}};\n")
add_custom_target(ferrule_shaders DEPENDS ${binaries})
add_dependencies(ferrule ferrule_shaders)

set(folders "${generated}" "${FERRULE_VULKAN_INCLUDE_DIR}" "${FERRULE_VOLK_DIR}")
# Naming a folder that the compiler searches anyway would upset the order of its own headers.
list(REMOVE_ITEM folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
target_include_directories(ferrule SYSTEM PRIVATE ${folders})
target_link_libraries(ferrule PRIVATE ${CMAKE_DL_LIBS})

# For tests that look inside the backend.
add_library(ferrule_vulkan_headers INTERFACE)
target_include_directories(ferrule_vulkan_headers SYSTEM INTERFACE ${folders})
