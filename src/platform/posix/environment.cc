#include "platform/environment.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace ferrule::platform {

std::filesystem::path user_cache_dir() {
  const auto from_environment = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value == nullptr ? "" : value);
  };
  if (const auto cache = from_environment("XDG_CACHE_HOME"); cache.is_absolute()) {
    return cache / "ferrule";
  }
  const auto home = from_environment("HOME");
  return home.is_absolute() ? home / ".cache" / "ferrule" : std::filesystem::path();
}

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

std::vector<std::string> start_command(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);
  return {argv, argv + argc};
}

}  // namespace ferrule::platform
