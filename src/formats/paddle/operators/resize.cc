// The `*_interp` operators.
#include <algorithm>
#include <array>
#include <cmath>

#include "formats/lowering/layers.h"
#include "formats/lowering/windows.h"
#include "formats/paddle/source.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;
using ops::Interpolation;
using ops::SourceMap;

Term real(Term number) { return cast(number, DType::float32); }

/// A float64 scalar for each axis, or none.
std::vector<Term> read_scales(Source& source, size_t axes) {
  std::vector<Term> scales;
  const std::vector<double> listed = source.reals("scale");
  if (const Term given = source.optional_input("Scale")) {
    const Term all = broadcast_to(reshape(cast(given, DType::float64), {-1}), {axes});
    for (size_t i = 0; i < axes; ++i) scales.push_back(pick(all, 0, static_cast<int64_t>(i)));
  } else if (!listed.empty() && listed[0] > 0) {
    if (listed.size() != 1 && listed.size() < axes) {
      fail(ErrorCode::invalid_model, "it has {} scales for {} axes", listed.size(), axes);
    }
    for (size_t i = 0; i < axes; ++i) {
      scales.push_back(source.builder().scalar(listed[i % listed.size()], DType::float64));
    }
  }
  return scales;
}

struct Target {
  /// For each spatial axis: an int64 dimension, and a float64 scale. The scale is null if the step
  /// between source positions is input / output.
  std::vector<NewSize> sizes;
  /// Whether the dimensions follow from the scales.
  bool is_scaled = false;
};

Target read_target(Source& source, Term x, bool steps_by_scale) {
  const auto axes = static_cast<size_t>(x.rank() - 2);
  const std::array listed = {source.integer("out_d", -1), source.integer("out_h", -1),
                             source.integer("out_w", -1)};
  std::vector<Term> scales = read_scales(source, axes);
  if (source.has("SizeTensor")) scales.clear();
  IntList given = source.list("SizeTensor|OutSize");
  if (given.empty() && scales.empty() && axes <= listed.size()) {
    given.assign(listed.end() - axes, listed.end());
  }
  Target target{.is_scaled = given.empty() && !scales.empty()};
  if (!target.is_scaled && given.size() != axes) {
    fail(ErrorCode::invalid_model, "it has {} sizes for {} axes", given.size(), axes);
  }
  // For whole scales, a step of 1 / scale equals one of input / output.
  const auto is_whole = [](Term scale) { return std::fmod(scale.number().value_or(0.5), 1) == 0; };
  if (scales.empty() || (target.is_scaled && std::ranges::all_of(scales, is_whole))) {
    steps_by_scale = false;
  }
  for (size_t i = 0; i < axes; ++i) {
    const auto axis = static_cast<int64_t>(i + 2);
    const Term size = target.is_scaled
                          ? cast(real(dimension(x, axis)) * real(scales[i]), DType::int64)
                          : as_term(source.builder(), given[i]);
    target.sizes.push_back({axis, size, steps_by_scale ? scales[i] : Term()});
  }
  return target;
}

/// An image whose size stays is copied, whatever the scales. Returns whether that can happen.
bool drop_idle_scales(Term x, Target& target) {
  const auto changes_size = [&](const NewSize& size) {
    const double scale = size.scale ? size.scale.number().value_or(1) : 0;
    return !size.scale || (target.is_scaled && (scale < 1 || scale >= 2));
  };
  if (std::ranges::any_of(target.sizes, changes_size)) return false;
  Term stays;
  for (const NewSize& size : target.sizes) {
    const Term same = equal(size.dimension, dimension(x, size.axis));
    stays = stays ? stays & same : same;
  }
  for (NewSize& size : target.sizes) size.scale = select(stays, 1, size.scale);
  return true;
}

/// Paddle multiplies a position by a float32 step, as LiteRT does. Dividing it by the scale, as
/// lowering::resize() would, picks another neighbour for one pair of sizes in forty.
Term nearest(Term x, const std::vector<NewSize>& sizes, bool corners) {
  Builder& builder = x.builder();
  if (sizes.size() == 2 && !sizes[0].scale && x.dtype() == DType::float32) {
    const ops::ResizeImage op{ops::ResizeKind::nearest,
                              corners ? Sampling::align_corners : Sampling::legacy};
    const Index dimensions = {x.fixed_dimension(0).value_or(kFree), kFree, kFree,
                              x.fixed_dimension(1).value_or(kFree)};
    const Term size = join(builder, {sizes[0].dimension, sizes[1].dimension});
    return channels_first(builder.add(op, {channels_last(x), size}, x.info().with(dimensions)));
  }
  for (const NewSize& size : sizes) {
    const Term last = dimension(x, size.axis) - 1;
    Term step = corners ? real(last) / real(maximum(size.dimension - 1, 1))
                        : real(last + 1) / real(size.dimension);
    if (size.scale) step = real(1 / size.scale);
    const Term places = real(iota(size.dimension)) * step;
    x = gather(x, minimum(cast(corners ? places + 0.5 : places, DType::int64), last), size.axis);
  }
  return x;
}

/// The step along an output of dimension 1 is 0, so that its position is half a pixel outside.
Term cubic_at_centres(Term x, std::vector<NewSize> sizes) {
  for (NewSize& size : sizes) {
    const Term scale =
        size.scale ? size.scale : real(size.dimension) / real(dimension(x, size.axis));
    size.scale = select(equal(size.dimension, 1), 1e30, scale);
  }
  return resize(x, sizes, {Interpolation::cubic, SourceMap::half_pixel});
}

/// Version 1 of these operators uses a scale only to find the output's size. Version 2 also takes 1
/// / scale as the step between source positions.
template <Interpolation kInterpolation, int kVersion>
Terms interpolate(Source& source) {
  source.ignore("interp_method");  // The operator's type says the same.
  const bool centres = source.integer("align_mode", 1) == 0;
  const bool corners = source.flag("align_corners", true);
  const Term x = source.image("X");
  Target target = read_target(source, x, kVersion == 2 && !corners);
  const bool has_plain_scales = !drop_idle_scales(x, target) && target.is_scaled;
  std::vector<NewSize>& sizes = target.sizes;
  if (kInterpolation == Interpolation::nearest) {
    return source.in_own_layout(nearest(x, sizes, corners));
  }
  for (NewSize& size : sizes) size.scale = size.scale ? real(size.scale) : Term();
  if (kInterpolation == Interpolation::cubic && !corners) {
    return source.in_own_layout(cubic_at_centres(x, sizes));
  }
  // The fast kernels take either a dimension or a scale, not both.
  for (NewSize& size : sizes)
    size.dimension = size.scale && has_plain_scales ? Term() : size.dimension;
  const SourceMap map = centres ? SourceMap::pytorch_half_pixel : SourceMap::asymmetric;
  return source.in_own_layout(
      resize(x, sizes, {kInterpolation, corners ? SourceMap::align_corners : map}));
}

constexpr std::string_view kInputs = "X OutSize SizeTensor Scale";

constexpr auto kResizeOperators = std::to_array<LoweringRule>({
    {"nearest_interp", "", interpolate<Interpolation::nearest, 1>, kInputs},
    {"bilinear_interp", "", interpolate<Interpolation::linear, 1>, kInputs},
    {"bicubic_interp", "", interpolate<Interpolation::cubic, 1>, kInputs},
    {"nearest_interp_v2", "nearest_interp", interpolate<Interpolation::nearest, 2>, kInputs},
    {"linear_interp_v2 bilinear_interp_v2 trilinear_interp_v2",
     "linear_interp bilinear_interp trilinear_interp", interpolate<Interpolation::linear, 2>,
     kInputs},
    {"bicubic_interp_v2", "bicubic_interp", interpolate<Interpolation::cubic, 2>, kInputs},
});

}  // namespace

std::span<const LoweringRule> resize_operators() { return kResizeOperators; }

}  // namespace ferrule::paddle
