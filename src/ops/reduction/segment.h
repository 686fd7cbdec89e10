#pragma once

#include <cstddef>

#include "ops/core/context.h"
#include "ops/reduction/reduce.h"

namespace ferrule::ops {

/// Reduces the rows that share an id, to a max, min, prod or sum.
///
/// Inputs: data; int32 ids, shaped like the data's leading axes; and the number of segments. A row
/// with a negative id is dropped. The max or min of no rows is the type's lowest or largest finite
/// value.
struct SegmentReduce {
  ReduceKind kind = ReduceKind::sum;
  /// Whether the ids are a sorted vector. The last id then gives the number of segments, and there
  /// is no third input.
  bool sorted = false;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops
