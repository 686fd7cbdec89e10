// Shared libraries that are loaded while the program runs.
#pragma once

#include <filesystem>
#include <string>

namespace ferrule::platform {

class Library {
 public:
  /// Loads the file at `path`, and searches no folder for it. It stays loaded until the process
  /// ends, since its threads and destructors may outlive their last user.
  explicit Library(const std::filesystem::path& path);

  /// Why it could not be loaded; empty if it was.
  const std::string& problem() const noexcept { return problem_; }
  /// Null if the library does not export it.
  void* find(const char* symbol) const noexcept;

 private:
  void* handle_;
  std::string problem_;
};

}  // namespace ferrule::platform
