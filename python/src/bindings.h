// What the files of the native module share. The module is private: the classes in python/ferrule/
// wrap it, and hold the defaults and the documentation.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/interrupt.h"

namespace ferrule::python {

namespace nb = nanobind;

/// Names in a model need not be UTF-8. As in os.fsdecode(), other bytes survive the round trip.
nb::str to_text(std::string_view text);
std::string from_text(nb::handle text);

inline nb::bytes to_bytes(std::span<const std::byte> bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

/// Releases the GIL while it lives. Now and then a run takes it back, between two steps, to call
/// Python's signal handlers; what they raise, such as KeyboardInterrupt, ends the run.
class WithoutGil final : InterruptScope {
  void check() override;

  nb::gil_scoped_release released_;
  std::chrono::nanoseconds next_check_{0};
};

}  // namespace ferrule::python
