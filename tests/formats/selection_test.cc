#include "formats/selection.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "graph/graph_writer.h"
#include "ops/elementwise/binary.h"
#include "ops/movement/reshape.h"
#include "ops/quantization/convert.h"

namespace ferrule {
namespace {

using ::testing::ElementsAre;

TEST(Selection, BringsAlongWhatComputesConstantsAndNothingElse) {
  GraphWriter writer;
  const auto add = [&](const Op& op, const std::vector<TensorId>& inputs, DType dtype) {
    return writer.add_operator("OP", op, inputs, {{dtype}})[0];
  };
  const TensorId x = writer.add_input("x", {DType::float32, {2, 3}});
  const TensorId half = writer.add_constant(std::make_shared<Tensor>(DType::float16, Shape{3}));
  const ops::Convert expand{ops::ConvertKind::dequantize};
  const TensorId weights = add(expand, {half}, DType::float32);               // 0
  const TensorId unrelated = add(expand, {half}, DType::float32);             // 1
  const TensorId shape = add(ops::ShapeOf{}, {x}, DType::int32);              // 2
  const TensorId dimensions = add(ops::Squeeze{}, {shape}, DType::int32);     // 3
  const TensorId y = add(ops::Binary{}, {x, unrelated}, DType::float32);      // 4
  const TensorId sum = add(ops::Binary{}, {y, weights}, DType::float32);      // 5
  const TensorId z = add(ops::Reshape{}, {sum, dimensions}, DType::float32);  // 6

  const Selection selection = select_operators(writer.graph(), 5, 7, {});
  EXPECT_THAT(selection.operators, ElementsAre(0, 3, 5, 6));
  EXPECT_THAT(selection.inputs, ElementsAre(y));
  EXPECT_THAT(selection.outputs, ElementsAre(z));
  EXPECT_THAT(selection.measured_shapes.at(shape).values<int32_t>(), ElementsAre(2, 3));
}

}  // namespace
}  // namespace ferrule
