#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/spatial/window.h"

namespace ferrule::ops {

enum class PoolKind : uint8_t {
  average,
  max,
  l2,  ///< The square root of the average square. Floats only.
};

/// Input: image [N, H, W, C]. Padding takes no part in the result.
struct Pool {
  PoolKind kind = PoolKind::average;
  Size2d size;
  Window window;
  Activation activation = Activation::none;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops
