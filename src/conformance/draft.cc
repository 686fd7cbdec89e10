#include "conformance/draft.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "graph/node_operands.h"
#include "ops/quantization/convert.h"

namespace ferrule::conformance {
namespace {

int lowest_stored(DType dtype) { return dtype == DType::int8 ? -128 : 0; }

}  // namespace

DType Draft::dtype() const {
  if (numbers_ == Numbers::int8) return DType::int8;
  return numbers_ == Numbers::uint8 ? DType::uint8 : DType::float32;
}

int Draft::integer(int low, int high) {
  return low + static_cast<int>(engine_() % static_cast<uint64_t>(high - low + 1));
}

double Draft::real(double low, double high) {
  return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
}

int Draft::channels() {
  if (one_in(10)) return integer(129, 200);
  if (one_in(5)) return integer(1, 4);
  return one_in(4) ? 8 * integer(1, 8) : integer(1, 70);
}

Shape Draft::image_shape(int channel_count) {
  const int side = channel_count > 128 ? 9 : 20;
  return {one_in(4) ? integer(2, 3) : 1, integer(1, side), integer(1, side), channel_count};
}

Shape Draft::any_shape(int min_rank, int max_rank) {
  const int rank = integer(min_rank, max_rank);
  Index dimensions;
  for (int axis = 0; axis < rank; ++axis) {
    dimensions.push_back(axis == rank - 1 ? channels() : integer(1, rank > 4 ? 3 : 7));
  }
  return Shape(dimensions);
}

Quantization Draft::any_quantization(DType dtype) {
  if (dtype != DType::int8 && dtype != DType::uint8) return {};
  const int zero_point = one_in(2) ? pick({0, 0, 128, 255}) : integer(0, 255);
  return Quantization::per_tensor(static_cast<float>(real(0.01, 0.06)),
                                  lowest_stored(dtype) + zero_point);
}

Tensor Draft::values(const TensorInfo& info) {
  Tensor tensor(info);
  // Now and then only the extremes, whose products overflow narrow accumulators.
  const bool extremes = one_in(8);
  visit_dtype(info.dtype, [&]<typename T>(T) {
    for (T& element : tensor.mutable_values<T>()) {
      if constexpr (std::is_same_v<T, bool>) {
        element = one_in(2);
      } else if constexpr (!std::is_integral_v<T>) {
        element = static_cast<T>(numbers_ == Numbers::whole ? integer(-4, 4) : real(-4, 4));
      } else if (sizeof(T) > 1) {
        element = static_cast<T>(integer(std::is_signed_v<T> ? -1000 : 0, 1000));
      } else {
        const int step = extremes ? 255 * static_cast<int>(!one_in(4)) : integer(0, 255);
        element = static_cast<T>(int64_t{step} + lowest_stored(info.dtype));
      }
    }
  });
  return tensor;
}

TensorId Draft::input(Tensor value) {
  const TensorId id = writer_.add_input("", value.info());
  values_.push_back(std::move(value));
  return id;
}

TensorId Draft::input(const Shape& shape) {
  Tensor tensor = values(shape);
  if (numbers_ == Numbers::non_finite && tensor.element_count() > 0) {
    using Limits = std::numeric_limits<float>;
    for (const float special : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      tensor.mutable_values<float>()[engine_() % tensor.element_count()] = special;
    }
  }
  return input(std::move(tensor));
}

TensorId Draft::constant(Tensor value) {
  values_.push_back(value);
  return writer_.add_constant(std::make_shared<Tensor>(std::move(value)));
}

TensorId Draft::input_or_constant(Tensor value) {
  return one_in(2) ? input(std::move(value)) : constant(std::move(value));
}

TensorId Draft::integers(const Index& values, DType dtype) {
  const Shape shape{values.rank()};
  const auto at = [&](const Index& index) { return values[static_cast<int>(index[0])]; };
  return constant(dtype == DType::int64 ? Tensor::generate<int64_t>(shape, at)
                                        : Tensor::generate<int32_t>(shape, at));
}

TensorId Draft::weights(const Shape& shape, int axis) {
  const int64_t terms = shape.element_count() / shape[axis];
  const double size = 1 / std::sqrt(static_cast<double>(terms));
  Quantization quantization;
  if (quantized()) {
    const bool per_channel = dtype() == DType::int8 && !one_in(4);
    for (int64_t i = 0; i < (per_channel ? shape[axis] : 1); ++i) {
      quantization.scales.push_back(static_cast<float>(size * real(0.004, 0.016)));
      quantization.zero_points.push_back(dtype() == DType::int8 ? 0 : integer(90, 170));
    }
    quantization.axis = axis;
  }
  Tensor tensor = values({dtype(), shape, quantization});
  if (!quantized() && numbers_ != Numbers::whole) {
    for (float& weight : tensor.mutable_values<float>()) weight *= static_cast<float>(size / 2);
  }
  return constant(std::move(tensor));
}

TensorId Draft::bias(TensorId input, TensorId weights, int64_t count) {
  if (one_in(6)) return TensorId::none;
  if (!quantized()) return constant(values({count}));
  Quantization quantization = info(weights).quantization;
  for (float& scale : quantization.scales) scale *= info(input).quantization.scale();
  std::ranges::fill(quantization.zero_points, 0);
  quantization.axis = 0;
  const auto draw = [this](const Index&) { return integer(-8000, 8000); };
  return constant(Tensor::generate<int32_t>({count}, draw, quantization));
}

std::vector<TensorId> Draft::add(const std::string& label, const Op& op,
                                 std::vector<TensorId> inputs,
                                 const std::vector<TensorInfo>& outputs) {
  std::vector<const Tensor*> operands;
  operands.reserve(inputs.size());
  for (const TensorId id : inputs) operands.push_back(id == TensorId::none ? nullptr : &value(id));
  std::vector<TensorId> ids = writer_.add_operator(label, op, std::move(inputs), outputs);
  for (Tensor& result : evaluate_node(graph(), graph().nodes.back(), operands)) {
    values_.push_back(std::move(result));
  }
  return ids;
}

TensorId Draft::add_alike(const std::string& label, const Op& op,
                          const std::vector<TensorId>& inputs) {
  return add(label, op, inputs, {info(inputs[0])})[0];
}

Tensor Draft::real_result(const Op& op, const std::vector<TensorId>& inputs) const {
  Draft twin(Numbers::real, 0);
  std::vector<TensorId> operands;
  for (const TensorId id : inputs) {
    operands.push_back(id == TensorId::none ? id : twin.constant(value(id)));
    if (id == TensorId::none || !info(id).is_quantized()) continue;
    const ops::Convert dequantize{ops::ConvertKind::dequantize};
    operands.back() = twin.add("", dequantize, {operands.back()}, {{}})[0];
  }
  return twin.value(twin.add("", op, operands, {{}})[0]);
}

TensorId Draft::add_calibrated(const std::string& label, const Op& op,
                               const std::vector<TensorId>& inputs) {
  TensorInfo result = info(inputs[0]);
  if (result.is_quantized()) {
    float low = 0;
    float high = 0.1F;
    const Tensor reals = real_result(op, inputs);
    for (const float element : reals.values<float>()) {
      if (element < low) low = element;
      if (element > high) high = element;
    }
    const auto zero_point = static_cast<int>(std::lround(255 * -low / (high - low)));
    const auto scale = static_cast<float>((high - low) / 255 * real(0.7, 1.3));
    result.quantization = Quantization::per_tensor(scale, lowest_stored(result.dtype) + zero_point);
  }
  return add(label, op, inputs, {result})[0];
}

std::shared_ptr<const Module> Draft::finish() {
  std::set<TensorId> read;
  for (const Node& node : graph().nodes) read.insert(node.inputs.begin(), node.inputs.end());
  for (const Node& node : graph().nodes) {
    for (const TensorId id : node.outputs) {
      if (!read.contains(id)) writer_.add_output(id);
    }
  }
  return writer_.finish();
}

}  // namespace ferrule::conformance
