# The package ferrule.lite, in a jar that holds its native library.

find_package(Java 9 REQUIRED COMPONENTS Development)
# Naming a component keeps CMake from asking for AWT, which a headless JDK lacks.
find_package(JNI REQUIRED OPTIONAL_COMPONENTS JVM)

set(exports "${CMAKE_CURRENT_BINARY_DIR}/jni.map")
file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: JNI_OnLoad; local: *; };")
add_library(ferrule_jni SHARED)
ferrule_add_folders(ferrule_jni native)
target_link_libraries(ferrule_jni PRIVATE ferrule ferrule_private_headers JNI::JNI)
target_link_options(ferrule_jni PRIVATE "LINKER:--version-script=${exports}" LINKER:--no-undefined
                    LINKER:--gc-sections)

# Native.java looks for the library in a folder with the names that Java has for the system.
string(TOLOWER "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" system)
string(REPLACE "x86_64" "amd64" system "${system}")
set(content "${CMAKE_CURRENT_BINARY_DIR}/content")
set(library_folder "${content}/ferrule/lite/${system}")
set(jar "${CMAKE_CURRENT_BINARY_DIR}/ferrule.jar")
file(GLOB sources CONFIGURE_DEPENDS src/ferrule/lite/*.java)
add_custom_command(
  OUTPUT "${jar}"
  COMMAND "${CMAKE_COMMAND}" -E rm -rf "${content}"
  COMMAND "${CMAKE_COMMAND}" -E make_directory "${library_folder}"
  COMMAND "${CMAKE_STRIP}" -o "${library_folder}/$<TARGET_FILE_NAME:ferrule_jni>"
          "$<TARGET_FILE:ferrule_jni>"
  COMMAND "${Java_JAVAC_EXECUTABLE}" --release 8 -Xlint:all,-options -Xdoclint:all,-missing
          $<$<BOOL:${FERRULE_WARNINGS_AS_ERRORS}>:-Werror> -d "${content}" ${sources}
  COMMAND "${Java_JAR_EXECUTABLE}" --create --file "${jar}" -C "${content}" .
  DEPENDS ferrule_jni ${sources}
  COMMENT "Building ferrule.jar"
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(ferrule_jar ALL DEPENDS "${jar}")
if(FERRULE_INSTALL)
  install(FILES "${jar}" DESTINATION java)
endif()
