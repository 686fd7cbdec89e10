#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/movement.h"
#include "formats/lowering/window_axis.h"
#include "ops/spatial/pool.h"

namespace ferrule::lowering {
namespace {

using ops::PoolNdKind;

ops::PoolNd general_pool_of(Term x, const Pooling& pooling) {
  const size_t count = spatial_rank(x);
  if (pooling.size.empty()) fail(ErrorCode::invalid_model, "its window has no size");
  const std::vector<int32_t> sizes = per_axis(pooling.size, count, 1, "window dimensions");
  const AutoPad auto_pad = pooling.window.auto_pad;
  ops::PoolNd op{.kind = pooling.kind,
                 .padding = auto_pad == AutoPad::none ? Padding::valid : Padding::same,
                 .rounds_up = pooling.rounds_up && auto_pad == AutoPad::none,
                 .pads_first = auto_pad == AutoPad::same_lower,
                 .counts_padding = pooling.counts_padding,
                 .exponent = pooling.exponent};
  for (const AxisWindow& axis_window : axis_windows_of(pooling.window, count)) {
    op.axes.push_back(
        {sizes[op.axes.size()], axis_window.stride, axis_window.dilation, axis_window.padding});
  }
  return op;
}

PartialInfo pooled_info(Term x, DType dtype) {
  Index dimensions = Index::filled(x.rank(), kFree);
  for (const int axis : {0, 1}) dimensions[axis] = x.fixed_dimension(axis).value_or(kFree);
  return {dtype, dimensions};
}

/// float32 holds every value of the narrower types.
Term as_float32(Term x) { return dtype_size(x.dtype()) < 4 ? cast(x, DType::float32) : x; }

Term add_general_pool(Term x, const ops::PoolNd& op) {
  const Term wide = as_float32(x);
  return cast(x.builder().add(op, {wide}, pooled_info(x, wide.dtype())), x.dtype());
}

bool has_padding(const ops::PoolNd& op) {
  return std::ranges::any_of(
      op.axes, [](const auto& axis) { return axis.explicit_padding != ops::AxisPadding{}; });
}

/// Whether ops::Pool, which has the fast kernels, can compute `op`, if need be after a Pad.
bool suits_pool(const ops::PoolNd& op) {
  const auto is_plain = [](const ops::PoolNd::Axis& axis) {
    return axis.dilation == 1 &&
           std::max(axis.explicit_padding.before, axis.explicit_padding.after) < axis.size;
  };
  const bool padding_depends_on_size =
      op.padding == Padding::same || (op.rounds_up && has_padding(op));
  return op.axes.size() <= 2 && op.kind != PoolNdKind::norm &&
         std::ranges::all_of(op.axes, is_plain) && !(op.counts_padding && padding_depends_on_size);
}

}  // namespace

Term pool(Term x, const Pooling& pooling) {
  const ops::PoolNd general = general_pool_of(x, pooling);
  if (!suits_pool(general)) return add_general_pool(x, general);
  const size_t count = general.axes.size();
  const bool is_max = pooling.kind == PoolNdKind::max;
  ops::Pool op{
      .kind = is_max ? ops::PoolKind::max : ops::PoolKind::average,
      .size = {count == 2 ? general.axes.front().size : 1, general.axes.back().size},
      .window = window_of(axis_windows_of(pooling.window, count), pooling.window.auto_pad)};
  op.window.rounds_up = general.rounds_up;
  Term image = to_image(widen(x));
  if (!is_max && pooling.counts_padding && has_padding(general)) {
    const ops::AxisPadding rows = std::exchange(op.window.rows, {});
    const ops::AxisPadding columns = std::exchange(op.window.columns, {});
    image = pad(image, {0, 0, rows.before, rows.after, columns.before, columns.after, 0, 0});
  }
  const PartialInfo info = info_after_window(image, image.dtype(), x.fixed_dimension(1));
  return cast(from_image(x.builder().add(op, {image}, info), count), x.dtype());
}

Terms max_pool_with_positions(Term x, const Pooling& pooling, bool column_major) {
  ops::PoolNd op = general_pool_of(x, pooling);
  op.column_major = column_major;
  const Term wide = as_float32(x);
  const Terms results = x.builder().add_several(
      op, {wide}, {pooled_info(x, wide.dtype()), pooled_info(x, DType::int64)});
  return {cast(results[0], x.dtype()), results[1]};
}

Term global_pool(Term x, PoolNdKind kind, float exponent) {
  const std::vector<int64_t> axes = axis_range(2, x.rank());
  if (kind != PoolNdKind::norm) {
    const bool is_max = kind == PoolNdKind::max;
    return reduce(is_max ? ops::ReduceKind::max : ops::ReduceKind::mean, x, axes, true);
  }
  const Term powers = binary(ops::BinaryKind::pow, abs(widen(x)), exponent);
  const Term total = reduce(ops::ReduceKind::sum, powers, axes, true);
  return cast(binary(ops::BinaryKind::pow, total, 1.0 / exponent), x.dtype());
}

Term adaptive_pool(Term x, PoolNdKind kind, const std::vector<int64_t>& output_dimensions) {
  const std::vector<int32_t> counts =
      per_axis(output_dimensions, spatial_rank(x), 1, "output dimensions");
  if (std::ranges::count(counts, 1) == std::ssize(counts)) return global_pool(x, kind);
  ops::PoolNd op{.kind = kind};
  for (const int32_t count : counts) op.axes.push_back({.adaptive_count = count});
  return add_general_pool(x, op);
}

}  // namespace ferrule::lowering
