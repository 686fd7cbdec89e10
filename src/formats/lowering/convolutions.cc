#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/movement.h"
#include "formats/lowering/quantization.h"
#include "formats/lowering/window_axis.h"
#include "ops/movement/pad.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/conv3d.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::lowering {
namespace {

/// Each group of a 3-D convolution is a node of its own.
constexpr int64_t kMaxVolumeGroups = 4096;

void check_operands(Term x, Term filter, int64_t groups) {
  if (spatial_rank(x) > 3) fail(ErrorCode::unsupported, "it has more than 3 spatial axes");
  if (filter.rank() != x.rank()) {
    fail(ErrorCode::invalid_model, "its filter has {} axes and its input {}", filter.rank(),
         x.rank());
  }
  if (groups < 1 || filter.fixed_dimension(0).value_or(0) % groups != 0) {
    fail(ErrorCode::invalid_model, "its filter cannot be divided into {} groups", groups);
  }
}

Term widen_optional(Term x) { return x ? widen(x) : x; }

Term convolve_volume(Term x, Term filter, Term bias, const WindowOptions& window, int64_t groups) {
  if (groups > kMaxVolumeGroups) {
    fail(ErrorCode::unsupported, "in 3 dimensions it takes at most {} groups", kMaxVolumeGroups);
  }
  ops::Conv3d op{.padding = window.auto_pad == AutoPad::none ? Padding::valid : Padding::same,
                 .pads_first = window.auto_pad == AutoPad::same_lower};
  const std::vector<AxisWindow> axis_windows = axis_windows_of(window, 3);
  for (size_t i = 0; i < axis_windows.size(); ++i) {
    op.stride[i] = axis_windows[i].stride;
    op.dilation[i] = axis_windows[i].dilation;
    op.explicit_padding[i] = axis_windows[i].padding;
  }
  const auto count = static_cast<size_t>(groups);
  const auto parts = [&](Term whole) {
    return count == 1 || !whole ? Terms(count, whole) : split(whole, -1, count);
  };
  const Terms volumes = parts(channels_last(x));
  const Terms filters = parts(transpose(filter, {2, 3, 4, 1, 0}));
  const Terms biases = parts(bias);
  Terms results;
  for (size_t i = 0; i < count; ++i) {
    const PartialInfo info =
        info_after_window(volumes[i], x.dtype(), filters[i].fixed_dimension(4));
    results.push_back(x.builder().add(op, {volumes[i], filters[i], biases[i]}, info));
  }
  return channels_first(count == 1 ? results[0] : concat(results, -1));
}

/// One axis of a transposed convolution. Its padding is what is cropped from the full result, and
/// `dimension` is that of the dilated filter.
struct TransposedAxis {
  AxisWindow axis_window;
  int32_t dimension = 1;
};

int32_t narrow(int64_t value) {
  if (std::abs(value) > 1 << 29) fail(ErrorCode::invalid_model, "its window is too large");
  return static_cast<int32_t>(value);
}

std::vector<TransposedAxis> transposed_axes(Term x, const Shape& filter,
                                            const WindowOptions& window,
                                            const TransposedSize& output_size) {
  const size_t count = spatial_rank(x);
  const std::vector<int32_t> extra = per_axis(output_size.output_padding, count, 0, "output pads");
  const std::vector<int32_t> wanted =
      per_axis(output_size.output_dimensions, count, 0, "output dimensions");
  std::vector<TransposedAxis> axes;
  for (AxisWindow axis_window : axis_windows_of(window, count)) {
    const size_t i = axes.size();
    const int axis = static_cast<int>(i) + 2;
    const int32_t dimension = narrow(int64_t{narrow(filter[axis] - 1)} * axis_window.dilation + 1);
    if (!output_size.output_dimensions.empty() || window.auto_pad != AutoPad::none) {
      int64_t total = dimension + extra[i] - axis_window.stride;
      if (!output_size.output_dimensions.empty()) {
        total += int64_t{narrow(x.fixed_dimension(axis).value())} * axis_window.stride - wanted[i];
      }
      const int64_t half = (total + (window.auto_pad == AutoPad::same_upper ? 0 : 1)) / 2;
      axis_window.padding.before = narrow(std::max<int64_t>(half, 0));
      axis_window.padding.after = narrow(total - axis_window.padding.before);
    }
    axis_window.padding.after -= extra[i];
    axes.push_back({axis_window, dimension});
  }
  return axes;
}

/// A transposed convolution as a plain one: the input gets zeros between its values, and the filter
/// is mirrored.
Term dilate_and_convolve(Term x, Term filter, Term bias, const std::vector<TransposedAxis>& axes,
                         int64_t groups) {
  const Shape shape = filter.fixed_shape().value();
  const std::vector<int64_t> kernel(shape.begin() + 2, shape.end());
  const Term grouped = reshape(filter, {groups, shape[0] / groups, shape[1], kernel});
  const Term swapped =
      reshape(move_axis(grouped, 1, 2), {groups * shape[1], shape[0] / groups, kernel});

  std::vector<int64_t> gaps = {1};
  WindowOptions window;
  std::vector<AxisSlice> slices;
  for (const auto& [axis_window, dimension] : axes) {
    const int64_t before = dimension - 1 - axis_window.padding.before;
    const int64_t after = dimension - 1 - axis_window.padding.after;
    gaps.push_back(axis_window.stride);
    window.dilations.push_back(axis_window.dilation);
    window.before.push_back(std::max<int64_t>(before, 0));
    window.after.push_back(std::max<int64_t>(after, 0));
    if (before < 0 || after < 0) {
      slices.push_back(
          {std::ssize(gaps), std::max<int64_t>(-before, 0), after < 0 ? after : kToEnd});
    }
  }
  gaps.push_back(1);
  Builder& builder = x.builder();
  const Term dense = channels_last(x);
  const Term sparse = builder.add(
      ops::Dilate{}, {dense, builder.integers(gaps, DType::int32), builder.scalar(0, x.dtype())},
      info_after_window(dense, x.dtype(), x.fixed_dimension(1)));
  const Term result = convolve(channels_first(sparse), reverse(swapped, axis_range(2, x.rank())),
                               bias, window, groups);
  return slices.empty() ? result : slice(result, slices);
}

bool has_free_spatial_axis(Term x) {
  return std::ranges::any_of(axis_range(2, x.rank()),
                             [&](int64_t axis) { return !x.fixed_dimension(axis); });
}

/// For fixed output dimensions and free input dimensions: computes the full result plus one stride,
/// and crops it by amounts that nodes compute.
Term convolve_transposed_and_crop(Term x, Term filter, Term bias, const WindowOptions& window,
                                  int64_t groups, const TransposedSize& output_size) {
  const size_t count = spatial_rank(x);
  const std::vector<int32_t> wanted =
      per_axis(output_size.output_dimensions, count, 0, "output dimensions");
  const std::vector<int32_t> extra = per_axis(output_size.output_padding, count, 0, "output pads");
  const std::vector<int32_t> strides = per_axis(window.strides, count, 1, "strides");
  const Term whole = convolve_transposed(x, filter, bias, {window.strides, window.dilations},
                                         groups, {{strides.begin(), strides.end()}});
  std::vector<AxisSlice> slices;
  for (size_t i = 0; i < count; ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    const Term total = dimension(whole, axis) + (extra[i] - strides[i] - wanted[i]);
    const Term before = maximum(total + (window.auto_pad == AutoPad::same_upper ? 0 : 1), 0) / 2;
    slices.push_back({axis, before, before + wanted[i]});
  }
  // The reshape fails where the input is too small to give the requested dimensions.
  return reshape(slice(whole, slices),
                 {dimension(x, 0), dimension(whole, 1), output_size.output_dimensions});
}

}  // namespace

Term convolve(Term x, Term filter, Term bias, const WindowOptions& window, int64_t groups) {
  if (x.dtype() == DType::float16) {
    return cast(convolve(widen(x), widen(filter), widen_optional(bias), window, groups), x.dtype());
  }
  check_operands(x, filter, groups);
  const size_t count = spatial_rank(x);
  if (count == 3) return convolve_volume(x, filter, bias, window, groups);

  const bool is_depthwise = groups > 1 && filter.fixed_dimension(1) == 1;
  const auto arrange = [&](Term given) {
    return transpose(
        count == 1 ? unsqueeze(given, {2}) : given,
        is_depthwise ? std::vector<int64_t>{1, 2, 3, 0} : std::vector<int64_t>{0, 2, 3, 1});
  };
  const Term weights = arrange_weights(x, filter, {arrange, 0, is_depthwise ? 3 : 0});
  const ops::Window op_window = window_of(axis_windows_of(window, count), window.auto_pad);
  const Term image = to_image(x);
  const DType dtype = x.dtype() == DType::int16 ? DType::int32 : x.dtype();
  const Op op = is_depthwise ? Op(ops::DepthwiseConv{.window = op_window, .groups = groups})
                             : Op(ops::Conv{.window = op_window, .groups = groups});
  return from_image(x.builder().add(op, {image, weights, bias},
                                    info_after_window(image, dtype, filter.fixed_dimension(0))),
                    count);
}

Term convolve_transposed(Term x, Term filter, Term bias, const WindowOptions& window,
                         int64_t groups, const TransposedSize& output_size) {
  if (x.dtype() == DType::float16) {
    return cast(convolve_transposed(widen(x), widen(filter), widen_optional(bias), window, groups,
                                    output_size),
                x.dtype());
  }
  check_operands(x, filter, groups);
  const std::optional<Shape> shape = filter.fixed_shape();
  if (!shape) fail(ErrorCode::unsupported, "the shape of its filter is not fixed");
  if (shape->element_count() == 0) fail(ErrorCode::invalid_model, "its filter is empty");
  if (!output_size.output_dimensions.empty() && has_free_spatial_axis(x)) {
    return convolve_transposed_and_crop(x, filter, bias, window, groups, output_size);
  }
  const std::vector<TransposedAxis> axes = transposed_axes(x, *shape, window, output_size);
  if (groups > 1 || axes.size() == 3) return dilate_and_convolve(x, filter, bias, axes, groups);

  std::vector<AxisWindow> axis_windows(axes.size());
  std::ranges::transform(axes, axis_windows.begin(), &TransposedAxis::axis_window);
  const auto tail = [](const TransposedAxis& axis) {
    return axis.dimension - axis.axis_window.padding.before - axis.axis_window.padding.after;
  };
  const ops::TransposeConv op{
      .window = window_of(axis_windows, AutoPad::none),
      .tail = Size2d{axes.size() == 2 ? tail(axes.front()) : 1, tail(axes.back())}};
  const Term image = to_image(x);
  const Term weights = transpose(axes.size() == 1 ? unsqueeze(filter, {2}) : filter, {1, 2, 3, 0});
  return from_image(x.builder().add(op, {image, weights, Term(), bias},
                                    info_after_window(image, x.dtype(), (*shape)[1])),
                    axes.size());
}

}  // namespace ferrule::lowering
