#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "base/fail.h"
#include "fuzzer.h"

namespace ferrule::fuzzing {

void require(bool holds, std::string_view promise) {
  if (holds) return;
  std::fprintf(stderr, "ERROR: broken promise: %s\n", quote(promise).c_str());
  std::abort();
}

bool attempt(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7F; };
    require(!message.empty() && std::ranges::none_of(message, is_control), message);
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace ferrule::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ferrule::fuzzing;
  attempt([=] { fuzz(std::as_bytes(std::span(data, size))); });
  return 0;
}
