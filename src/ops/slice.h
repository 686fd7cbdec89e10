#pragma once

#include <cstdint>

#include "ops/context.h"

namespace ferrule::ops {

/// Inputs: data, begin, size. A size of -1 reaches the end.
struct Slice {
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, begin, end, strides: NumPy's basic indexing. Bit i of a mask speaks of entry i.
struct StridedSlice {
  uint32_t begin_mask = 0;
  uint32_t end_mask = 0;
  uint32_t ellipsis_mask = 0;
  uint32_t new_axis_mask = 0;
  uint32_t shrink_axis_mask = 0;
  /// Whether `end` counts from `begin`.
  bool end_is_offset = false;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
