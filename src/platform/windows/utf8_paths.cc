// Makes std::filesystem::path read a narrow string as UTF-8, as it writes one.
//
// The libstdc++ of GCC 12.2 decodes it with mbrtowc(), in the C locale, which cannot be UTF-8 with
// this C library. The linker sends those calls here.
#include <cerrno>
#include <cstring>
#include <cwchar>

#include "platform/windows/system.h"

extern "C" size_t __wrap_mbrtowc(wchar_t* to, const char* from, size_t available,
                                 mbstate_t* state) {
  // A character beyond 16 bits takes two calls. The first leaves the last byte for the second.
  wchar_t units[2] = {};
  static_assert(sizeof(*state) >= sizeof(units));
  std::memcpy(units, state, sizeof(units));
  if (units[1] != 0) {
    *to = units[1];
    *state = {};
    return 1;
  }
  const auto lead = static_cast<unsigned char>(*from);
  const size_t length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (length > available || MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, from,
                                                static_cast<int>(length), units, 2) == 0) {
    errno = EILSEQ;
    return static_cast<size_t>(-1);
  }
  *to = units[0];
  if (units[1] == 0) return length;
  std::memcpy(state, units, sizeof(units));
  return length - 1;
}
