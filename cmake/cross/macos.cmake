# Toolchain file: builds for macOS on Apple silicon.

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos)
# CMake insists on knowing this tool, which only installing would run.
set(CMAKE_INSTALL_NAME_TOOL install_name_tool)

include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
