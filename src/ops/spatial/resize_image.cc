#include "ops/spatial/resize_image.h"

#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"

namespace ferrule::ops {
namespace {

/// The source distance that one output position covers.
struct Ratio {
  int64_t input;
  int64_t output;

  explicit Ratio(const AxisMapping& axis) : input(axis.input), output(axis.output) {
    if (axis.sampling == Sampling::align_corners && axis.output > 1) {
      --input;
      --output;
    }
  }
};

/// The source position without a SourceRule. It is computed in float32, as in LiteRT: the exact
/// value would sometimes round to another pixel.
float scaled_position(const AxisMapping& axis, int64_t position) {
  const Ratio ratio(axis);
  const float centre =
      axis.sampling == Sampling::half_pixel || axis.starts_at_centres ? 0.5F : 0.0F;
  return (static_cast<float>(position) + centre) *
         (static_cast<float>(ratio.input) / static_cast<float>(ratio.output));
}

float scale_of(const AxisMapping& axis) {
  return axis.scale == 0 ? static_cast<float>(axis.output) / static_cast<float>(axis.input)
                         : axis.scale;
}

/// The source position under a SourceRule.
float divided_position(const AxisMapping& axis, const SourceRule& rule, int64_t position) {
  if (axis.output == 1 && rule.lone_at_origin) return 0;
  SourceMap map = SourceMap::asymmetric;
  if (axis.sampling == Sampling::align_corners) map = SourceMap::align_corners;
  if (axis.sampling == Sampling::half_pixel) map = SourceMap::half_pixel;
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  return SourceAxis{map, input, output - 1, scale_of(axis)}.source(position).value_or(0);
}

int64_t clamp_to_image(const AxisMapping& axis, int64_t source) {
  return std::clamp<int64_t>(source, 0, axis.input - 1);
}

AxisMapping axis_of(const Operands& operands, int axis, const ResizeImage& resize) {
  return resize.axis(operands.input(0).shape, operands.output().shape, axis);
}

void resize_nearest(const EvalContext& context, const ResizeImage& resize, size_t element_bytes) {
  const Shape& output = context.output().shape;
  const AxisMapping y = axis_of(context, 1, resize);
  const AxisMapping x = axis_of(context, 2, resize);
  const size_t pixel_bytes = static_cast<size_t>(output[3]) * element_bytes;
  std::byte* target = context.out<std::byte>();
  for (int64_t row = 0; row < output[0] * y.output; ++row) {
    const int64_t line = (row / y.output * y.input + y.nearest(row % y.output)) * x.input;
    for (int64_t column = 0; column < x.output; ++column, target += pixel_bytes) {
      const auto pixel = static_cast<size_t>(line + x.nearest(column));
      std::memcpy(target, context.in<std::byte>(0) + pixel * pixel_bytes, pixel_bytes);
    }
  }
}

/// Input positions: top left, top right, bottom left, bottom right.
using Corners = std::array<int64_t, 4>;

/// Calls `visit(output_at, corners, rows, columns)` for each output, with its Neighbours, which
/// `locate` finds, along the two axes.
template <typename Locate, typename Visitor>
void for_each_cell(const Operands& operands, const ResizeImage& resize, Locate locate,
                   const Visitor& visit) {
  const Shape& output = operands.output().shape;
  const AxisMapping y = axis_of(operands, 1, resize);
  const AxisMapping x = axis_of(operands, 2, resize);
  int64_t output_at = 0;
  for (int64_t row = 0; row < output[0] * y.output; ++row) {
    const auto rows = (y.*locate)(row % y.output);
    const int64_t top = (row / y.output * y.input + rows.lower) * x.input;
    const int64_t bottom = (row / y.output * y.input + rows.upper) * x.input;
    for (int64_t column = 0; column < x.output; ++column) {
      const auto columns = (x.*locate)(column);
      for (int64_t channel = 0; channel < output[3]; ++channel) {
        const auto at = [&](int64_t pixel) { return pixel * output[3] + channel; };
        const Corners corners = {at(top + columns.lower), at(top + columns.upper),
                                 at(bottom + columns.lower), at(bottom + columns.upper)};
        visit(output_at++, corners, rows, columns);
      }
    }
  }
}

template <typename T, typename Locate>
void resize_bilinear(const EvalContext& context, const ResizeImage& resize, Locate locate) {
  const T* input = context.in<T>(0);
  for_each_cell(context, resize, locate,
                [&](int64_t at, const Corners& corners, const auto& rows, const auto& columns) {
                  context.out<T>()[at] =
                      interpolate(input[corners[0]], input[corners[1]], input[corners[2]],
                                  input[corners[3]], rows.upper_weight, columns.upper_weight);
                });
}

void bound_bilinear(const BoundContext& context, const ResizeImage& resize) {
  // Each axis rounds a weight, two products and a sum. At an edge the weights are as far out as 1.5
  // and -0.5, which doubles that axis's terms.
  constexpr double kBlendError = 8 * kUnitRoundoff;
  const auto gain = [](float weight) { return std::abs(weight) + std::abs(1 - weight); };
  const auto bound_cell = [&](int64_t at, const Corners& corners, const Neighbours<float>& rows,
                              const Neighbours<float>& columns) {
    double low = context.in<float>(0)[corners[0]];
    double high = low;
    double inherited = 0;
    for (const int64_t corner : corners) {
      low = smaller<double>(low, context.in<float>(0)[corner]);
      high = larger<double>(high, context.in<float>(0)[corner]);
      inherited = larger(inherited, context.input_error(0, corner));
    }
    // A source position computed in another order differs in its last place.
    const double shift = kRoundingError * static_cast<double>(rows.upper + columns.upper);
    context.output_errors[0][at] =
        rounded_bound(larger(high, -low), inherited + shift * (high - low),
                      kBlendError * gain(rows.upper_weight) * gain(columns.upper_weight));
  };
  for_each_cell(context, resize, &AxisMapping::neighbours, bound_cell);
}

}  // namespace

AxisMapping ResizeImage::axis(const Shape& input, const Shape& output, int along) const noexcept {
  return {input[along],     output[along], sampling, rule, along == 1 ? height_scale : width_scale,
          starts_at_centres};
}

int64_t AxisMapping::nearest(int64_t position) const noexcept {
  if (rule) {
    const float source = divided_position(*this, *rule, position);
    return clamp_to_image(*this, round_position(source, rule->nearest, scale_of(*this)));
  }
  const float source = scaled_position(*this, position);
  const float whole = sampling == Sampling::align_corners ? std::round(source) : std::floor(source);
  return clamp_to_image(*this, static_cast<int64_t>(whole));
}

Neighbours<float> AxisMapping::neighbours(int64_t position) const noexcept {
  const float centre = sampling == Sampling::half_pixel ? 0.5F : 0.0F;
  const float source =
      rule ? divided_position(*this, *rule, position) : scaled_position(*this, position) - centre;
  const int64_t lower = clamp_to_image(*this, static_cast<int64_t>(std::floor(source)));
  const int64_t upper = clamp_to_image(*this, static_cast<int64_t>(std::ceil(source)));
  return {lower, upper, source - static_cast<float>(lower)};
}

Neighbours<int32_t> AxisMapping::fixed_neighbours(int64_t position) const noexcept {
  const Ratio ratio(*this);
  const int64_t step = divide_rounding(ratio.input * kFixedOne, ratio.output);
  const int64_t centre = sampling == Sampling::half_pixel ? step / 2 - kFixedOne / 2 : 0;
  // The step is rounded, so a long axis can run past the image.
  const int64_t source = std::clamp<int64_t>(position * step + centre, 0, (input - 1) * kFixedOne);
  return {source / kFixedOne, divide_up(source, kFixedOne),
          static_cast<int32_t>(source % kFixedOne)};
}

std::string_view ResizeImage::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case ResizeKind::bilinear: return "resize_bilinear";
    case ResizeKind::nearest:  return "resize_nearest";
  }
  // clang-format on
  return {};
}

void ResizeImage::list_attributes(Attributes& list) const {
  list.add("sampling", enumerator_name(sampling));
  if (rule) {
    list.add("nearest", enumerator_name(rule->nearest));
    list.add("lone_at_origin", rule->lone_at_origin);
  }
  list.add("height_scale", height_scale);
  list.add("width_scale", width_scale);
  if (starts_at_centres) list.add("starts_at_centres", true);
}

void ResizeImage::infer(InferContext& context) const {
  const bool is_scaled = rule && height_scale != 0;
  context.expect_operands(is_scaled ? 1 : 2);
  if (kind == ResizeKind::bilinear && rule) {
    expect_one_type(context, 1, {DType::float32});
  } else if (kind == ResizeKind::bilinear) {
    expect_one_type(context, 1, {DType::float32, DType::int8, DType::uint8, DType::int16});
  } else {
    expect_one_type(context, 1, {context.input(0).dtype});
  }
  expect_no_channel_scales(context, 1);
  const Shape& image = context.input(0).shape;
  if (image.rank() != 4) {
    fail(ErrorCode::invalid_model, "the image has shape {} and must be [N, H, W, C]",
         to_string(image));
  }
  const std::vector<int64_t> size = is_scaled
                                        ? std::vector{resized_dimension(image[1], height_scale),
                                                      resized_dimension(image[2], width_scale)}
                                        : context.known_integers(1);
  if (size.size() != 2) {
    fail(ErrorCode::invalid_model, "its new size has {} values and must be a height and a width",
         size.size());
  }
  // ONNX allows an empty result, and LiteRT does not.
  if (std::min(size[0], size[1]) < (rule ? 0 : 1)) {
    fail(ErrorCode::invalid_model, "its new size is {}x{} and must be positive", size[0], size[1]);
  }
  if ((image[1] == 0 && size[0] != 0) || (image[2] == 0 && size[1] != 0)) {
    fail(ErrorCode::invalid_model, "the image has shape {} and must be one with pixels",
         to_string(image));
  }
  context.output_shapes[0] = {image[0], size[0], size[1], image[3]};
}

Status ResizeImage::evaluate(const EvalContext& context) const noexcept {
  if (context.output().shape.element_count() == 0) return {};
  const DType dtype = context.output().dtype;
  if (kind == ResizeKind::nearest) {
    resize_nearest(context, *this, dtype_size(dtype));
  } else if (dtype == DType::int8) {
    resize_bilinear<int8_t>(context, *this, &AxisMapping::fixed_neighbours);
  } else if (dtype == DType::int16) {
    resize_bilinear<int16_t>(context, *this, &AxisMapping::fixed_neighbours);
  } else if (dtype == DType::uint8) {
    resize_bilinear<uint8_t>(context, *this, &AxisMapping::neighbours);
  } else {
    resize_bilinear<float>(context, *this, &AxisMapping::neighbours);
  }
  return {};
}

void ResizeImage::bound(const BoundContext& context) const {
  const int64_t count = context.output().shape.element_count();
  if (count == 0) return;
  if (kind == ResizeKind::bilinear) return bound_bilinear(context, *this);
  if (context.input_errors[0] == nullptr) {
    std::fill_n(context.output_errors[0], count, 0.0F);
    return;
  }
  // The errors move as the values do.
  const auto* source = reinterpret_cast<const std::byte*>(context.input_errors[0]);
  auto* target = reinterpret_cast<std::byte*>(context.output_errors[0]);
  resize_nearest({context, {&source, 1}, {&target, 1}}, *this, sizeof(float));
}

}  // namespace ferrule::ops
