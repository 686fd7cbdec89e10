// Functions of one element. The output may be exactly the input.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/core/bytes.h"

namespace ferrule::kernels {

/// The constants of a function of one element. Each kernel says which it reads.
struct UnaryParams {
  float min = 0;
  float max = 0;
  float scale = 0;
  ByteInput input;
  ByteOutput output;
  /// The results of a lookup, by stored value.
  const uint8_t* table = nullptr;
};

using UnaryFunction = void (*)(const std::byte* input, std::byte* output, size_t count,
                               const UnaryParams& params) noexcept;

struct NamedUnaryFunction {
  /// The name of the op that it computes, as Op::name() gives it.
  std::string_view name;
  UnaryFunction function = nullptr;
  /// A rough cost, for deciding whether to share the work among threads.
  double cycles_per_vector = 1;
};

/// Kernels on float32 values.
struct UnaryKernels {
  /// Clamps to `min` and `max`.
  UnaryFunction clamp = nullptr;
  /// A function that has a parameter, as leaky_relu has its slope, reads it from `scale`.
  std::span<const NamedUnaryFunction> named;

  /// Null if there is no kernel of that name.
  const NamedUnaryFunction* find(std::string_view name) const noexcept {
    const auto found = std::ranges::find(named, name, &NamedUnaryFunction::name);
    return found == named.end() ? nullptr : &*found;
  }
};

}  // namespace ferrule::kernels
