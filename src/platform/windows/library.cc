#include "platform/library.h"

#include "platform/windows/system.h"

namespace ferrule::platform {

// The libraries that it needs are looked for beside it and in the system's folders, and never in
// the current one.
Library::Library(const std::filesystem::path& path)
    : handle_(LoadLibraryExW(std::filesystem::absolute(path).c_str(), nullptr,
                             LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)),
      problem_(handle_ == nullptr ? describe_error() : "") {}

void* Library::find(const char* symbol) const noexcept {
  if (handle_ == nullptr) return nullptr;
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

}  // namespace ferrule::platform
