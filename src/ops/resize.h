#pragma once

#include <cstdint>

#include "ferrule/op_options.h"
#include "ops/context.h"

namespace ferrule::ops {

enum class ResizeKind : uint8_t { bilinear, nearest };

/// Inputs: image [N, H, W, C], the new height and width [2].
struct Resize {
  ResizeKind kind = ResizeKind::bilinear;
  Sampling sampling = Sampling::legacy;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops
