#include "tflite_c/reporter.h"

#include <cstdio>

namespace ferrule::compat::tflite_c {

void Reporter::report(const char* format, ...) const noexcept {
  va_list arguments;
  va_start(arguments, format);
  report_list(format, arguments);
  va_end(arguments);
}

void Reporter::report_list(const char* format, va_list arguments) const noexcept {
  if (function != nullptr) return function(user_data, format, arguments);
  std::fputs("ERROR: Ferrule: ", stderr);
  std::vfprintf(stderr, format, arguments);
  std::fputc('\n', stderr);
}

}  // namespace ferrule::compat::tflite_c
