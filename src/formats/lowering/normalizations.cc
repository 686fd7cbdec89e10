#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "ops/reduction/softmax.h"

namespace ferrule::lowering {
namespace {

using ops::ReduceKind;

/// Applies `op`, which works along the last axis, along `axis`.
Term along(const Op& op, Term x, int64_t axis) {
  const bool is_last = axis == -1 || x.axis(axis) == x.rank() - 1;
  const Term rows = is_last ? widen(x) : move_axis(widen(x), axis, -1);
  const Term result = x.builder().add(op, {rows}, rows.info());
  return cast(is_last ? result : move_axis(result, -1, axis), x.dtype());
}

Term mean(Term x, const std::vector<int64_t>& axes) {
  return reduce(ReduceKind::mean, x, axes, /*keep_dims=*/true);
}

/// The axes from `first` on. They are counted from the end where possible, so that the rank need
/// not be known.
std::vector<int64_t> axes_from(Term x, int64_t first) {
  if (first >= 0 || x.has_rank() || first < -kMaxRank) return axis_range(x.axis(first), x.rank());
  return axis_range(first, 0);
}

Term affine(Term x, Term scale, Term bias) {
  if (scale) x = x * cast(scale, x.dtype());
  return bias ? x + cast(bias, x.dtype()) : x;
}

/// One value per index of `axis`, in a shape that broadcasts against `x`.
Term per_channel(Term values, Term x, int64_t axis) {
  if (!values) return values;
  const auto later_axes = static_cast<size_t>(x.rank() - 1 - x.axis(axis));
  return reshape(values, {-1, std::vector<int64_t>(later_axes, 1)});
}

Standardized standardize(Term x, const std::vector<int64_t>& axes, double epsilon) {
  const Term centre = mean(x, axes);
  const Term deviations = x - centre;
  const Term inverse = rsqrt(mean(square(deviations), axes) + epsilon);
  return {deviations * inverse, centre, inverse};
}

}  // namespace

Term softmax(Term x, int64_t axis) {
  if (x.dtype() != DType::float64) return along(ops::Softmax{}, x, axis);
  const Term powers = exp(x - reduce(ReduceKind::max, x, {axis}, true));
  return powers / reduce(ReduceKind::sum, powers, {axis}, true);
}

Term log_softmax(Term x, int64_t axis) { return along(ops::LogSoftmax{}, x, axis); }

Term batch_norm(Term x, const BatchStatistics& statistics, double epsilon, int64_t channel_axis) {
  const Term wide = widen(x);
  const DType dtype = wide.dtype();
  const Term factor =
      affine(rsqrt(cast(statistics.variance, dtype) + epsilon), statistics.scale, {});
  const Term offset = affine(-cast(statistics.mean, dtype), factor, statistics.bias);
  return cast(
      affine(wide, per_channel(factor, x, channel_axis), per_channel(offset, x, channel_axis)),
      x.dtype());
}

Standardized layer_norm(Term x, Term scale, Term bias, int64_t first_axis, double epsilon) {
  Standardized result = standardize(widen(x), axes_from(x, first_axis), epsilon);
  result.values = cast(affine(result.values, scale, bias), x.dtype());
  return result;
}

Term rms_norm(Term x, Term scale, int64_t first_axis, double epsilon) {
  const Term wide = widen(x);
  const Term inverse = rsqrt(mean(square(wide), axes_from(x, first_axis)) + epsilon);
  return cast(affine(wide * inverse, scale, {}), x.dtype());
}

Term instance_norm(Term x, Term scale, Term bias, double epsilon) {
  const Term values = standardize(widen(x), axis_range(2, x.rank()), epsilon).values;
  return cast(affine(values, per_channel(scale, x, 1), per_channel(bias, x, 1)), x.dtype());
}

Term group_norm(Term x, Term scale, Term bias, int64_t groups, double epsilon) {
  if (groups < 1 || x.fixed_dimension(1).value_or(0) % groups != 0) {
    fail(ErrorCode::invalid_model, "its channels cannot be divided into {} groups", groups);
  }
  const Term length = element_count(x, 1) / x.builder().integer(groups);
  const Term rows = reshape(widen(x), {dimension(x, 0), groups, length});
  const Term values = reshape(standardize(rows, {2}, epsilon).values,
                              {dimension(x, 0), dimension(x, 1), dimensions(x, 2)});
  return cast(affine(values, per_channel(scale, x, 1), per_channel(bias, x, 1)), x.dtype());
}

}  // namespace ferrule::lowering
