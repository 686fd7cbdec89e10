#include "ops/movement/reverse.h"

#include <array>
#include <bitset>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

using Loops = std::array<movement::CopyAxis, kMaxRank>;

/// The loops that copy a tensor of `shape` as it is.
Loops plain_loops(const Shape& shape) noexcept {
  const Index strides = shape.strides();
  Loops loops;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    loops[axis] = {shape[axis], strides[axis], strides[axis]};
  }
  return loops;
}

void copy(const EvalContext& context, int64_t to, int64_t from, const Loops& loops) noexcept {
  const DType dtype = context.output().dtype;
  movement::copy_strided(movement::element_at(context.output_data[0], to, dtype),
                         movement::element_at(context.input_data[0], from, dtype), loops, dtype);
}

}  // namespace

void Reverse::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_same_type(context);
  movement::expect_axis_list(context, 1);
  const Shape& data = context.input(0).shape;
  if (context.values[1] != nullptr) {
    for (const int64_t axis : context.known_integers(1)) movement::checked_axis(axis, data.rank());
  }
  context.output_shapes[0] = data;
}

Status Reverse::evaluate(const EvalContext& context) const noexcept {
  const Shape& data = context.input(0).shape;
  Loops loops = plain_loops(data);
  std::bitset<kMaxRank> reversed;
  int64_t from = 0;
  for (int64_t i = 0; i < context.input(1).shape.element_count(); ++i) {
    const int64_t given = context.integer(1, i);
    const int64_t axis = movement::wrap_axis(given, data.rank());
    if (axis < 0 || axis >= data.rank()) return {"an axis to reverse does not exist", given};
    if (reversed[axis]) return {"an axis to reverse is listed twice", given};
    reversed[axis] = true;
    from += (loops[axis].count - 1) * loops[axis].from_stride;
    loops[axis].from_stride *= -1;
  }
  if (data.element_count() != 0) copy(context, 0, from, loops);
  return {};
}

void ReverseSequence::list_attributes(Attributes& list) const {
  list.add("sequence_axis", sequence_axis);
  list.add("batch_axis", batch_axis);
}

void ReverseSequence::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_same_type(context);
  const Shape& data = context.input(0).shape;
  const int batch = movement::checked_axis(batch_axis, data.rank());
  if (movement::checked_axis(sequence_axis, data.rank()) == batch) {
    fail(ErrorCode::invalid_model, "axis {} is both its batch and its sequence", batch);
  }
  movement::expect_integers(context, 1, data[batch]);
  context.output_shapes[0] = data;
}

Status ReverseSequence::evaluate(const EvalContext& context) const noexcept {
  const Shape& data = context.input(0).shape;
  if (data.element_count() == 0) return {};
  Loops loops = plain_loops(data);
  movement::CopyAxis& along = loops[movement::wrap_axis(sequence_axis, data.rank())];
  movement::CopyAxis& across = loops[movement::wrap_axis(batch_axis, data.rank())];
  const movement::CopyAxis sequence = along;
  const movement::CopyAxis batches = across;
  const int64_t stride = sequence.to_stride;
  across.count = 1;
  for (int64_t batch = 0; batch < batches.count; ++batch) {
    const int64_t length = context.integer(1, batch);
    if (length < 0 || length > sequence.count) return {"a length does not fit its axis", length};
    const int64_t first = batch * batches.to_stride;
    if (length > 0) {
      along = {length, stride, -stride};
      copy(context, first, first + (length - 1) * stride, loops);
    }
    if (length < sequence.count) {
      along = {sequence.count - length, stride, stride};
      copy(context, first + length * stride, first + length * stride, loops);
    }
  }
  return {};
}

}  // namespace ferrule::ops
