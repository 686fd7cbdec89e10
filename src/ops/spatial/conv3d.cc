#include "ops/spatial/conv3d.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/linear/weighted_sum.h"

namespace ferrule::ops {
namespace {

constexpr size_t kOutputVolumeShape = 2;

using Axes = std::array<WindowAxis, 3>;

size_t bias_input(const Conv3d& conv) noexcept { return conv.transposed ? 3 : 2; }

/// The windows lie on `covered`: the input, or a transposed convolution's output.
void check_volume_window(const Conv3d& conv, const Shape& covered, const Shape& filter) {
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t stride = conv.stride[static_cast<size_t>(axis)];
    const int64_t dilation = conv.dilation[static_cast<size_t>(axis)];
    if (stride < 1 || dilation < 1) {
      fail(ErrorCode::invalid_model,
           "along axis {} it has stride {} and dilation {}; each must be at least 1", axis + 1,
           stride, dilation);
    }
    const AxisPadding explicit_padding = conv.explicit_padding[static_cast<size_t>(axis)];
    const int64_t padded = covered[axis + 1] + explicit_padding.before + explicit_padding.after;
    if (filter[axis] > Shape::kMaxElements / dilation ||
        (conv.padding == Padding::valid && (filter[axis] - 1) * dilation >= padded)) {
      fail(ErrorCode::invalid_model,
           "along axis {} a window of {} with dilation {} is too large for the volume {}", axis + 1,
           filter[axis], dilation, to_string(covered));
    }
  }
}

/// Calls `visit(voxel, window, tap)`, with row-major positions, for each voxel under each window.
template <typename Visitor>
void for_each_tap(int64_t batches, const Axes& axes, const Visitor& visit) noexcept {
  const auto& [z, y, x] = axes;
  for (int64_t window = 0; window < batches * z.output * y.output * x.output; ++window) {
    const int64_t at_x = window % x.output;
    const int64_t at_y = window / x.output % y.output;
    const int64_t at_z = window / x.output / y.output % z.output;
    const int64_t batch = window / x.output / y.output / z.output;
    const TapRange z_taps = z.taps_inside(at_z);
    const TapRange y_taps = y.taps_inside(at_y);
    const TapRange x_taps = x.taps_inside(at_x);
    for (int64_t tap_z = z_taps.first; tap_z < z_taps.last; ++tap_z) {
      const int64_t slice = batch * z.input + z.source(at_z, tap_z);
      for (int64_t tap_y = y_taps.first; tap_y < y_taps.last; ++tap_y) {
        const int64_t line = slice * y.input + y.source(at_y, tap_y);
        for (int64_t tap_x = x_taps.first; tap_x < x_taps.last; ++tap_x) {
          visit(line * x.input + x.source(at_x, tap_x), window,
                (tap_z * y.kernel + tap_y) * x.kernel + tap_x);
        }
      }
    }
  }
}

/// Adds `term(input_at, weight_at)` for each product to the total of its output. Both directions
/// join the same voxels to the same windows by the same matrices, so they share the loops.
template <typename Term>
void add_terms(const Conv3d& conv, const Operands& operands, double* totals,
               const Term& term) noexcept {
  const Shape& covered = conv.transposed ? operands.output().shape : operands.input(0).shape;
  const Shape& filter = operands.input(1).shape;
  const int64_t rows = filter[3];
  const int64_t columns = filter[4];
  const auto multiply = [&](int64_t voxel, int64_t window, int64_t tap) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t in_voxel = voxel * rows + row;
      const int64_t in_window = window * columns;
      const int64_t weights = (tap * rows + row) * columns;
      if (conv.transposed) {
        totals[in_voxel] +=
            sum_of(columns, [&](int64_t i) { return term(in_window + i, weights + i); });
      } else {
        for (int64_t i = 0; i < columns; ++i) totals[in_window + i] += term(in_voxel, weights + i);
      }
    }
  };
  for_each_tap(covered[0], conv.place(covered, filter), multiply);
}

Shape transposed_shape(const Conv3d& conv, const InferContext& context) {
  const Shape& volume = context.input(0).shape;
  const Shape& filter = context.input(1).shape;
  if (context.input(kOutputVolumeShape).shape != Shape{5}) {
    fail(ErrorCode::invalid_model, "its output's shape is given as a tensor {}, and must be [5]",
         to_string(context.input(kOutputVolumeShape).shape));
  }
  const Shape output(context.known_integers(kOutputVolumeShape));
  check_volume_window(conv, output, filter);
  const auto [z, y, x] = conv.place(output, filter);
  if (output[4] != filter[3] || output[0] != volume[0] || z.output != volume[1] ||
      y.output != volume[2] || x.output != volume[3]) {
    fail(ErrorCode::invalid_model, "volume {} and filter {} cannot give the output shape {}",
         to_string(volume), to_string(filter), to_string(output));
  }
  return output;
}

}  // namespace

Axes Conv3d::place(const Shape& covered, const Shape& filter) const noexcept {
  const auto along = [&](int axis) {
    const auto i = static_cast<size_t>(axis);
    const Window window{.stride = {stride[i], 1},
                        .dilation = {dilation[i], 1},
                        .padding = padding,
                        .rows = explicit_padding[i],
                        .pads_first = pads_first};
    return window.place({1, covered[axis + 1], 1, 1}, filter[axis], 1).y;
  };
  return {along(0), along(1), along(2)};
}

Window Conv3d::image_window() const noexcept {
  return {.stride = {stride[1], stride[2]},
          .dilation = {dilation[1], dilation[2]},
          .padding = padding,
          .rows = explicit_padding[1],
          .columns = explicit_padding[2],
          .pads_first = pads_first};
}

void Conv3d::list_attributes(Attributes& list) const {
  list.add("stride", stride);
  list.add("dilation", dilation);
  list.add("padding", enumerator_name(padding));
  list.add("activation", enumerator_name(activation));
  list.add("transposed", transposed);
  list.add("pad_before", std::array{explicit_padding[0].before, explicit_padding[1].before,
                                    explicit_padding[2].before});
  list.add("pad_after", std::array{explicit_padding[0].after, explicit_padding[1].after,
                                   explicit_padding[2].after});
  list.add("pads_first", pads_first);
}

void Conv3d::infer(InferContext& context) const {
  const size_t bias = bias_input(*this);
  context.expect_operands(bias, 1);
  expect_one_type(context, 2, {DType::float32});
  const Shape& volume = context.input(0).shape;
  const Shape& filter = context.input(1).shape;
  if (volume.rank() != 5 || filter.rank() != 5 || filter.element_count() == 0 ||
      volume[4] != filter[transposed ? 4 : 3]) {
    fail(ErrorCode::invalid_model,
         "volume {} and filter {} must be [N, D, H, W, C] and [KD, KH, KW, {}]", to_string(volume),
         to_string(filter), transposed ? "M, C" : "C, M");
  }
  const int64_t channels = filter[transposed ? 3 : 4];
  if (context.has_input(bias)) {
    if (context.input(bias).dtype != DType::float32) refuse_types(context);
    if (context.input(bias).shape.element_count() != channels) {
      fail(ErrorCode::invalid_model, "a bias of shape {} does not fit its {} output channels",
           to_string(context.input(bias).shape), channels);
    }
  }
  if (transposed) {
    context.output_shapes[0] = transposed_shape(*this, context);
    return;
  }
  check_volume_window(*this, volume, filter);
  const auto [z, y, x] = place(volume, filter);
  context.output_shapes[0] = {volume[0], z.output, y.output, x.output, channels};
}

size_t Conv3d::scratch_bytes(const Operands& operands) const {
  return static_cast<size_t>(operands.output().shape.element_count()) * sizeof(double);
}

Status Conv3d::evaluate(const EvalContext& context) const noexcept {
  const Shape& output = context.output().shape;
  auto* totals = reinterpret_cast<double*>(context.scratch);
  std::fill_n(totals, output.element_count(), 0.0);
  add_terms(*this, context, totals,
            [x = context.in<float>(0), w = context.in<float>(1)](int64_t input, int64_t weight) {
              return double{x[input]} * w[weight];
            });
  const float* bias =
      context.has_input(bias_input(*this)) ? context.in<float>(bias_input(*this)) : nullptr;
  const Range<float> range = activation_range(activation);
  for (int64_t at = 0; at < output.element_count(); ++at) {
    const double total = totals[at] + (bias == nullptr ? 0.0 : bias[at % output[4]]);
    context.out<float>()[at] = range.clamp(static_cast<float>(total));
  }
  return {};
}

void Conv3d::bound(const BoundContext& context) const {
  const Shape& output = context.output().shape;
  const double relative = context.sum_error(context.input(1).shape.element_count() / output[4]);
  std::vector<double> totals(static_cast<size_t>(output.element_count()));
  add_terms(*this, context, totals.data(), [&](int64_t input, int64_t weight) -> double {
    const double x = context.in<float>(0)[input];
    const double w = context.in<float>(1)[weight];
    return rounded_bound(
        x * w, product_error(x, context.input_error(0, input), w, context.input_error(1, weight)),
        relative);
  });
  const size_t bias = bias_input(*this);
  for (int64_t at = 0; at < output.element_count(); ++at) {
    double error = totals[static_cast<size_t>(at)];
    if (context.has_input(bias)) {
      const int64_t channel = at % output[4];
      error += rounded_bound(context.in<float>(bias)[channel], context.input_error(bias, channel),
                             relative);
    }
    context.output_errors[0][at] = stored_bound(error);
  }
}

int64_t Conv3d::macs(const Operands& operands) const {
  const Shape& windows = transposed ? operands.input(0).shape : operands.output().shape;
  return checked_multiply(windows.product(0, 4), operands.input(1).shape.element_count())
      .value_or(std::numeric_limits<int64_t>::max());
}

}  // namespace ferrule::ops
