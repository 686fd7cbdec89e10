# The JavaScript package: ferrule.mjs calls the C interface of engine.wasm, which engine.mjs loads.

add_executable(ferrule_web layout.cc)
target_link_libraries(ferrule_web PRIVATE ferrule)
set_target_properties(ferrule_web PROPERTIES OUTPUT_NAME engine SUFFIX .mjs
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# The module holds only the functions that the package calls, and what those need.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ferrule.mjs)
file(READ ferrule.mjs source)
string(REGEX MATCHALL "_ferrule_[a-z_]+" functions "${source}")
list(REMOVE_DUPLICATES functions)
list(JOIN functions "," functions)
target_link_options(ferrule_web PRIVATE
  # The optimiser that conda-forge installs is too old for its Emscripten, and -O1 does not run it.
  -O1 --no-entry -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=web,worker,node -sFORCE_FILESYSTEM
  -sEXPORTED_FUNCTIONS=_malloc,_free,${functions}
  -sEXPORTED_RUNTIME_METHODS=FS,HEAPU8,UTF8ToString)

foreach(file ferrule.mjs ferrule.d.mts)
  configure_file(${file} "${PROJECT_BINARY_DIR}/${file}" COPYONLY)
endforeach()
foreach(file index.html classify.mjs)
  configure_file(../examples/web/${file} "${PROJECT_BINARY_DIR}/${file}" COPYONLY)
endforeach()
