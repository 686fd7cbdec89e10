# The sources of this folder serve every system, and those of one subfolder complete them.
set(system posix)
if(WIN32)
  set(system windows)
  # windows/utf8_paths.cc says why. GCC 12.3 needs no help.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12.3)
    target_link_options(ferrule PUBLIC LINKER:--wrap=mbrtowc,--undefined=__wrap_mbrtowc)
  endif()
endif()
file(GLOB sources CONFIGURE_DEPENDS *.cc ${system}/*.cc)
ferrule_add_sources(ferrule ${sources})
