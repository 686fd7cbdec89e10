#include "ferrule/graph_builder.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/fail.h"
#include "graph/graph_writer.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/matmul.h"
#include "ops/movement/concat.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/window.h"

namespace ferrule {
namespace {

/// A unique number for each builder, so that a value from another builder is detected even after
/// that builder is destroyed.
uint64_t next_serial() noexcept {
  static std::atomic<uint64_t> serial = 0;
  return ++serial;
}

Tensor int32_tensor(const Shape& shape, std::span<const int64_t> values) {
  Tensor tensor(DType::int32, shape);
  std::ranges::transform(values, tensor.mutable_values<int32_t>().begin(), [](int64_t value) {
    if (!std::in_range<int32_t>(value)) {
      fail(ErrorCode::invalid_argument, "{} is too large for an axis or a dimension", value);
    }
    return static_cast<int32_t>(value);
  });
  return tensor;
}

Tensor int32_list(const Index& values) { return int32_tensor({values.rank()}, values); }

ops::Window window(const ConvOptions& options) {
  return {options.stride, options.dilation, options.padding};
}

ops::Pool pool(ops::PoolKind kind, Size2d size, const PoolOptions& options) {
  return {kind, size, {.stride = options.stride, .padding = options.padding}, options.activation};
}

/// Constants are copied because a caller's tensor may borrow bytes that later change, or that lack
/// the slack which kernels read past the end.
std::shared_ptr<const Tensor> own_copy(const Tensor& tensor) {
  return std::make_shared<const Tensor>(Tensor::from_bytes(tensor.info(), tensor.bytes()));
}

}  // namespace

struct GraphBuilder::State {
  GraphWriter writer;
  uint64_t serial = next_serial();
};

/// An operator to add. Its type is named as in a .tflite file.
struct GraphBuilder::Call {
  const char* type;
  Op op;
  std::vector<std::optional<Operand>> operands;
  /// The result's quantization and type. Those left out are taken from the first operand.
  Quantization quantization;
  std::optional<DType> dtype;
  /// Set for a function whose results lie in [lowest, 1], which fixes the result's quantization.
  std::optional<int> lowest;
};

GraphBuilder::GraphBuilder() : state_(std::make_unique<State>()) {}
GraphBuilder::GraphBuilder(GraphBuilder&& other) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&& other) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

int32_t GraphBuilder::id_of(const Value& value) const {
  if (value.graph_ != state_->serial) {
    fail(ErrorCode::invalid_argument, "the {} value belongs to another GraphBuilder",
         to_string(value.info()));
  }
  return value.id_;
}

GraphBuilder::Value GraphBuilder::add_operator(const Call& call) {
  GraphWriter& writer = state_->writer;
  const size_t tensor_count = writer.graph().tensors.size();
  try {
    std::vector<TensorId> inputs;
    for (const std::optional<Operand>& operand : call.operands) {
      if (!operand) continue;  // Only a last operand is ever left out.
      inputs.push_back(operand->value_ ? TensorId{id_of(*operand->value_)}
                                       : writer.add_constant(own_copy(*operand->constant_)));
    }
    TensorInfo result = writer.graph().info(inputs.front());
    if (call.dtype || !call.quantization.empty()) result.quantization = call.quantization;
    result.dtype = call.dtype.value_or(result.dtype);
    if (call.lowest && result.is_quantized()) {
      const int lowest_stored = result.dtype == DType::int8 ? -128 : 0;
      result.quantization = Quantization::per_tensor(static_cast<float>(1 - *call.lowest) / 256,
                                                     lowest_stored - *call.lowest * 128);
    }
    const TensorId id = writer.add_operator(call.type, call.op, std::move(inputs), {result})[0];
    return {state_->serial, static_cast<int32_t>(id), writer.graph().info(id)};
  } catch (const Error&) {
    writer.drop_tensors(tensor_count);
    throw;
  }
}

GraphBuilder::Value GraphBuilder::input(const std::string& name, DType dtype, const Shape& shape,
                                        const Quantization& quantization) {
  const Graph& graph = state_->writer.graph();
  for (const TensorId id : graph.inputs) {
    if (graph.tensor(id).name == name) {
      fail(ErrorCode::invalid_argument, "there is already an input called {}", quote(name));
    }
  }
  const TensorId id = state_->writer.add_input(name, {dtype, shape, quantization});
  return {state_->serial, static_cast<int32_t>(id), graph.info(id)};
}

void GraphBuilder::output(const Value& value, const std::string& name) {
  state_->writer.add_output(TensorId{id_of(value)}, name);
}

Model GraphBuilder::build() const {
  if (state_->writer.graph().outputs.empty()) {
    fail(ErrorCode::invalid_argument, "the graph has no outputs; call output() before build()");
  }
  return Model(state_->writer.finish());
}

GraphBuilder::Value GraphBuilder::conv2d(const Operand& image, const Operand& weights,
                                         const Bias& bias, const ConvOptions& options) {
  const ops::Conv op{window(options), options.activation};
  return add_operator({"CONV_2D", op, {image, weights, bias}, options.quantization});
}

GraphBuilder::Value GraphBuilder::depthwise_conv2d(const Operand& image, const Operand& weights,
                                                   const Bias& bias, const ConvOptions& options) {
  const ops::DepthwiseConv op{window(options), options.activation};
  return add_operator({"DEPTHWISE_CONV_2D", op, {image, weights, bias}, options.quantization});
}

GraphBuilder::Value GraphBuilder::fully_connected(const Operand& rows, const Operand& weights,
                                                  const Bias& bias, const ResultOptions& options) {
  const ops::FullyConnected op{.activation = options.activation};
  return add_operator({"FULLY_CONNECTED", op, {rows, weights, bias}, options.quantization});
}

GraphBuilder::Value GraphBuilder::matmul(const Operand& left, const Operand& right,
                                         const Quantization& quantization) {
  return add_operator({"BATCH_MATMUL", ops::BatchMatMul{}, {left, right}, quantization});
}

GraphBuilder::Value GraphBuilder::average_pool2d(const Operand& image, Size2d size,
                                                 const PoolOptions& options) {
  return add_operator({"AVERAGE_POOL_2D", pool(ops::PoolKind::average, size, options), {image}});
}

GraphBuilder::Value GraphBuilder::max_pool2d(const Operand& image, Size2d size,
                                             const PoolOptions& options) {
  return add_operator({"MAX_POOL_2D", pool(ops::PoolKind::max, size, options), {image}});
}

GraphBuilder::Value GraphBuilder::resize_bilinear(const Operand& image, Size2d size,
                                                  Sampling sampling) {
  const ops::ResizeImage op{ops::ResizeKind::bilinear, sampling};
  return add_operator({"RESIZE_BILINEAR", op, {image, int32_list({size.height, size.width})}});
}

GraphBuilder::Value GraphBuilder::resize_nearest(const Operand& image, Size2d size,
                                                 Sampling sampling) {
  const ops::ResizeImage op{ops::ResizeKind::nearest, sampling};
  return add_operator(
      {"RESIZE_NEAREST_NEIGHBOR", op, {image, int32_list({size.height, size.width})}});
}

GraphBuilder::Value GraphBuilder::add(const Operand& a, const Operand& b,
                                      const ResultOptions& options) {
  const ops::Binary op{ops::BinaryKind::add, options.activation};
  return add_operator({"ADD", op, {a, b}, options.quantization});
}

GraphBuilder::Value GraphBuilder::sub(const Operand& a, const Operand& b,
                                      const ResultOptions& options) {
  const ops::Binary op{ops::BinaryKind::sub, options.activation};
  return add_operator({"SUB", op, {a, b}, options.quantization});
}

GraphBuilder::Value GraphBuilder::mul(const Operand& a, const Operand& b,
                                      const ResultOptions& options) {
  const ops::Binary op{ops::BinaryKind::mul, options.activation};
  return add_operator({"MUL", op, {a, b}, options.quantization});
}

GraphBuilder::Value GraphBuilder::prelu(const Operand& x, const Operand& slope,
                                        const Quantization& quantization) {
  return add_operator({"PRELU", ops::Binary{ops::BinaryKind::prelu}, {x, slope}, quantization});
}

GraphBuilder::Value GraphBuilder::relu(const Operand& x, const Quantization& quantization) {
  return add_operator({"RELU", ops::Unary{ops::UnaryKind::relu}, {x}, quantization});
}

GraphBuilder::Value GraphBuilder::relu6(const Operand& x, const Quantization& quantization) {
  return add_operator({"RELU6", ops::Unary{ops::UnaryKind::relu6}, {x}, quantization});
}

GraphBuilder::Value GraphBuilder::hard_swish(const Operand& x, const Quantization& quantization) {
  return add_operator({"HARD_SWISH", ops::Unary{ops::UnaryKind::hard_swish}, {x}, quantization});
}

GraphBuilder::Value GraphBuilder::logistic(const Operand& x) {
  return add_operator({.type = "LOGISTIC",
                       .op = ops::Unary{ops::UnaryKind::logistic},
                       .operands = {x},
                       .lowest = 0});
}

GraphBuilder::Value GraphBuilder::tanh(const Operand& x) {
  return add_operator(
      {.type = "TANH", .op = ops::Unary{ops::UnaryKind::tanh}, .operands = {x}, .lowest = -1});
}

GraphBuilder::Value GraphBuilder::softmax(const Operand& x) {
  return add_operator({.type = "SOFTMAX", .op = ops::Softmax{}, .operands = {x}, .lowest = 0});
}

GraphBuilder::Value GraphBuilder::mean(const Operand& x, const Index& axes,
                                       const ReduceOptions& options) {
  const ops::Reduce op{ops::ReduceKind::mean, options.keep_dims};
  return add_operator({"MEAN", op, {x, int32_list(axes)}, options.quantization});
}

GraphBuilder::Value GraphBuilder::sum(const Operand& x, const Index& axes,
                                      const ReduceOptions& options) {
  const ops::Reduce op{ops::ReduceKind::sum, options.keep_dims};
  return add_operator({"SUM", op, {x, int32_list(axes)}, options.quantization});
}

GraphBuilder::Value GraphBuilder::quantize(const Operand& x, DType dtype,
                                           const Quantization& quantization) {
  return add_operator(
      {"QUANTIZE", ops::Convert{ops::ConvertKind::quantize}, {x}, quantization, dtype});
}

GraphBuilder::Value GraphBuilder::dequantize(const Operand& x) {
  return add_operator(
      {"DEQUANTIZE", ops::Convert{ops::ConvertKind::dequantize}, {x}, {}, DType::float32});
}

GraphBuilder::Value GraphBuilder::reshape(const Operand& x, const Index& dimensions) {
  return add_operator({"RESHAPE", ops::Reshape{}, {x, int32_list(dimensions)}});
}

GraphBuilder::Value GraphBuilder::transpose(const Operand& x, const Index& permutation) {
  return add_operator({"TRANSPOSE", ops::Transpose{}, {x, int32_list(permutation)}});
}

GraphBuilder::Value GraphBuilder::slice(const Operand& x, const Index& begin, const Index& size) {
  return add_operator({"SLICE", ops::Slice{}, {x, int32_list(begin), int32_list(size)}});
}

GraphBuilder::Value GraphBuilder::pad(const Operand& x, const Index& before, const Index& after) {
  if (before.rank() != after.rank()) {
    fail(ErrorCode::invalid_argument, "cannot pad by {} before and {} after: the lengths differ",
         to_string(before), to_string(after));
  }
  std::vector<int64_t> amounts;
  for (int axis = 0; axis < before.rank(); ++axis) {
    amounts.insert(amounts.end(), {before[axis], after[axis]});
  }
  return add_operator({"PAD", ops::Pad{}, {x, int32_tensor({before.rank(), 2}, amounts)}});
}

GraphBuilder::Value GraphBuilder::concat(const std::vector<Operand>& parts, int axis) {
  if (parts.empty()) fail(ErrorCode::invalid_argument, "there is nothing to concatenate");
  return add_operator({"CONCATENATION", ops::Concat{axis}, {parts.begin(), parts.end()}});
}

}  // namespace ferrule
