// The user's surroundings: folders and the terminal.
#pragma once

#include <filesystem>

namespace ferrule::platform {

/// The folder for Ferrule's caches, by the XDG Base Directory Specification. It may not exist yet.
/// Empty for a user who has no home.
std::filesystem::path user_cache_dir();

bool stderr_is_terminal();

}  // namespace ferrule::platform
