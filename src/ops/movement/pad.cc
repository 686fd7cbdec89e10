#include "ops/movement/pad.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

using movement::CopyAxis;

constexpr size_t kAmounts = 1;
constexpr size_t kValue = 2;

/// Writes the output, mostly from first element to last. T is an unsigned type as wide as an
/// element.
template <typename T>
class Padder {
 public:
  explicit Padder(const EvalContext& context) noexcept
      : context_(context),
        input_(context.input(0).shape),
        output_(context.output().shape),
        strides_(output_.strides()),
        from_(context.input_data[0]),
        to_(context.output_data[0]),
        value_(static_cast<T>(context.output().quantization.zero_point())) {
    if (context.has_input(kValue)) std::memcpy(&value_, context.input_data[kValue], sizeof(T));
    for (int axis = 0; axis < input_.rank(); ++axis) {
      if (input_[axis] != output_[axis]) last_padded_axis_ = axis;
    }
  }

  void run() noexcept {
    if (input_.element_count() == 0) return fill(output_.element_count());
    if (last_padded_axis_ < 0) return copy(input_.element_count());
    // A row of a few channels is too short to be worth a fill and a copy of its own.
    constexpr int64_t kShortRowBytes = 512;
    const int64_t row = output_[last_padded_axis_] * strides_[last_padded_axis_];
    row* int64_t{sizeof(T)} <= kShortRowBytes ? fill_and_overwrite() : write(0);
  }

 private:
  void fill_and_overwrite() noexcept {
    movement::fill_output(context_, reinterpret_cast<const std::byte*>(&value_));
    const Index from_strides = input_.strides();
    std::array<CopyAxis, kMaxRank> loops;
    for (int axis = 0; axis < input_.rank(); ++axis) {
      loops[axis] = {input_[axis], strides_[axis], from_strides[axis]};
      to_ += context_.integer(kAmounts, 2 * axis) * strides_[axis] * int64_t{sizeof(T)};
    }
    movement::copy_strided(to_, from_, loops, context_.output().dtype);
  }

  void write(int axis) noexcept {
    const int64_t before = context_.integer(kAmounts, 2 * axis);
    fill(before * strides_[axis]);
    if (axis == last_padded_axis_) {
      copy(input_[axis] * strides_[axis]);
    } else {
      for (int64_t i = 0; i < input_[axis]; ++i) write(axis + 1);
    }
    fill((output_[axis] - input_[axis] - before) * strides_[axis]);
  }

  void fill(int64_t count) noexcept {
    // A local copy, since a store through `to` could otherwise change any member.
    const T value = value_;
    std::byte* to = to_;
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * sizeof(T), &value, sizeof(T));
    to_ += count * sizeof(T);
  }

  void copy(int64_t count) noexcept {
    const int64_t size = count * int64_t{sizeof(T)};
    movement::copy_bytes(to_, from_, size);
    from_ += size;
    to_ += size;
  }

  const EvalContext& context_;
  const Shape& input_;
  const Shape& output_;
  Index strides_;
  const std::byte* from_;
  std::byte* to_;
  T value_;
  int last_padded_axis_ = -1;
};

void check_value(const TensorInfo& value, const TensorInfo& output) {
  if (value.dtype != output.dtype || value.shape.element_count() != 1) {
    fail(ErrorCode::invalid_model, "the value to pad with is {} and must be one {}",
         to_string(value), to_string(output.dtype));
  }
  if (value.is_quantized() &&
      (value.quantization.scale() != output.quantization.scale() ||
       value.quantization.zero_point() != output.quantization.zero_point())) {
    fail(ErrorCode::unsupported, "the value to pad with is quantized differently from the output");
  }
}

Shape padded_shape(const InferContext& context) {
  Index dimensions = context.input(0).shape.extents();
  movement::expect_integers(context, kAmounts, 2 * dimensions.rank());
  int entry = 0;
  for (const int64_t amount : context.known_integers(kAmounts)) {
    if (amount < 0 || amount > Shape::kMaxElements) {
      fail(ErrorCode::invalid_model, "axis {} cannot be padded by {}", entry / 2, amount);
    }
    dimensions[entry++ / 2] += amount;
  }
  return Shape(dimensions);
}

}  // namespace

void Pad::infer(InferContext& context) const {
  context.expect_operands(2, 1);
  movement::expect_same_type(context);
  if (context.has_input(kValue)) check_value(context.input(kValue), context.output());
  movement::expect_one_zero(context);
  context.output_shapes[0] = padded_shape(context);
}

Status Pad::evaluate(const EvalContext& context) const noexcept {
  // clang-format off
  switch (dtype_size(context.output().dtype)) {
    case 1:  Padder<uint8_t>(context).run(); break;
    case 2:  Padder<uint16_t>(context).run(); break;
    case 4:  Padder<uint32_t>(context).run(); break;
    default: Padder<uint64_t>(context).run(); break;
  }
  // clang-format on
  return {};
}

void MirrorPad::list_attributes(Attributes& list) const { list.add("repeats_edge", repeats_edge); }

void MirrorPad::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_same_type(context);
  context.output_shapes[0] = padded_shape(context);
  int entry = 0;
  for (const int64_t amount : context.known_integers(kAmounts)) {
    const int axis = entry++ / 2;
    const int64_t most =
        std::max<int64_t>(context.input(0).shape[axis] - (repeats_edge ? 0 : 1), 0);
    if (amount > most) {
      fail(ErrorCode::invalid_model, "axis {} is padded by {} and has only {} values to reflect",
           axis, amount, most);
    }
  }
}

Status MirrorPad::evaluate(const EvalContext& context) const noexcept {
  const Shape& input = context.input(0).shape;
  const TensorInfo& output = context.output();
  if (input.element_count() == 0) return {};
  const auto at = [&](int64_t position) {
    return movement::element_at(context.output_data[0], position, output.dtype);
  };
  const Index from_strides = input.strides();
  const Index strides = output.shape.strides();
  std::array<CopyAxis, kMaxRank> loops;
  int64_t corner = 0;
  for (int axis = 0; axis < input.rank(); ++axis) {
    loops[axis] = {input[axis], strides[axis], from_strides[axis]};
    corner += context.integer(kAmounts, 2 * axis) * strides[axis];
  }
  movement::copy_strided(at(corner), context.input_data[0], loops, output.dtype);

  // The rest is copied within the output. Each axis reflects what the later ones have completed.
  for (CopyAxis& loop : loops) loop.from_stride = loop.to_stride;
  const int64_t gap = repeats_edge ? 1 : 2;
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    const int64_t stride = strides[axis];
    const auto reflect = [&](int64_t edge, int64_t outwards, int64_t count) {
      if (count == 0) return;
      loops[axis] = {count, outwards, -outwards};
      movement::copy_strided(at(edge + outwards), at(edge + outwards - gap * outwards), loops,
                             output.dtype);
    };
    const int64_t before = context.integer(kAmounts, 2 * axis);
    reflect(corner, -stride, before);
    reflect(corner + (input[axis] - 1) * stride, stride, context.integer(kAmounts, 2 * axis + 1));
    loops[axis] = {output.shape[axis], stride, stride};
    corner -= before * stride;
  }
  return {};
}

void Dilate::infer(InferContext& context) const {
  context.expect_operands(3);
  movement::expect_same_type(context);
  check_value(context.input(kValue), context.output());
  Index dimensions = context.input(0).shape.extents();
  movement::expect_integers(context, kAmounts, dimensions.rank());
  const Index distances(context.known_integers(kAmounts));
  for (int axis = 0; axis < dimensions.rank(); ++axis) {
    if (distances[axis] < 1) {
      fail(ErrorCode::invalid_model, "axis {} cannot be dilated by {}", axis, distances[axis]);
    }
    if (dimensions[axis] == 0) continue;
    dimensions[axis] = movement::scaled_dimension(dimensions[axis] - 1, distances[axis]) + 1;
  }
  context.output_shapes[0] = Shape(dimensions);
}

Status Dilate::evaluate(const EvalContext& context) const noexcept {
  movement::fill_output(context, context.input_data[kValue]);
  const TensorInfo& data = context.input(0);
  const Index from_strides = data.shape.strides();
  const Index to_strides = context.output().shape.strides();
  std::array<CopyAxis, kMaxRank> loops;
  for (int axis = 0; axis < data.shape.rank(); ++axis) {
    // Where there are no neighbours, nothing has limited the distance.
    const int64_t distance = data.shape[axis] > 1 ? context.integer(kAmounts, axis) : 1;
    loops[axis] = {data.shape[axis], distance * to_strides[axis], from_strides[axis]};
  }
  movement::copy_strided(context.output_data[0], context.input_data[0], loops, data.dtype);
  return {};
}

}  // namespace ferrule::ops
