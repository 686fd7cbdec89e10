// Reductions along the middle axis of a dense [groups, count, columns] array.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/core/element.h"

namespace ferrule::kernels {

struct ReduceArgs {
  const std::byte* input = nullptr;
  /// [groups, columns]
  std::byte* output = nullptr;
  size_t groups = 0;
  /// At least 1.
  size_t count = 0;
  size_t columns = 0;
};

using ReduceFunction = void (*)(const ReduceArgs& args) noexcept;

struct IntegerReduceKernels {
  /// Sums wrap. Those of a type narrower than int32 are int32.
  std::span<const NamedByElement<ReduceFunction>> named;
};

struct ArgMaxArgs : ReduceArgs {
  bool smallest = false;
  /// Whether the positions are int64, and not int32.
  bool is_wide = false;
};

using ArgMaxFunction = void (*)(const ArgMaxArgs& args) noexcept;

struct ArgMaxKernels {
  /// Gives the first position of the largest value. A NaN counts only in position 0, where it wins.
  ByElement<ArgMaxFunction> arg_max;
};

}  // namespace ferrule::kernels
