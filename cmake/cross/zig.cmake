# Builds for `zig_target` with the Zig that the environment variable ZIG names.

# CMake wants each tool to be one program.
function(ferrule_zig_tool variable name)
  list(JOIN ARGN " " flags)
  set(script "${CMAKE_BINARY_DIR}/zig/${name}")
  file(CONFIGURE OUTPUT "${script}" CONTENT "#!/bin/sh\nexec '$ENV{ZIG}' ${name} ${flags} \"$@\"\n" @ONLY)
  file(CHMOD "${script}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(${variable} "${script}" CACHE FILEPATH "")
endfunction()

# Unlike other compilers, Zig adds debugging information and sanitizers unless it is told not to.
if(DEFINED ENV{ZIG})
  ferrule_zig_tool(CMAKE_C_COMPILER cc -target ${zig_target} -g0 -fno-sanitize=undefined)
  ferrule_zig_tool(CMAKE_CXX_COMPILER c++ -target ${zig_target} -g0 -fno-sanitize=undefined)
  ferrule_zig_tool(CMAKE_AR ar)
  ferrule_zig_tool(CMAKE_RANLIB ranlib)
endif()
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)

include("${CMAKE_CURRENT_LIST_DIR}/packages.cmake")
