#pragma once

#include <array>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// The `count` indices begin, begin + step, ... of one axis.
struct SliceAxis {
  int64_t begin = 0;
  int64_t step = 1;
  int64_t count = 0;
};

/// What a slice takes from each axis of its data. The output holds just that, in row-major order.
using SliceRegion = std::array<SliceAxis, kMaxRank>;

/// Inputs: data, begin, size. A size of -1 reaches the end. If no size is -1, `begin` may be
/// computed during the run.
struct Slice {
  static std::string_view op_name() noexcept { return "slice"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  /// Reads the values of every input but the data, and no output.
  Status resolve(const EvalContext& context, SliceRegion& region) const noexcept;
};

/// Inputs: data, begin, end, strides: NumPy's basic indexing. Bit i of a mask applies to entry i.
struct StridedSlice {
  uint32_t begin_mask = 0;
  uint32_t end_mask = 0;
  uint32_t ellipsis_mask = 0;
  uint32_t new_axis_mask = 0;
  uint32_t shrink_axis_mask = 0;
  /// Whether `end` counts from `begin`.
  bool end_is_offset = false;

  static std::string_view op_name() noexcept { return "strided_slice"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  /// Reads the values of every input but the data, and no output.
  Status resolve(const EvalContext& context, SliceRegion& region) const noexcept;
};

}  // namespace ferrule::ops
