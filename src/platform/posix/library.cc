#include "platform/library.h"

#include <dlfcn.h>

namespace ferrule::platform {

Library::Library(const std::filesystem::path& path)
    : handle_(dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL)),
      problem_(handle_ == nullptr ? dlerror() : "") {}

void* Library::find(const char* symbol) const noexcept {
  return handle_ == nullptr ? nullptr : dlsym(handle_, symbol);
}

}  // namespace ferrule::platform
