# FlatBuffers' code generator runs on the build machine and only its headers are compiled, so a
# cross build takes both from the host. Its CMake package would bring the target's library instead.
find_program(FERRULE_FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(FERRULE_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED
          CMAKE_FIND_ROOT_PATH_BOTH)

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

# protozero and nlohmann-json are headers only, so the host's copies serve a cross build too.
find_path(FERRULE_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
find_path(FERRULE_JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)

# The host's whole include folder must stay off a cross compiler's path, so link just these parts.
file(MAKE_DIRECTORY "${generated}")
file(CREATE_LINK "${FERRULE_FLATBUFFERS_INCLUDE_DIR}/flatbuffers" "${generated}/flatbuffers"
     SYMBOLIC)
file(CREATE_LINK "${FERRULE_PROTOZERO_INCLUDE_DIR}/protozero" "${generated}/protozero" SYMBOLIC)
file(CREATE_LINK "${FERRULE_JSON_INCLUDE_DIR}/nlohmann" "${generated}/nlohmann" SYMBOLIC)
target_include_directories(ferrule SYSTEM PRIVATE "${generated}")
