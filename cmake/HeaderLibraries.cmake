# Libraries that are headers only, so that the host's copies serve a cross build too. The host's
# whole include folder must stay off a cross compiler's path, so each is linked into this one.
set(FERRULE_LIBRARY_HEADERS "${PROJECT_BINARY_DIR}/library_headers")
file(MAKE_DIRECTORY "${FERRULE_LIBRARY_HEADERS}")

# Finds the folder that holds `header`, unless FERRULE_<name>_INCLUDE_DIR names it.
function(ferrule_find_headers name header)
  find_path(FERRULE_${name}_INCLUDE_DIR ${header} PATHS /usr/include REQUIRED
            CMAKE_FIND_ROOT_PATH_BOTH)
  cmake_path(GET header PARENT_PATH folder)
  file(CREATE_LINK "${FERRULE_${name}_INCLUDE_DIR}/${folder}" "${FERRULE_LIBRARY_HEADERS}/${folder}"
       SYMBOLIC)
endfunction()
