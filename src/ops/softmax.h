#pragma once

#include <array>
#include <cstdint>

#include "ops/context.h"

namespace ferrule::ops {

/// exp(beta * x), normalised along the last axis.
struct Softmax {
  float beta = 1;

  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// The softmax of 8-bit rows, in fixed point. Its output has steps of 1/256 from the type's
/// minimum.
class QuantizedSoftmax {
 public:
  QuantizedSoftmax(float beta, float input_scale) noexcept;

  /// For a row that is not empty.
  void row(const int8_t* input, int8_t* output, int64_t length) const noexcept;
  void row(const uint8_t* input, uint8_t* output, int64_t length) const noexcept;

 private:
  /// In Q0.31, by a value's distance below the largest of its row.
  std::array<int32_t, 256> exponentials_{};
};

}  // namespace ferrule::ops
