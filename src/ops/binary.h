#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/context.h"

namespace ferrule::ops {

enum class BinaryKind : uint8_t { add, div, floor_div, maximum, minimum, mul, prelu, sub };

/// A function of each pair of elements of two inputs that broadcast as in NumPy.
struct Binary {
  BinaryKind kind = BinaryKind::add;
  Activation activation = Activation::none;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops
