// What the op types with two broadcasting inputs share.
#pragma once

#include "base/fail.h"
#include "ops/core/broadcast.h"
#include "ops/core/context.h"

namespace ferrule::ops {

/// Throws unless the shapes broadcast.
inline Shape broadcast_or_fail(const Shape& a, const Shape& b) {
  const auto shape = broadcast(a, b);
  if (!shape) {
    fail(ErrorCode::invalid_model, "shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  return *shape;
}

/// Calls `visit(at, a_at, b_at)` for each position of the output, with the matching positions in
/// the two inputs.
template <typename Visitor>
void for_each_pair(const Operands& operands, const Visitor& visit) {
  for_each_broadcast(operands.output().shape.extents(), operands.input(0).shape.extents(),
                     operands.input(1).shape.extents(), visit);
}

/// Fills the output with `function(a, b)`.
template <typename A, typename B = A, typename Result = A, typename Function>
void combine(const EvalContext& context, const Function& function) {
  const A* a = context.in<A>(0);
  const B* b = context.in<B>(1);
  auto* output = context.out<Result>();
  for_each_pair(context, [&](int64_t at, int64_t a_at, int64_t b_at) {
    output[at] = static_cast<Result>(function(a[a_at], b[b_at]));
  });
}

}  // namespace ferrule::ops
