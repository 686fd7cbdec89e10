#include "graph/validate.h"

#include <gtest/gtest.h>

#include "ops/core/unsupported.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "support/errors.h"

namespace ferrule::testing {
namespace {

using enum ErrorCode;

/// Writes graphs without any check, as an importer does.
class Validate : public ::testing::Test {
 protected:
  TensorId tensor(TensorInfo info) {
    const auto number = static_cast<int>(graph.tensors.size());
    graph.tensors.push_back({"t" + std::to_string(number), std::move(info), 0, nullptr, number});
    return TensorId{number};
  }
  TensorId input(const Shape& shape, DType dtype = DType::float32) {
    return graph.inputs.emplace_back(tensor({dtype, shape}));
  }
  TensorId integers(const Shape& shape, std::initializer_list<int32_t> values) {
    const TensorId id = tensor({DType::int32, shape});
    graph.tensor(id).constant = std::make_shared<Tensor>(Tensor::from_values(shape, values));
    return id;
  }
  /// Its result becomes the graph's output.
  TensorId add(const std::string& type, const Op& op, const std::vector<TensorId>& inputs,
               const TensorInfo& declared = {}) {
    graph.outputs = {tensor(declared)};
    graph.nodes.push_back({op, inputs, graph.outputs, static_cast<int>(graph.operators.size())});
    graph.operators.push_back({type, inputs, graph.outputs});
    return graph.outputs[0];
  }
  TensorId relu(TensorId x) { return add("RELU", ops::Unary{}, {x}); }

  /// x.reshape(x.shape[0], -1), as converters write it.
  TensorId flatten(TensorId x) {
    const TensorId shape = add("SHAPE", ops::ShapeOf{}, {x}, {DType::int32});
    const TensorId batch = add("GATHER", ops::Gather{}, {shape, integers({}, {0})}, {DType::int32});
    const TensorId dimensions =
        add("PACK", ops::Concat{0, true}, {batch, integers({}, {-1})}, {DType::int32});
    return add("RESHAPE", ops::Reshape{}, {x, dimensions});
  }

  auto validation() {
    return [this] { validate(module); };
  }
  std::vector<int> unsupported_operators() {
    std::vector<int> numbers;
    for (const UnsupportedOperator& op : validate(module)) numbers.push_back(op.index);
    return numbers;
  }

  Module module{.graphs = {{}}};
  Graph& graph = module.graphs[0];
};

TEST_F(Validate, ReplacesDeclaredShapesThroughAChainOfShapeValues) {
  const TensorId x = input({2, 3, 4});
  const TensorId flat = flatten(x);
  EXPECT_TRUE(validate(module).empty());
  EXPECT_EQ(graph.info(flat).shape, (Shape{2, 12}));

  graph.tensor(x).info.shape = {5, 1, 7};
  infer_shapes(graph);
  EXPECT_EQ(graph.info(flat).shape, (Shape{5, 7}));
}

TEST_F(Validate, NamesTheOperatorAndItsShapes) {
  add("ADD", ops::Binary{}, {relu(input({2, 3})), input({4})});
  EXPECT_THAT(validation(),
              fails_with(invalid_model, "operator 1 (ADD)", "float32[2, 3]", "float32[4]"));
  EXPECT_THAT(validation(), blames_operator(1));
}

TEST_F(Validate, BlamesNewInputShapesThatDoNotFit) {
  const TensorId x = input({2, 3});
  add("RESHAPE", ops::Reshape{}, {x, integers({1}, {6})});
  validate(module);
  graph.tensor(x).info.shape = {4, 3};
  EXPECT_THAT([&] { infer_shapes(graph); },
              fails_with(invalid_input, "operator 0 (RESHAPE)", "[4, 3]", "[6]"));
}

TEST_F(Validate, RefusesAReadBeforeTheWrite) {
  const TensorId last = relu(relu(input({1})));
  graph.nodes[0].inputs = {last};
  EXPECT_THAT(validation(),
              fails_with(invalid_model, "operator 0", "tensor 2 (\"t2\")", "earlier"));
}

TEST_F(Validate, RefusesASecondWriter) {
  const TensorId x = input({1});
  relu(x);
  graph.nodes[0].outputs = {x};
  EXPECT_THAT(validation(), fails_with(invalid_model, "operator 0", "already"));
}

TEST_F(Validate, RefusesTensorsThatDoNotExist) {
  relu(TensorId{7});
  EXPECT_THAT(validation(), fails_with(invalid_model, "is tensor 7, and there are 1"));
}

TEST_F(Validate, RefusesAnOutputThatNothingWrites) {
  graph.outputs = {tensor({})};
  EXPECT_THAT(validation(), fails_with(invalid_model, "an output of the graph"));
}

TEST_F(Validate, RefusesAMissingOperand) {
  add("ADD", ops::Binary{}, {input({1}), TensorId::none});
  EXPECT_THAT(validation(), fails_with(invalid_model, "input 1 is missing"));
}

TEST_F(Validate, RefusesAConstantOfAnotherSize) {
  graph.outputs = {integers({2}, {1, 2})};
  graph.tensors[0].info.shape = {3};
  EXPECT_THAT(validation(), fails_with(invalid_model, "int32[3]", "int32[2]"));
}

TEST_F(Validate, RefusesBadQuantizationOfInputsAndResults) {
  const TensorId x = input({1}, DType::int8);
  add("RELU", ops::Unary{}, {x}, {DType::int8, {}, Quantization::per_tensor(-1, 0)});
  graph.tensor(x).info.quantization = Quantization::per_tensor(1, 200);
  EXPECT_THAT(validation(), fails_with(invalid_model, "tensor 0", "zero point 200"));
  graph.tensor(x).info.quantization = Quantization::per_tensor(1, 0);
  EXPECT_THAT(validation(), fails_with(invalid_model, "operator 0", "scale -1"));
}

TEST_F(Validate, RefusesAResultOverTheSizeLimit) {
  add("PAD", ops::Pad{}, {input({1, 1}), integers({2, 2}, {0, 40000, 0, 40000})});
  EXPECT_THAT(validation(), fails_with(invalid_model, "operator 0 (PAD)", "limit of 4 GiB"));
}

TEST_F(Validate, RefusesASignatureThatDoesNotFitItsGraph) {
  const TensorId x = input({1});
  const TensorId y = relu(x);
  module.signatures = {{"go", 0, {{"x", x}}, {{"y", y}}}};
  EXPECT_TRUE(validate(module).empty());
  module.signatures[0].inputs[0].tensor = y;
  EXPECT_THAT(validation(), fails_with(invalid_model, "signature \"go\""));
  module.signatures[0].graph = 1;
  EXPECT_THAT(validation(), fails_with(invalid_model, "subgraph 1"));
}

TEST_F(Validate, CollectsUnsupportedOperatorsAndBlamesNoneOfTheirReaders) {
  // The declared shape of an unknown operator's result is only a guess, and here a wrong one.
  const TensorId x = input({2, 3});
  const TensorId guess = add("MYSTERY", ops::Unsupported{"unknown"}, {x}, {DType::float32, {7}});
  add("ADD", ops::Binary{}, {guess, x});
  const TensorId dimensions =
      add("RIDDLE", ops::Unsupported{"unknown"}, {integers({1}, {6})}, {DType::int32, {1}});
  add("RESHAPE", ops::Reshape{}, {x, dimensions});
  const TensorId dynamic = add("RESHAPE", ops::Reshape{}, {x, input({1}, DType::int32)});
  add("PUZZLE", ops::Unsupported{"unknown"}, {dynamic});
  EXPECT_THAT(unsupported_operators(), ::testing::ElementsAre(0, 2, 5));
}

TEST_F(Validate, StillRefusesAFaultBesideAnUnsupportedOperator) {
  const TensorId x = input({2, 3});
  add("MYSTERY", ops::Unsupported{"unknown"}, {x});
  add("ADD", ops::Binary{}, {x, input({4})});
  EXPECT_THAT(validation(), blames_operator(1));
}

TEST(RefuseUnsupported, GroupsOperatorsByTypeAndReason) {
  const std::vector<UnsupportedOperator> operators = {
      {0, 1, "SIN", "no"}, {0, 4, "COS", "never"}, {2, 0, "SIN", "no"}};
  EXPECT_THAT([&] { refuse_unsupported(operators); },
              fails_with(ErrorCode::unsupported, "3 operators",
                         "SIN (operators 1, 0 of subgraph 2): no", "COS (operator 4): never"));
  EXPECT_NO_THROW(refuse_unsupported({}));
}

}  // namespace
}  // namespace ferrule::testing
