#pragma once

#include <cstdint>
#include <optional>

#include "ferrule/value_type.h"

namespace ferrule::lowering {

/// What a tensor stands for, where the file has a value of a type that Ferrule's tensors lack.
struct Contents {
  ValueType type;
  /// For a list: the rank that its tensors are taken to have. The run checks each that it reads.
  std::optional<int> rank;
  /// For a list: whether it is sure to hold nothing.
  bool is_empty = false;
  /// For a plain tensor: the file's number for its element type. One of 4 or 2 bits is held in 8,
  /// and bfloat16 as the bits of a uint16.
  int64_t narrow_type = 0;
};

}  // namespace ferrule::lowering
