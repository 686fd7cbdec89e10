# Settings that every target of the project shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_compile_options(
  -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Woverloaded-virtual
  # Designated initializers leave out the fields that keep their defaults.
  -Wno-missing-field-initializers
  # A multiply and an add fused behind our back would make the bits depend on the processor.
  # Kernels that want a fused multiply-add ask for it by name.
  -ffp-contract=off)
# GCC takes the sources that a unity build includes for headers, and warns about their local types.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(FERRULE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(EMSCRIPTEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
  add_compile_options(-msimd128 -fwasm-exceptions)
  add_link_options(-fwasm-exceptions -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=4MB)
elseif(WIN32)
  # A program gets as much stack as on Linux, and an object may have more than 65535 sections.
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--stack,8388608")
  add_compile_options(-Wa,-mbig-obj)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^armv[78]")
  add_compile_definitions(_FILE_OFFSET_BITS=64)
  # GCC notes each function whose arguments version 7.1 began to pass differently.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>)
  # Highway cannot turn NEON on for the kernels alone here.
  if(NOT "neon" IN_LIST FERRULE_OMIT_ISAS)
    add_compile_options(-march=armv7-a -mfpu=neon-vfpv4 -mfp16-format=ieee)
  endif()
endif()
add_compile_options("$<$<CONFIG:MinSizeRel>:-ffunction-sections;-fdata-sections>")

if(FERRULE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow,fuzzer-no-link)
  add_link_options(${sanitizers})
  add_compile_options(${sanitizers} -fno-sanitize-recover=all
    # A call for every comparison would take most of the time of a kernel.
    -fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
  # Tensors lie side by side in an arena, where only the bounds of a span can show an overrun.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

find_program(FERRULE_CCACHE ccache)
if(FERRULE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
      # What ccache needs in order to work with precompiled headers.
      CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 "${FERRULE_CCACHE}")
endif()

# Parsing the standard library is half the time of a typical source. Further arguments are more
# headers. `make test-includes` compiles without any, to find an include that is missing.
function(ferrule_precompile_headers target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <bit> <chrono> <cmath> <cstring> <filesystem> <functional> <list>
    <map> <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <stdexcept> <string>
    <string_view> <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h> ${ARGN})
  target_compile_options(${target} PRIVATE
                         "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endfunction()

# Adds sources to `target`. Those of one folder are compiled as one translation unit, which compiles
# the library templates that they share once and not once for each file. So names in anonymous
# namespaces must differ within a folder. A source is compiled alone if it has been given
# SKIP_UNITY_BUILD_INCLUSION before this call.
#
# CMake's own unity files hold absolute paths, so ccache could not serve one checkout from another.
function(ferrule_add_sources target)
  set(unity_folder "${PROJECT_BINARY_DIR}/unity")
  set(units "")
  foreach(source IN LISTS ARGN)
    get_source_file_property(is_alone "${source}" TARGET_DIRECTORY ${target} SKIP_UNITY_BUILD_INCLUSION)
    if(is_alone OR NOT FERRULE_UNITY_BUILD)
      target_sources(${target} PRIVATE "${source}")
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(MAKE_C_IDENTIFIER "${folder}" unit)
    list(APPEND units ${unit})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${unity_folder}")
    string(APPEND includes_${unit} "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    file(CONFIGURE OUTPUT "${unity_folder}/${unit}.cc" CONTENT "${includes_${unit}}" @ONLY)
    target_sources(${target} PRIVATE "${unity_folder}/${unit}.cc")
  endforeach()
endfunction()

# Adds every .cc file in the given folders, and below them, to `target`.
function(ferrule_add_folders target)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cc")
    ferrule_add_sources(${target} ${sources})
  endforeach()
endfunction()
