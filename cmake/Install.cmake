# The shared libraries, and the rules that install them with the static ones, the headers, the
# command and the package files.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/Ferrule")
set(generated "${PROJECT_BINARY_DIR}/package")

# Links the objects of the static library `archive` again as `<archive>_shared`, so that each source
# is compiled once, and installs the two as Ferrule::<name>_static and Ferrule::<name>.
function(ferrule_install_library archive name)
  set(shared ${archive}_shared)
  set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
  if(WIN32)
    # Compilers for Windows agree only on the calls of C.
    set(exports "${PROJECT_SOURCE_DIR}/cmake/c_exports.map")
  endif()
  add_library(${shared} SHARED "${exports}")
  target_link_libraries(${shared} PRIVATE "$<BUILD_INTERFACE:$<LINK_LIBRARY:WHOLE_ARCHIVE,${archive}>>")
  if(APPLE)
    target_link_options(${shared} PRIVATE LINKER:-dead_strip)
  else()
    target_link_options(${shared} PRIVATE "LINKER:--version-script=${exports}" LINKER:--no-undefined
                        LINKER:--gc-sections)
  endif()
  target_compile_features(${shared} INTERFACE cxx_std_20)
  set_target_properties(${shared} PROPERTIES
    OUTPUT_NAME ${archive}
    EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    LINKER_LANGUAGE CXX
    LINK_DEPENDS "${exports}")
  if(WIN32)
    # From the list of names, any compiler's tools can make an import library.
    set_target_properties(${shared} PROPERTIES PREFIX "" ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
    target_link_options(${shared} PRIVATE "LINKER:--output-def,${PROJECT_BINARY_DIR}/lib/${archive}.def")
    install(FILES "${PROJECT_BINARY_DIR}/lib/${archive}.def" TYPE LIB)
  endif()
  set_target_properties(${archive} PROPERTIES EXPORT_NAME ${name}_static)

  install(TARGETS ${shared} EXPORT shared INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(TARGETS ${archive} EXPORT ${name}_static INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT ${name}_static NAMESPACE Ferrule:: DESTINATION "${package_folder}")
endfunction()

# Paths start from the file's own folder, so that the prefix can be chosen when installing.
function(ferrule_install_pkg_config name)
  file(RELATIVE_PATH libdir_to_includedir
       "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/${name}.pc.in" "${generated}/${name}.pc" @ONLY)
  install(FILES "${generated}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

ferrule_install_library(ferrule ferrule)
ferrule_install_pkg_config(ferrule)

if(FERRULE_BUILD_TOOLS)
  install(TARGETS ferrule_cli)
endif()
if(FERRULE_BUILD_TOOLS AND LINUX)
  ferrule_install_library(ferrule_data data)
  # The public functions come from the shared engine. The private ones, which that does not export,
  # come from the static engine after it, and stay hidden.
  target_link_libraries(ferrule_data_shared PUBLIC ferrule_shared)
  target_link_options(ferrule_data_shared PRIVATE "LINKER:--exclude-libs=$<TARGET_FILE_NAME:ferrule>")
  set_target_properties(ferrule_data_shared PROPERTIES INSTALL_RPATH "$ORIGIN")
  list(JOIN FERRULE_CODECS " " codecs)
  ferrule_install_pkg_config(ferrule-data)
else()
  set(unwanted_headers PATTERN image.h EXCLUDE PATTERN processing.h EXCLUDE)
endif()

install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/ferrule" TYPE INCLUDE ${unwanted_headers})
install(EXPORT shared NAMESPACE Ferrule:: DESTINATION "${package_folder}")

configure_package_config_file("${PROJECT_SOURCE_DIR}/cmake/FerruleConfig.cmake.in"
                              "${generated}/FerruleConfig.cmake"
                              INSTALL_DESTINATION "${package_folder}")
write_basic_package_version_file("${generated}/FerruleConfigVersion.cmake"
                                 COMPATIBILITY SameMajorVersion)
install(FILES "${generated}/FerruleConfig.cmake" "${generated}/FerruleConfigVersion.cmake"
        DESTINATION "${package_folder}")
