# FlatBuffers' code generator runs on the build machine and only its headers are compiled, so a
# cross build takes both from the host. Its CMake package would bring the target's library instead.
find_program(FERRULE_FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
ferrule_find_headers(FLATBUFFERS flatbuffers/flatbuffers.h)
ferrule_find_headers(PROTOZERO protozero/pbf_reader.hpp)
ferrule_find_headers(JSON nlohmann/json.hpp)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
set(FERRULE_READS_ONNX 1)
set(FERRULE_READS_PADDLE 1)
foreach(format IN LISTS FERRULE_OMIT_FORMATS)
  if(NOT format MATCHES "^(onnx|paddle)$")
    message(FATAL_ERROR "FERRULE_OMIT_FORMATS takes onnx and paddle, not '${format}'")
  endif()
  list(FILTER sources EXCLUDE REGEX "/src/formats/${format}/")
  string(TOUPPER "${format}" macro)
  set(FERRULE_READS_${macro} 0)
endforeach()
ferrule_add_sources(ferrule ${sources})
target_compile_definitions(ferrule PRIVATE FERRULE_READS_ONNX=${FERRULE_READS_ONNX}
                                           FERRULE_READS_PADDLE=${FERRULE_READS_PADDLE})

set(schema "${CMAKE_CURRENT_SOURCE_DIR}/tflite/schema.fbs")
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(
  OUTPUT "${generated}/formats/tflite/schema_generated.h"
  COMMAND "${FERRULE_FLATC}" --cpp --scoped-enums --gen-object-api --reflect-types
          -o "${generated}/formats/tflite" "${schema}"
  DEPENDS "${schema}"
  VERBATIM)
add_custom_target(ferrule_tflite_schema DEPENDS "${generated}/formats/tflite/schema_generated.h")
set(schema "${CMAKE_CURRENT_SOURCE_DIR}/onnx/ort.fbs")
add_custom_command(
  OUTPUT "${generated}/formats/onnx/ort_generated.h"
  COMMAND "${FERRULE_FLATC}" --cpp --scoped-enums -o "${generated}/formats/onnx" "${schema}"
  DEPENDS "${schema}"
  VERBATIM)
add_custom_target(ferrule_ort_schema DEPENDS "${generated}/formats/onnx/ort_generated.h")
add_dependencies(ferrule ferrule_tflite_schema ferrule_ort_schema)
target_include_directories(ferrule SYSTEM PRIVATE "${generated}")
