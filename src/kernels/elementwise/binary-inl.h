#pragma once

#include "kernels/core/vector-inl.h"
#include "kernels/elementwise/binary.h"

FERRULE_BEGIN_KERNELS

/// Calls `Function::row<left repeats, right repeats>` on each row, so that the inner loops need not
/// test which operand repeats.
template <typename Function, bool kLeftRepeats, bool kRightRepeats>
HWY_INLINE void for_each_row(const BinaryArgs& shared_args, const BinaryParams& params) {
  const BinaryArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  const Function function(params);
  for (size_t r = 0; r < args.rows; ++r) {
    function.template row<kLeftRepeats, kRightRepeats>(
        args.left.data + r * args.left.row_stride, args.right.data + r * args.right.row_stride,
        args.output + r * args.output_stride, args.columns);
  }
}

/// At most one operand repeats.
template <typename Function>
void map_pairs(const BinaryArgs& args, const BinaryParams& params) noexcept {
  if (args.left.repeats) {
    for_each_row<Function, true, false>(args, params);
  } else if (args.right.repeats) {
    for_each_row<Function, false, true>(args, params);
  } else {
    for_each_row<Function, false, false>(args, params);
  }
}

FERRULE_END_KERNELS
