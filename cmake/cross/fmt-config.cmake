# fmt for a cross build: the host's headers, with nothing to link.
ferrule_find_headers(FMT fmt/core.h)
add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
