#include "ops/spatial/transpose_conv.h"

#include <limits>
#include <vector>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/linear/weighted_sum.h"

namespace ferrule::ops {
namespace {

constexpr size_t kOutputShape = 2;
constexpr size_t kTransposeConvBias = 3;

/// Calls `visit(tap, position)` for each window of the forward convolution that covers `target`.
template <typename Visitor>
void for_each_covering_window(const WindowAxis& axis, int64_t target, const Visitor& visit) {
  const int64_t padded = target + axis.pad_before;
  const int64_t last = std::min(axis.output - 1, padded / axis.stride);
  for (int64_t position = last; position >= 0; --position) {
    const int64_t distance = padded - position * axis.stride;
    if (distance >= axis.dilated_kernel()) break;
    if (distance % axis.dilation == 0) visit(distance / axis.dilation, position);
  }
}

/// Gathers each output's terms, where the usual formulation scatters each input's.
auto walk_transpose_conv(const TransposeConv& conv, const Operands& operands) {
  return [&](const auto& sum_for) {
    const Shape& output = operands.output().shape;
    const int64_t depth = operands.input(0).shape[3];
    const WindowGeometry forward = conv.geometry(operands);
    const WindowAxis& y = forward.y;
    const WindowAxis& x = forward.x;
    for (int64_t channel = 0; channel < output[3]; ++channel) {
      auto sum = sum_for(channel);
      for (int64_t pixel = 0; pixel < output.product(0, 3); ++pixel) {
        const int64_t row = pixel / output[2];
        const int64_t batch = row / output[1];
        for_each_covering_window(y, row % output[1], [&](int64_t tap_y, int64_t in_y) {
          for_each_covering_window(x, pixel % output[2], [&](int64_t tap_x, int64_t in_x) {
            sum.add(((batch * y.output + in_y) * x.output + in_x) * depth,
                    ((channel * y.kernel + tap_y) * x.kernel + tap_x) * depth, depth);
          });
        });
        sum.finish(pixel * output[3] + channel);
      }
    }
  };
}

int64_t most_covering_windows(const WindowAxis& axis) {
  return std::min(axis.kernel, divide_up(axis.dilated_kernel(), axis.stride));
}

int64_t spread_dimension(int64_t input, int64_t stride, int64_t tail) {
  const std::optional<int64_t> last = checked_multiply(input - 1, stride);
  const std::optional<int64_t> dimension = last ? checked_add(*last, tail) : std::nullopt;
  if (!dimension) fail(ErrorCode::invalid_model, "its stride of {} is too large", stride);
  return *dimension;
}

Shape output_shape(const TransposeConv& conv, const InferContext& context) {
  if (!conv.tail) return Shape(context.known_integers(kOutputShape));
  const Shape& image = context.input(0).shape;
  return {image[0], spread_dimension(image[1], conv.window.stride.height, conv.tail->height),
          spread_dimension(image[2], conv.window.stride.width, conv.tail->width),
          context.input(1).shape[0]};
}

}  // namespace

void TransposeConv::list_attributes(Attributes& list) const {
  window.list_attributes(list);
  list.add("activation", enumerator_name(activation));
  list.add("rounding", enumerator_name(rounding));
  list.add("wide_sums", wide_sums);
  list.add("tail", tail);
}

void TransposeConv::infer(InferContext& context) const {
  context.expect_operands(tail ? 2 : 3, tail ? 2 : 1);
  const Shape& image = context.input(0).shape;
  const Shape& filter = context.input(1).shape;
  if (image.rank() != 4 || filter.rank() != 4 || filter.element_count() == 0 ||
      image[3] != filter[3]) {
    fail(ErrorCode::invalid_model, "image {} and filter {} must be [N, H, W, C] and [M, KH, KW, C]",
         to_string(image), to_string(filter));
  }
  check_weighted_operands(context, 0, kTransposeConvBias);
  expect_symmetric_weights(context.input(1));
  const Shape output = output_shape(*this, context);
  window.validate(output, filter[1], filter[2]);
  const auto [y, x] = window.place(output, filter[1], filter[2]);
  if (output[0] != image[0] || y.output != image[1] || x.output != image[2] ||
      output[3] != filter[0]) {
    fail(ErrorCode::invalid_model, "image {} and filter {} cannot give the output shape {}",
         to_string(image), to_string(filter), to_string(output));
  }
  context.output_shapes[0] = output;
}

Status TransposeConv::evaluate(const EvalContext& context) const noexcept {
  return evaluate_sums(*this, context, kTransposeConvBias, activation,
                       walk_transpose_conv(*this, context));
}

void TransposeConv::bound(const BoundContext& context) const {
  const auto [y, x] = geometry(context);
  const int64_t taps = most_covering_windows(y) * most_covering_windows(x);
  bound_sums(context, kTransposeConvBias, taps * context.input(0).shape[3],
             walk_transpose_conv(*this, context));
}

int64_t TransposeConv::macs(const Operands& operands) const {
  return checked_multiply(operands.input(0).shape.product(0, 3),
                          operands.input(1).shape.element_count())
      .value_or(std::numeric_limits<int64_t>::max());
}

size_t TransposeConv::scratch_bytes(const Operands& operands) const {
  return dynamic_range_scratch(operands, dynamic_range(operands));
}

DynamicRange TransposeConv::dynamic_range(const Operands& operands) const noexcept {
  return {InputRange::asymmetric, operands.input(0).shape.product(1, 4), true};
}

double TransposeConv::accumulator_scale(const Operands& operands, int64_t channel) const noexcept {
  return convolution_scale(operands, channel, rounding);
}

WindowGeometry TransposeConv::geometry(const Operands& operands) const noexcept {
  const Shape& filter = operands.input(1).shape;
  return window.place(operands.output().shape, filter[1], filter[2]);
}

}  // namespace ferrule::ops
