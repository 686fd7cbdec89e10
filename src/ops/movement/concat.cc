#include "ops/movement/concat.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

using movement::CopyAxis;

bool same_quantization(const TensorInfo& a, const TensorInfo& b) noexcept {
  return a.quantization.scale() == b.quantization.scale() &&
         a.quantization.zero_point() == b.quantization.zero_point();
}

/// Whether the values of `part` change on their way into `whole`.
bool needs_rescaling(const TensorInfo& part, const TensorInfo& whole) noexcept {
  return part.is_quantized() && whole.is_quantized() && !whole.quantization.is_per_channel() &&
         !same_quantization(part, whole);
}

/// The uint8 value of `to` for each one of `from`. The float32 operations are those of LiteRT.
std::array<uint8_t, 256> rescaling_table(const Quantization& from,
                                         const Quantization& to) noexcept {
  const float scale = from.scale() * (1.0F / to.scale());
  const float bias = static_cast<float>(-from.zero_point()) * scale;
  std::array<uint8_t, 256> table{};
  for (size_t value = 0; value < table.size(); ++value) {
    const float rescaled =
        std::round(static_cast<float>(value) * scale + bias) + static_cast<float>(to.zero_point());
    // Unlike clamp, fmax also gets rid of the NaN that extreme scales give.
    table[value] = static_cast<uint8_t>(std::fmin(std::fmax(rescaled, 0.0F), 255.0F));
  }
  return table;
}

void check_part(const InferContext& context, size_t i, int free_axis) {
  const TensorInfo& first = context.input(0);
  const TensorInfo& part = context.input(i);
  bool fits = part.dtype == first.dtype && part.shape.rank() == first.shape.rank();
  for (int axis = 0; fits && axis < first.shape.rank(); ++axis) {
    fits = axis == free_axis || part.shape[axis] == first.shape[axis];
  }
  if (!fits) {
    fail(ErrorCode::invalid_model, "input {}, {}, cannot be joined to input 0, {}", i,
         to_string(part), to_string(first));
  }
  if (part.dtype != DType::uint8 && needs_rescaling(part, context.output())) {
    fail(ErrorCode::unsupported,
         "input {} is quantized differently from the output, which only uint8 allows", i);
  }
}

/// `sizes` with its -1, if any, replaced by what the others leave of `dimension`.
std::vector<int64_t> fit_sizes(std::vector<int64_t> sizes, int64_t dimension) {
  const auto open = std::ranges::find(sizes, -1);
  if (open != sizes.end()) *open = 0;
  int64_t left = dimension;
  for (const int64_t size : sizes) {
    if (size < 0 || size > left) {
      fail(ErrorCode::invalid_model, "a part of size {} does not fit the {} left of an axis of {}",
           size, left, dimension);
    }
    left -= size;
  }
  if (open != sizes.end()) {
    *open = left;
  } else if (left != 0) {
    fail(ErrorCode::invalid_model, "its parts take {} of an axis of {}", dimension - left,
         dimension);
  }
  return sizes;
}

}  // namespace

void Concat::list_attributes(Attributes& list) const {
  list.add("axis", axis);
  list.add("new_axis", new_axis);
}

void Concat::infer(InferContext& context) const {
  context.expect_operands(std::max<size_t>(context.input_count(), 1));
  movement::expect_same_type(context);
  const Shape& first = context.input(0).shape;
  // Scalars have no axis to be joined along, so they get one.
  const bool stacks = new_axis || first.rank() == 0;
  const int joined = movement::checked_axis(axis, first.rank() + (stacks ? 1 : 0));
  int64_t dimension = 0;
  for (size_t i = 0; i < context.input_count(); ++i) {
    check_part(context, i, stacks ? -1 : joined);
    dimension += stacks ? 1 : context.input(i).shape[joined];
    if (dimension > Shape::kMaxElements) break;  // Refused below, before the sum can overflow.
  }
  context.output_shapes[0] = movement::with_axis(
      stacks ? first : movement::without_axis(first, joined), joined, dimension);
}

Status Concat::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& whole = context.output();
  if (whole.shape.element_count() == 0) return {};
  const auto joined = static_cast<int>(movement::wrap_axis(axis, whole.shape.rank()));
  const int64_t rows = whole.shape.product(0, joined);
  const int64_t row_length = whole.shape.element_count() / rows;
  std::byte* to = context.output_data[0];
  for (size_t i = 0; i < context.input_count(); ++i) {
    const TensorInfo& part = context.input(i);
    const int64_t length = part.shape.element_count() / rows;
    if (needs_rescaling(part, whole)) {
      const auto table = rescaling_table(part.quantization, whole.quantization);
      for (int64_t row = 0; row < rows; ++row) {
        const uint8_t* from = context.in<uint8_t>(i) + row * length;
        std::transform(from, from + length, to + row * row_length,
                       [&table](uint8_t value) { return std::byte{table[value]}; });
      }
    } else {
      const std::array loops = {CopyAxis{rows, row_length, length}, CopyAxis{length, 1, 1}};
      movement::copy_strided(to, context.input_data[i], loops, whole.dtype);
    }
    to += length * static_cast<int64_t>(dtype_size(whole.dtype));
  }
  return {};
}

void Split::list_attributes(Attributes& list) const {
  list.add("axis", axis);
  list.add("drop_axis", drop_axis);
}

void Split::infer(InferContext& context) const {
  context.expect_operands(1, drop_axis ? 1 : 2, std::max<size_t>(context.output_count(), 1));
  movement::expect_same_type(context);
  const auto parts = static_cast<int64_t>(context.output_count());
  if (context.has_input(1)) movement::expect_integers(context, 1, 1);
  if (context.has_input(2)) movement::expect_integers(context, 2, parts);
  const Shape& whole = context.input(0).shape;
  const int split_axis = movement::checked_axis(
      context.has_input(1) ? context.known_integers(1)[0] : axis, whole.rank());
  const Shape rest = movement::without_axis(whole, split_axis);
  if (context.has_input(2)) {
    std::ranges::transform(
        fit_sizes(context.known_integers(2), whole[split_axis]), context.output_shapes.begin(),
        [&](int64_t size) { return movement::with_axis(rest, split_axis, size); });
    return;
  }
  if (drop_axis ? whole[split_axis] != parts : whole[split_axis] % parts != 0) {
    fail(ErrorCode::invalid_model, "axis {} of shape {} does not divide into its {} outputs",
         split_axis, to_string(whole), parts);
  }
  std::ranges::fill(
      context.output_shapes,
      drop_axis ? rest : movement::with_axis(rest, split_axis, whole[split_axis] / parts));
}

Status Split::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& whole = context.input(0);
  if (whole.shape.element_count() == 0) return {};
  const int rank = whole.shape.rank();
  const int64_t split_axis =
      movement::wrap_axis(context.has_input(1) ? context.integer(1, 0) : axis, rank);
  const int64_t rows = whole.shape.product(0, static_cast<int>(split_axis));
  const int64_t row_length = whole.shape.element_count() / rows;
  const std::byte* from = context.input_data[0];
  for (size_t i = 0; i < context.output_count(); ++i) {
    const int64_t length = context.output(i).shape.element_count() / rows;
    const std::array loops = {CopyAxis{rows, length, row_length}, CopyAxis{length, 1, 1}};
    movement::copy_strided(context.output_data[i], from, loops, whole.dtype);
    from = movement::element_at(from, length, whole.dtype);
  }
  return {};
}

}  // namespace ferrule::ops
