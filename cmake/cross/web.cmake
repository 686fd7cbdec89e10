# Toolchain file: builds WebAssembly with the Emscripten that is on PATH, and tests in Node.

execute_process(COMMAND em-config EMSCRIPTEN_ROOT OUTPUT_VARIABLE emscripten
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include("${emscripten}/cmake/Modules/Platform/Emscripten.cmake")

include("${CMAKE_CURRENT_LIST_DIR}/packages.cmake")
