# Toolchain file: builds for macOS on Apple silicon.

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos)
# CMake insists on knowing this tool, which only installing would run.
set(CMAKE_INSTALL_NAME_TOOL install_name_tool)
# Zig's linker takes -force_load and its library only as one argument.
set(CMAKE_CXX_LINK_LIBRARY_USING_WHOLE_ARCHIVE "-Wl,-force_load,<LIB_ITEM>")
set(CMAKE_CXX_LINK_LIBRARY_USING_WHOLE_ARCHIVE_SUPPORTED ON)

include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
