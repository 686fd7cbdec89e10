# Toolchain file: builds static programs for x86-64 Linux with musl, as Alpine has.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(zig_target x86_64-linux-musl)
# Zig forbids 512-bit vectors even to functions that ask for AVX-512. This only allows them.
set(FERRULE_KERNEL_FLAGS -mevex512)

include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
