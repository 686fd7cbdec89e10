# The sources of this folder serve every system, and those of one subfolder complete them.
set(system posix)
if(WIN32)
  set(system windows)
endif()
file(GLOB sources CONFIGURE_DEPENDS *.cc ${system}/*.cc)
ferrule_add_sources(ferrule ${sources})
