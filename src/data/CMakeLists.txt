find_package(JPEG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(spng REQUIRED IMPORTED_TARGET spng)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)

# Turns users' files into tensors. A target of its own, so that the engine links no image library.
add_library(ferrule_data STATIC)
ferrule_add_folders(ferrule_data .)
target_link_libraries(ferrule_data PUBLIC ferrule
                      PRIVATE ferrule_private_headers JPEG::JPEG PkgConfig::spng PkgConfig::exif)
