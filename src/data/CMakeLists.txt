find_package(PkgConfig REQUIRED)
set(codecs libjpeg spng libwebpdemux libwebp libexif sndfile soxr libzip libutf8proc)
pkg_check_modules(ferrule_codecs REQUIRED IMPORTED_TARGET ${codecs})
set(FERRULE_CODECS ${codecs} CACHE INTERNAL "")

set(schema "${CMAKE_CURRENT_SOURCE_DIR}/metadata/metadata.fbs")
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(
  OUTPUT "${generated}/data/metadata_generated.h"
  COMMAND "${FERRULE_FLATC}" --cpp --scoped-enums -o "${generated}/data" "${schema}"
  DEPENDS "${schema}"
  VERBATIM)
add_custom_target(ferrule_metadata_schema DEPENDS "${generated}/data/metadata_generated.h")

# Pre- and post-processing. A target of its own, so that the engine links no decoder.
add_library(ferrule_data STATIC)
ferrule_add_folders(ferrule_data .)
ferrule_precompile_headers(ferrule_data)
add_dependencies(ferrule_data ferrule_metadata_schema ferrule_tflite_schema)
target_include_directories(ferrule_data SYSTEM PRIVATE
                           "${generated}" "${CMAKE_CURRENT_BINARY_DIR}/../formats/generated")
target_link_libraries(ferrule_data PUBLIC ferrule
                      PRIVATE $<BUILD_INTERFACE:ferrule_private_headers> PkgConfig::ferrule_codecs)
