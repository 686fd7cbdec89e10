# A project of its own: a backend needs Ferrule's headers, and links none of its libraries.
cmake_minimum_required(VERSION 3.25)
project(FpgaBackend LANGUAGES CXX)

find_package(verilator REQUIRED)
find_path(FERRULE_INCLUDE_DIR ferrule/backend.h REQUIRED HINTS "${PROJECT_SOURCE_DIR}/../../include")

add_library(fpga_backend MODULE backend.cc driver.cc layer.cc)
target_include_directories(fpga_backend PRIVATE "${FERRULE_INCLUDE_DIR}")
target_compile_features(fpga_backend PRIVATE cxx_std_20)
set_target_properties(fpga_backend PROPERTIES CXX_VISIBILITY_PRESET hidden)
verilate(fpga_backend SOURCES matrix_unit.v requantizer.v TOP_MODULE matrix_unit
         PREFIX Vmatrix_unit VERILATOR_ARGS -Wall)
