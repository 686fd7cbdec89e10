# A cross build needs no package of the target's: these files stand in for the compiled libraries.
set(fmt_DIR "${CMAKE_CURRENT_LIST_DIR}")
set(GTest_DIR "${CMAKE_CURRENT_LIST_DIR}")
