# Lists the step makers for cpu_backend.cc: core/step_maker.h says how a source supplies one.
file(GLOB_RECURSE steps CONFIGURE_DEPENDS *_step.cc)
list(TRANSFORM steps REPLACE ".*/(.*)[.]cc" "FERRULE_STEP(\\1)\n")
string(JOIN "" lines ${steps})
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(CONFIGURE OUTPUT "${generated}/backends/cpu/step_list.inc" CONTENT "${lines}")
target_include_directories(ferrule PRIVATE "${generated}")
