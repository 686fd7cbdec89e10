# Toolchain file: builds for 64-bit Arm Linux with Debian's cross compiler, and tests under QEMU.
#
# No Arm package is needed. The compiler searches the host's /usr/include last, which supplies the
# header-only libraries, and the two package files in this folder stand in for the compiled ones.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)

set(fmt_DIR "${CMAKE_CURRENT_LIST_DIR}")
set(GTest_DIR "${CMAKE_CURRENT_LIST_DIR}")
