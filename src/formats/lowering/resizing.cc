#include <algorithm>
#include <array>
#include <optional>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/lowering/window_axis.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::lowering {
namespace {

using ops::Interpolation;
using ops::SourceMap;

/// `method` as an ops::ResizeImage, which has the fast kernels; nothing if that op cannot express
/// it.
std::optional<ops::ResizeImage> as_resize_image(const ops::ResizeMethod& method) {
  const bool is_nearest = method.interpolation == Interpolation::nearest;
  if (method.interpolation == Interpolation::cubic || (method.antialias && !is_nearest)) return {};
  ops::ResizeImage op{is_nearest ? ops::ResizeKind::nearest : ops::ResizeKind::bilinear,
                      Sampling::half_pixel,
                      ops::SourceRule{method.nearest, method.map == SourceMap::pytorch_half_pixel}};
  if (method.map == SourceMap::asymmetric) {
    op.sampling = Sampling::legacy;
  } else if (method.map == SourceMap::align_corners) {
    op.sampling = Sampling::align_corners;
  } else if (method.map != SourceMap::half_pixel && method.map != SourceMap::pytorch_half_pixel) {
    return {};
  }
  return op;
}

/// `sizes` change only the height and the width of `image`, which they number as the two axes
/// from `first_axis` on.
Term resize_image(Term image, int64_t first_axis, const std::vector<NewSize>& sizes,
                  ops::ResizeImage op) {
  std::array<float, 2> scales = {1, 1};
  IntList dimensions = {dimension(image, 1), dimension(image, 2)};
  const bool is_scaled = !sizes.front().dimension;
  for (const NewSize& size : sizes) {
    const auto side = static_cast<size_t>(size.axis - first_axis);
    if (is_scaled) {
      scales[side] = static_cast<float>(size.scale.number().value());
    } else {
      dimensions[side] = size.dimension;
    }
  }
  Builder& builder = image.builder();
  const PartialInfo info = info_after_window(image, image.dtype(), image.fixed_dimension(3));
  if (!is_scaled) return builder.add(op, {image, join(builder, dimensions)}, info);
  op.height_scale = scales[0];
  op.width_scale = scales[1];
  return builder.add(op, {image}, info);
}

/// Whether all the sizes are given by their dimensions alone, or all by constant scales alone.
bool are_plain(const std::vector<NewSize>& sizes) {
  const auto by_dimension = [](const NewSize& size) { return size.dimension && !size.scale; };
  const auto by_scale = [](const NewSize& size) {
    return !size.dimension && size.scale && size.scale.number().value_or(0) > 0;
  };
  return std::ranges::all_of(sizes, by_dimension) || std::ranges::all_of(sizes, by_scale);
}

/// Null when ops::ResizeImage cannot express the resize.
Term try_resize_image(Term x, const std::vector<NewSize>& sizes, const ops::ResizeMethod& method) {
  const std::optional<ops::ResizeImage> op = as_resize_image(method);
  if (!op || !are_plain(sizes) || x.rank() < 3 || x.rank() > 4) return {};
  const auto all_within = [&](int64_t first, int64_t last) {
    return std::ranges::all_of(
        sizes, [&](const NewSize& size) { return size.axis >= first && size.axis <= last; });
  };
  if (all_within(2, 3)) {
    const int64_t first_axis = x.rank() - 2;
    return from_image(resize_image(to_image(x), first_axis, sizes, *op), spatial_rank(x));
  }
  return x.rank() == 4 && all_within(1, 2) ? resize_image(x, 1, sizes, *op) : Term();
}

bool keeps_size(Term x, const NewSize& size, const ops::ResizeMethod& method) {
  const std::optional<int64_t> fixed = x.fixed_dimension(size.axis);
  return method.map != SourceMap::crop && fixed && size.dimension && !size.scale &&
         size.dimension.number() == static_cast<double>(*fixed);
}

Term resample(Term x, const NewSize& size, const ops::ResizeMethod& method) {
  const auto axis = static_cast<int>(size.axis);
  Index dimensions = x.info().dimensions.value();
  dimensions[axis] = kFree;
  return x.builder().add(ops::ResizeAxis{axis, method},
                         {x, size.dimension, size.scale, size.region}, x.info().with(dimensions));
}

/// The kernel's vectors lie along the axes after the resized one, so the channels go there.
Term resample_channels_last(Term x, const std::vector<NewSize>& sizes,
                            const ops::ResizeMethod& method) {
  Term image = channels_last(x);
  for (NewSize size : sizes) {
    --size.axis;
    image = resample(image, size, method);
  }
  return channels_first(image);
}

}  // namespace

Term resize(Term x, const std::vector<NewSize>& sizes, const ops::ResizeMethod& method) {
  std::vector<NewSize> pending;
  for (NewSize size : sizes) {
    size.axis = x.axis(size.axis);
    if (std::ranges::count(pending, size.axis, &NewSize::axis) > 0) {
      fail(ErrorCode::invalid_model, "it resizes axis {} twice", size.axis);
    }
    if (!keeps_size(x, size, method)) pending.push_back(size);
  }
  std::ranges::sort(pending, {}, &NewSize::axis);
  // Exporters compute a size for the batch and the channels too. Those axes are resized first, one
  // by one, and a pass drops their nodes once it knows that the dimensions do not change.
  Term result = widen(x);
  for (; !pending.empty(); pending.erase(pending.begin())) {
    if (const Term quick = try_resize_image(result, pending, method)) return cast(quick, x.dtype());
    if (pending.front().axis >= 2 && pending.back().axis == x.rank() - 1 &&
        (x.rank() > 4 || !as_resize_image(method))) {
      return cast(resample_channels_last(result, pending, method), x.dtype());
    }
    result = resample(result, pending.front(), method);
  }
  return cast(result, x.dtype());
}

}  // namespace ferrule::lowering
