#include "platform/environment.h"

#include <cstdlib>

#include "platform/windows/system.h"

// clang-format off
#include <shellapi.h>
// clang-format on

// A documented function of the C library that no header declares.
extern "C" int __wgetmainargs(int* count, wchar_t*** arguments, wchar_t*** environment,
                              int expands_wildcards, int* new_mode);

namespace ferrule::platform {

std::filesystem::path user_cache_dir() {
  const wchar_t* folder = _wgetenv(L"LOCALAPPDATA");
  return folder == nullptr ? std::filesystem::path() : std::filesystem::path(folder) / "ferrule";
}

bool stderr_is_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode);
}

std::vector<std::string> start_command(int /*argc*/, char** /*argv*/) {
  // The console outlives the program.
  static const UINT code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] { SetConsoleOutputCP(code_page); });
  const HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
  if (DWORD mode = 0; GetConsoleMode(errors, &mode))
    SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);

  // main() gets its arguments in a code page that lacks most characters. And no shell here expands
  // wildcards.
  int count = 0;
  wchar_t** wide = nullptr;
  wchar_t** environment = nullptr;
  int new_mode = 0;
  __wgetmainargs(&count, &wide, &environment, /*expands_wildcards=*/1, &new_mode);
  std::vector<std::string> arguments;
  for (int i = 0; i < count; ++i) arguments.push_back(std::filesystem::path(wide[i]).string());
  return arguments;
}

}  // namespace ferrule::platform
