// Operators that interpolate.
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/lowering/window_axis.h"
#include "formats/onnx/layers.h"
#include "ops/spatial/sample_points.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)
using ops::Interpolation;

/// Exporters give an empty tensor for an input that they do not use.
Term unless_empty(Term x) { return x && x.fixed_dimension(0) == 0 ? Term() : x; }

void expect_length(Term list, size_t length) {
  const auto wanted = static_cast<int64_t>(length);
  if (list && (list.rank() != 1 || list.fixed_dimension(0).value_or(wanted) != wanted)) {
    fail(ErrorCode::invalid_model, "its sizes, scales or region must be a list of {}", length);
  }
}

std::vector<NewSize> sizes_by_scales(const std::vector<int64_t>& axes, Term scales, bool crops) {
  expect_length(scales, axes.size());
  std::vector<NewSize> sizes;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Term scale = pick(scales, 0, i);
    if (crops || scale.number() != 1) sizes.push_back({.axis = axes[i], .scale = scale});
  }
  return sizes;
}

/// One scale for all the axes, so that none is larger, or none smaller, than it was asked to be.
void keep_aspect_ratio(Term x, std::vector<NewSize>& sizes, bool is_limit) {
  const auto length = [&](const NewSize& size) {
    return cast(dimension(x, size.axis), DType::float32);
  };
  Term scale;
  for (const NewSize& size : sizes) {
    const Term own = cast(size.dimension, DType::float32) / length(size);
    scale = !scale ? own : (is_limit ? minimum(scale, own) : maximum(scale, own));
  }
  for (NewSize& size : sizes) {
    size.dimension = cast(scale * length(size) + 0.5, DType::int64);
    size.scale = scale;
  }
}

ops::ResizeMethod method_of(Source& node) {
  return {.interpolation =
              static_cast<Interpolation>(node.choice("mode", {"nearest", "linear", "cubic"})),
          .map = static_cast<ops::SourceMap>(node.choice(
              "coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
          .nearest = static_cast<ops::NearestRule>(node.choice(
              "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
          .cubic_coefficient = node.real("cubic_coeff_a", -0.75F),
          .excludes_outside = node.flag("exclude_outside"),
          .antialias = node.flag("antialias"),
          .outside_value = node.real("extrapolation_value", 0)};
}

/// Upsample, and Resize before opset 11.
Terms upsample(Source& node) {
  const Term x = node.input(0);
  const bool is_nearest = node.choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  const std::vector<float> listed = node.reals("scales");
  const Term scales =
      listed.empty()
          ? node.input(1)
          : node.builder().constant(Tensor::from_values<float>({std::ssize(listed)}, listed));
  // ONNX leaves the rounding open in these versions, so it is that of ONNX Runtime.
  return resize(x, sizes_by_scales(axis_range(0, x.rank()), scales, false),
                {is_nearest ? Interpolation::nearest : Interpolation::linear,
                 ops::SourceMap::asymmetric, ops::NearestRule::ceil_if_shrinking});
}

Terms resize_operator(Source& node) {
  if (node.opset() < 11) return upsample(node);
  const Term x = node.input(0);
  const ops::ResizeMethod method = method_of(node);
  const bool crops = method.map == ops::SourceMap::crop;
  const Term region = node.optional_input(1);
  const Term scales = unless_empty(node.optional_input(2));
  const Term wanted = unless_empty(node.optional_input(3));
  const size_t policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<int64_t> axes = node.integers("axes");
  if (axes.empty()) axes = axis_range(0, x.rank());
  check_rank(std::ssize(axes));
  if (!scales && !wanted) fail(ErrorCode::invalid_model, "it has neither scales nor sizes");
  if (crops && !region) fail(ErrorCode::invalid_model, "it crops, and has no region");

  std::vector<NewSize> sizes;
  if (wanted) {
    expect_length(wanted, axes.size());
    for (const int64_t axis : axes) sizes.push_back({axis, pick(wanted, 0, std::ssize(sizes))});
    if (policy != 0) keep_aspect_ratio(x, sizes, policy == 1);
  } else {
    sizes = sizes_by_scales(axes, scales, crops);
  }
  if (crops) {
    expect_length(region, 2 * axes.size());
    const Term ends = reshape(cast(region, DType::float32), {2, -1});
    int64_t i = 0;
    for (NewSize& size : sizes) size.region = pick(ends, 1, i++);
  }
  return resize(x, sizes, method);
}

Term sample(Term x, Term grid, const ops::GridSample& op) {
  if (x.rank() < 3) fail(ErrorCode::invalid_model, "its input has no spatial axis");
  Index dimensions = Index::filled(x.rank(), kFree);
  dimensions[0] = x.fixed_dimension(0).value_or(kFree);
  dimensions[x.rank() - 1] = x.fixed_dimension(1).value_or(kFree);
  const Term image = channels_last(widen(x));
  return cast(
      channels_first(x.builder().add(op, {image, widen(grid)}, image.info().with(dimensions))),
      x.dtype());
}

Terms grid_sample(Source& node) {
  constexpr std::array kModes = {Interpolation::linear, Interpolation::linear,
                                 Interpolation::nearest, Interpolation::cubic,
                                 Interpolation::cubic};
  return sample(
      node.input(0), node.input(1),
      {kModes[node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
       static_cast<ops::GridBorder>(node.choice("padding_mode", {"zeros", "border", "reflection"})),
       node.flag("align_corners") ? ops::GridUnits::centres : ops::GridUnits::edges});
}

Terms roi_align(Source& node) {
  const std::vector<int32_t> size =
      per_axis({node.integer("output_height", 1), node.integer("output_width", 1)}, 2, 1,
               "output dimensions");
  const size_t mode =
      node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  const ops::RoiAlign op{
      .size = {size[0], size[1]},
      .scale = node.real("spatial_scale", 1),
      .samples = per_axis({node.integer("sampling_ratio", 0)}, 1, 0, "sampling ratios")[0],
      .half_pixel = node.opset() >= 16 && mode == 0,
      .takes_largest = node.choice("mode", {"avg", "max"}) == 1};
  const Term image = channels_last(widen(node.input(0)));
  const Index dimensions{kFree, size[0], size[1], image.fixed_dimension(-1).value_or(kFree)};
  const Term pooled = node.builder().add(op, {image, widen(node.input(1)), node.input(2)},
                                         image.info().with(dimensions));
  return cast(channels_first(pooled), node.input(0).dtype());
}

/// Samples the input once for each tap, and convolves the stack of those images with a 1x1 filter.
Terms deform_conv(Source& node) {
  const Term x = widen(node.input(0));
  const Term filter = widen(node.input(1));
  if (x.rank() != 4) fail(ErrorCode::unsupported, "it has {} spatial axes, not 2", x.rank() - 2);
  node.ignore("kernel_shape");
  const std::vector<AxisWindow> axis_windows = axis_windows_of(read_window(node), 2);
  const Term given = widen(node.input(2));
  const Term planes = dimension(x, 0) * node.builder().integer(node.integer("offset_group", 1));
  const Term taps = element_count(filter, 2);
  const Term pixels = dimensions(given, 2);
  const Term offsets = reshape(given, {planes, dimensions(filter, 2), 2, pixels});
  // [planes, KH, KW, OH, OW]
  const auto coordinates = [&](int64_t axis) {
    const AxisWindow& axis_window = axis_windows[static_cast<size_t>(axis)];
    const auto ramp = [&](Term count, int64_t step, int64_t later_axes) {
      return reshape(iota(count) * node.builder().integer(step),
                     {-1, std::vector<int64_t>(static_cast<size_t>(later_axes), 1)});
    };
    const Term regular = ramp(dimension(filter, 2 + axis), axis_window.dilation, 3 - axis) +
                         ramp(dimension(given, 2 + axis), axis_window.stride, 1 - axis) -
                         axis_window.padding.before;
    return pick(offsets, 3, axis) + cast(regular, x.dtype());
  };
  const Term grid = reshape(stack({coordinates(1), coordinates(0)}, -1), {planes, taps, -1, 2});
  Term samples =
      sample(reshape(x, {planes, -1, dimensions(x, 2)}), grid, {.units = ops::GridUnits::indices});
  if (const Term mask = node.optional_input(4)) {
    samples = samples * reshape(widen(mask), {planes, 1, taps, -1});
  }
  const Term bias = node.optional_input(3);
  return cast(convolve(reshape(samples, {dimension(x, 0), -1, pixels}),
                       reshape(filter, {dimension(filter, 0), -1, 1, 1}), bias ? widen(bias) : bias,
                       {}, node.integer("group", 1)),
              node.input(0).dtype());
}

constexpr std::array kSamplingOperators = {
    LoweringRule{"DeformConv", deform_conv}, LoweringRule{"GridSample", grid_sample},
    LoweringRule{"Resize", resize_operator}, LoweringRule{"RoiAlign", roi_align},
    LoweringRule{"Upsample", upsample},
};

}  // namespace

std::span<const LoweringRule> sampling_operators() { return kSamplingOperators; }

}  // namespace ferrule::onnx
