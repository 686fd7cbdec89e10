// The user's surroundings: folders and the terminal.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ferrule::platform {

/// The folder for Ferrule's caches, where the system's conventions put it. It may not exist yet.
/// Empty for a user who has no home.
std::filesystem::path user_cache_dir();

bool stderr_is_terminal();

/// Sets the process up as a command-line tool, and gives main()'s arguments in UTF-8. The terminal
/// then shows UTF-8. A write past the limit on file sizes fails as on a full disk, and can be
/// cleaned up, where it would otherwise end the process.
std::vector<std::string> start_command(int argc, char** argv);

}  // namespace ferrule::platform
