// What the fuzzers share. A finding is a crash, a hang, a sanitizer's report, an exception other
// than Error and std::bad_alloc, or a failed require().
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "ferrule/model.h"

namespace ferrule::fuzzing {

using Bytes = std::span<const std::byte>;

/// Each fuzzer defines this. It is called through attempt().
void fuzz(Bytes input);

/// Ends the process with a finding unless `holds`.
void require(bool holds, std::string_view promise);

/// Returns false when `action` is refused properly, with a message that is safe on a terminal.
bool attempt(const std::function<void()>& action);

inline TensorSpec input_of(const TensorInfo& info) {
  return {.name = "input", .info = info, .shape_signature = info.shape.extents()};
}

}  // namespace ferrule::fuzzing
