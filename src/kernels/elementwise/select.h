// Chooses each element from one of two inputs.
#pragma once

#include <cstddef>

namespace ferrule::kernels {

/// A row of values, or one value that stands for a whole row.
struct SelectOperand {
  const std::byte* data = nullptr;
  bool repeats = false;
};

struct SelectArgs {
  /// One byte for each element. Any but 0 chooses `if_true`.
  SelectOperand condition;
  SelectOperand if_true;
  SelectOperand if_false;
  std::byte* output = nullptr;
  size_t count = 0;
};

struct SelectKernels {
  /// For values of any 32-bit type.
  void (*select_32)(const SelectArgs& args) noexcept = nullptr;
};

}  // namespace ferrule::kernels
