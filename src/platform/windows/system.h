// What the sources for Windows share.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

namespace ferrule::platform {

/// The system's words for an error, in UTF-8.
inline std::string describe_error(DWORD error = GetLastError()) {
  wchar_t text[512];
  std::wstring_view words(
      text, FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                               FORMAT_MESSAGE_MAX_WIDTH_MASK,
                           nullptr, error, 0, text, std::size(text), nullptr));
  words = words.substr(0, words.find_last_not_of(L". \r\n") + 1);
  return words.empty() ? "error " + std::to_string(error) : std::filesystem::path(words).string();
}

class Handle {
 public:
  /// Windows has two values for "no handle", and this takes either.
  explicit Handle(HANDLE handle) : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { close(); }

  HANDLE get() const { return handle_; }
  explicit operator bool() const { return handle_ != nullptr; }
  bool close() { return handle_ != nullptr && CloseHandle(std::exchange(handle_, nullptr)); }

 private:
  HANDLE handle_;
};

}  // namespace ferrule::platform
