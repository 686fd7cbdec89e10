// Chooses each element from one of two inputs.
#pragma once

#include <array>
#include <bit>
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
  /// May be exactly one of the inputs.
  std::byte* output = nullptr;
  size_t count = 0;
};

using SelectFunction = void (*)(const SelectArgs& args) noexcept;

struct SelectKernels {
  /// Entry i is for values of 2^i bytes.
  std::array<SelectFunction, 4> by_size{};

  SelectFunction for_size(size_t bytes) const noexcept { return by_size[std::countr_zero(bytes)]; }
};

}  // namespace ferrule::kernels
