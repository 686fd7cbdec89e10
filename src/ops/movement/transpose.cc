#include "ops/movement/transpose.h"

#include <array>
#include <bitset>

#include "base/fail.h"
#include "ops/movement/common.h"

namespace ferrule::ops {

void Transpose::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_same_type(context);
  const Shape& data = context.input(0).shape;
  movement::expect_integers(context, 1, data.rank());
  const Index permutation(context.known_integers(1));
  std::bitset<kMaxRank> seen;
  Index dimensions;
  for (const int64_t given : permutation) {
    const int axis = movement::checked_axis(given, data.rank());
    if (seen[axis]) {
      fail(ErrorCode::invalid_model, "{} is not a permutation", to_string(permutation));
    }
    seen[axis] = true;
    dimensions.push_back(data[axis]);
  }
  context.output_shapes[0] = Shape(dimensions);
}

Status Transpose::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& data = context.input(0);
  const Shape& output = context.output().shape;
  const Index from_strides = data.shape.strides();
  const Index to_strides = output.strides();
  std::array<movement::CopyAxis, kMaxRank> loops;
  for (int axis = 0; axis < output.rank(); ++axis) {
    const auto source =
        static_cast<int>(movement::wrap_axis(context.integer(1, axis), output.rank()));
    loops[axis] = {output[axis], to_strides[axis], from_strides[source]};
  }
  movement::copy_strided(context.output_data[0], context.input_data[0], loops, data.dtype);
  return {};
}

}  // namespace ferrule::ops
