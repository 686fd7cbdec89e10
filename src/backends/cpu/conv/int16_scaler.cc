#include "backends/cpu/conv/int16_scaler.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/conv/layer.h"
#include "backends/cpu/core/scaling.h"
#include "graph/node_operands.h"
#include "kernels/core/dispatch.h"
#include "ops/linear/matmul.h"
#include "ops/linear/weighted_sum.h"
#include "ops/spatial/conv.h"
#include "tensor/convert.h"

namespace ferrule::cpu {
namespace {

/// A double holds a sum with such a bias exactly, even times a 15-bit multiplier.
constexpr double kLargestInt16Bias = 0x1p36;

template <typename Visitor>
auto visit_layer(const Node& node, const Visitor& visit) {
  if (const auto* conv = node.op.as<ops::Conv>()) return visit(*conv);
  if (const auto* depthwise = node.op.as<ops::DepthwiseConv>()) return visit(*depthwise);
  return visit(node.op.get<ops::FullyConnected>());
}

std::vector<double> biases_of(const Graph& graph, const Node& node) {
  const Tensor* bias = bias_of(graph, node);
  if (bias != nullptr) return stored_values(*bias);
  return std::vector<double>(static_cast<size_t>(graph.info(node.outputs[0]).shape.back()));
}

/// Whether no input can take a sum past 32 bits.
bool has_narrow_sums(const Tensor& weights, size_t channels, bool is_depthwise) {
  const std::span<const int8_t> values = weights.values<int8_t>();
  const size_t run = is_depthwise ? 1 : values.size() / channels;
  std::vector<int64_t> totals(channels);
  for (size_t first = 0; first < values.size(); first += run) {
    int64_t& total = totals[first / run % channels];
    for (const int8_t weight : values.subspan(first, run)) total += std::abs(weight);
  }
  return std::ranges::max(totals) < 1 << 16;
}

}  // namespace

Int16Scaler::Int16Scaler(kernels::Isa isa, const Graph& graph, const Node& node)
    : output_(graph.info(node.outputs[0]),
              visit_layer(node, [](const auto& op) { return op.activation; })),
      biases_(biases_of(graph, node)) {
  const NodeOperands operands(graph, node);
  const auto& functions = kernels::get<kernels::Int16Kernels>(isa);
  visit_layer(node, [&](const auto& op) {
    const bool in_float64 = op.rounding == ops::Rounding::float64;
    if (op.wide_sums) function_ = in_float64 ? functions.scale_ties_away : functions.scale_ties_up;
    for (int64_t channel = 0; channel < std::ssize(biases_); ++channel) {
      const double scale = op.accumulator_scale(operands.view(), channel);
      if (op.wide_sums) {
        multipliers_.push_back(in_float64 ? scale : ops::WideMultiplier(scale).value());
      } else {
        rescalers_.emplace_back(scale, op.rounding);
      }
    }
  });
}

void Int16Scaler::store(const int32_t* sums, size_t sums_stride, IndexRange pixels,
                        IndexRange channels, std::byte* output) const noexcept {
  const size_t stride = biases_.size();
  auto* to = reinterpret_cast<int16_t*>(output) + pixels.begin * stride + channels.begin;
  if (function_ != nullptr) {
    return function_({sums, sums_stride, to, stride, pixels.size(), channels.size(),
                      &biases_[channels.begin], &multipliers_[channels.begin],
                      static_cast<double>(output_.range.min),
                      static_cast<double>(output_.range.max)});
  }
  for (size_t row = 0; row < pixels.size(); ++row, sums += sums_stride, to += stride) {
    for (size_t i = 0; i < channels.size(); ++i) {
      const auto sum = sums[i] + static_cast<int64_t>(biases_[channels.begin + i]);
      to[i] =
          output_.store<int16_t>(rescalers_[channels.begin + i].apply(static_cast<int32_t>(sum)));
    }
  }
}

std::optional<std::string> refuse_int16_layer(const Graph& graph, const Node& node) {
  if (auto reason = refuse_computed_weights(graph, node)) return reason;
  const ConstantValue& weights = graph.tensor(node.inputs[1]).constant;
  const TensorInfo& output = graph.info(node.outputs[0]);
  if (weights.info().dtype != DType::int8 || output.dtype != DType::int16 ||
      output.quantization.zero_point() != 0) {
    return "its int16 kernel takes int8 weights and gives int16";
  }
  const std::vector<double> biases = biases_of(graph, node);
  const auto is_huge = [](double bias) { return std::abs(bias) > kLargestInt16Bias; };
  if (std::ranges::any_of(biases, is_huge) ||
      !has_narrow_sums(*weights.load(), biases.size(), node.op.is<ops::DepthwiseConv>())) {
    return "its sums of int16 values could overflow 32 bits";
  }
  return {};
}

}  // namespace ferrule::cpu
