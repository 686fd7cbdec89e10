// Which elements a ResizeAxis blends for each result, and with what weights. The reference and the
// fast kernel share this, and differ only in how they sum.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "ops/spatial/resize_axis.h"

namespace ferrule::ops {

/// The resized axis, between the `outer` elements before it and the `inner` ones after.
class ResizeLine {
 public:
  ResizeLine(const ResizeAxis& op, const EvalContext& context) noexcept
      : input(context.input(0).shape[op.axis]),
        output(context.output().shape[op.axis]),
        outer(context.output().shape.product(0, op.axis)),
        inner(context.output().shape.product(op.axis + 1, context.output().shape.rank())),
        method_(op.method),
        scale_(context.has_input(ResizeAxis::kScale)
                   ? context.in<float>(ResizeAxis::kScale)[0]
                   : static_cast<float>(output) / static_cast<float>(input)),
        region_(context.has_input(ResizeAxis::kRegion) ? context.in<float>(ResizeAxis::kRegion)
                                                       : nullptr) {}

  Status check() const noexcept {
    const bool is_usable = scale_ > 0 && std::isfinite(scale_);
    return is_usable ? Status{} : Status{"its scale is not a positive number"};
  }

  /// Empty where a crop lies outside the input.
  std::optional<float> source(int64_t position) const noexcept {
    const SourceAxis axis{method_.map, static_cast<float>(input), static_cast<float>(output - 1),
                          scale_, region_};
    return axis.source(position);
  }

  int64_t nearest(float source) const noexcept {
    return std::clamp<int64_t>(round_position(source, method_.nearest, scale_), 0, input - 1);
  }

  /// Calls `take(index, weight)` for the elements that make up the value at `source`.
  template <typename Take>
  void for_each_tap(float source, const Take& take) const noexcept {
    if (method_.interpolation == Interpolation::nearest) return take(nearest(source), 1.0);
    const bool is_cubic = method_.interpolation == Interpolation::cubic;
    const auto length = static_cast<double>(input);
    // The lower limit keeps a filter within a few lengths of the axis, whatever the scale.
    const double density = method_.antialias ? std::clamp<double>(scale_, 0.5 / length, 1) : 1;
    const double radius = (is_cubic ? 2 : 1) / density;
    const double centre = std::isnan(source) ? 0 : std::clamp<double>(source, -length, 2 * length);
    auto first = static_cast<int64_t>(std::floor(centre - radius)) + 1;
    auto last = static_cast<int64_t>(std::floor(centre + radius));
    if (method_.excludes_outside) {
      first = std::max<int64_t>(first, 0);
      last = std::min(last, input - 1);
    }
    const auto weight = [&](int64_t index) {
      const double distance = std::abs(static_cast<double>(index) - centre) * density;
      return is_cubic ? cubic_weight(distance, method_.cubic_coefficient) : 1 - distance;
    };
    double total = 0;
    for (int64_t i = first; i <= last; ++i) total += weight(i);
    for (int64_t i = first; i <= last; ++i) {
      take(std::clamp<int64_t>(i, 0, input - 1), weight(i) / total);
    }
  }

  int64_t input;
  int64_t output;
  int64_t outer;
  int64_t inner;

 private:
  const ResizeMethod& method_;
  float scale_;
  const float* region_;
};

}  // namespace ferrule::ops
