#include "conformance/tolerance.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "graph/node_operands.h"
#include "ops/core/error_bound.h"
#include "ops/elementwise/binary.h"
#include "ops/linear/matmul.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::conformance {
namespace {

bool has_weights(const Op& op) {
  return op.is<ops::Conv, ops::DepthwiseConv, ops::TransposeConv, ops::FullyConnected,
               ops::BatchMatMul>();
}

bool only_adds_and_multiplies(const Op& op) {
  if (const auto* binary = op.as<ops::Binary>()) return binary->kind != ops::BinaryKind::div;
  if (const auto* reduce = op.as<ops::Reduce>()) return reduce->kind == ops::ReduceKind::sum;
  return has_weights(op);
}

Tensor magnitudes(Tensor tensor) {
  for (float& value : tensor.mutable_values<float>()) value = std::abs(value);
  return tensor;
}

double element(const Tensor& tensor, size_t at) {
  return visit_dtype(tensor.dtype(),
                     [&]<typename T>(T) { return static_cast<double>(tensor.values<T>()[at]); });
}

bool agree(float actual, float expected, float allowed) {
  if (std::isfinite(expected) && std::isfinite(actual)) {
    return std::abs(double{actual} - expected) <= allowed;
  }
  return actual == expected || (std::isnan(actual) && std::isnan(expected));
}

/// The most products in one sum of a layer that passes fold constants into; 0 for any other node.
int64_t most_terms(const Graph& graph, const Node& node) {
  if (!has_weights(node.op) || node.op.is<ops::BatchMatMul>()) return 0;
  const Shape& filter = graph.info(node.inputs[1]).shape;
  if (node.op.is<ops::DepthwiseConv>()) return filter[1] * filter[2];
  const auto* transposed = node.op.as<ops::TransposeConv>();
  if (transposed == nullptr) return filter.product(1, filter.rank());
  const Size2d stride = transposed->window.stride;
  return divide_up(filter[1], int64_t{stride.height}) *
         divide_up(filter[2], int64_t{stride.width}) * filter[3];
}

bool is_shift(const Op& op) {
  const auto* binary = op.as<ops::Binary>();
  return binary != nullptr &&
         (binary->kind == ops::BinaryKind::add || binary->kind == ops::BinaryKind::sub);
}

std::map<TensorId, int64_t> folded_shifts(const Draft& draft, const Graph& rewritten) {
  std::map<TensorId, int64_t> shifts;
  for (const Node& layer : rewritten.nodes) {
    const int64_t terms = most_terms(rewritten, layer);
    if (terms == 0) continue;
    std::vector<int> operators = layer.fused_ops;
    operators.push_back(layer.source_op);
    for (const int op : operators) {
      const Node& node = draft.graph().nodes[static_cast<size_t>(op)];
      if (is_shift(node.op)) shifts[node.outputs[0]] = terms;
    }
  }
  return shifts;
}

}  // namespace

PlanErrors plan_errors(const Draft& draft, const Plan& plan) {
  PlanErrors errors{.folded_shifts = folded_shifts(draft, *plan.graph)};
  for (const Step& step : plan.steps) {
    if (step.tile_error == 0) continue;
    // A pass may have given the convolution's work to another node.
    for (const int op : source_operators(*plan.graph, step)) {
      const Node& node = draft.graph().nodes[static_cast<size_t>(op)];
      if (node.op.is<ops::Conv>()) errors.tiles[node.outputs[0]] = step.tile_error;
    }
  }
  return errors;
}

Tolerance::Tolerance(const Draft& draft, const PlanErrors& plan, Precision precision)
    : draft_(draft), errors_(draft.graph().tensors.size()) {
  for (const Node& node : draft.graph().nodes) {
    const DType dtype = draft.info(node.outputs[0]).dtype;
    if (dtype != DType::float32 && dtype != DType::complex64) continue;
    const bool halves = precision == Precision::fp16;
    if (halves && has_weights(node.op) && draft.graph().tensor(node.inputs[1]).constant) {
      add_half_rounding(node.inputs[1]);
    }
    bound_node(node);
    if (const auto shift = plan.folded_shifts.find(node.outputs[0]);
        shift != plan.folded_shifts.end()) {
      add_bias_error(node, shift->second);
    }
    if (const auto tile = plan.tiles.find(node.outputs[0]); tile != plan.tiles.end()) {
      add_tile_error(node, tile->second);
    } else if (is_exact_on_whole_numbers(node)) {
      errors_[index_of(node.outputs[0])].clear();
    }
    for (const TensorId id : node.outputs) {
      if (halves) add_half_rounding(id);
      std::vector<float>& errors = errors_[index_of(id)];
      if (std::ranges::all_of(errors, [](float error) { return error == 0; })) errors.clear();
    }
  }
}

void Tolerance::bound_node(const Node& node) {
  std::vector<const std::byte*> input_data;
  std::vector<const float*> input_errors;
  for (const TensorId id : node.inputs) {
    const bool given = id != TensorId::none;
    input_data.push_back(given ? draft_.value(id).bytes().data() : nullptr);
    input_errors.push_back(given && !errors_[index_of(id)].empty() ? errors_[index_of(id)].data()
                                                                   : nullptr);
  }
  std::vector<std::byte*> output_data;
  std::vector<float*> output_errors;
  for (const TensorId id : node.outputs) {
    // bound() only reads the results.
    output_data.push_back(const_cast<std::byte*>(draft_.value(id).bytes().data()));
    errors_[index_of(id)].resize(draft_.value(id).element_count());
    output_errors.push_back(errors_[index_of(id)].data());
  }
  const NodeOperands operands(draft_.graph(), node);
  bound(node.op, {{operands.view(), input_data, output_data},
                  Confidence::worst_case,
                  input_errors,
                  output_errors});
}

void Tolerance::add_tile_error(const Node& node, float tile_error) {
  Node plain = node;
  plain.op = ops::Conv{node.op.get<ops::Conv>().window};
  plain.inputs.resize(2);
  const Tensor image = magnitudes(draft_.value(node.inputs[0]));
  const Tensor filter = magnitudes(draft_.value(node.inputs[1]));
  const Tensor sums = evaluate_node(draft_.graph(), plain, std::vector{&image, &filter})[0];

  const std::span<const float> values = sums.values<float>();
  std::vector<float> largest(static_cast<size_t>(sums.shape().back()));
  for (size_t at = 0; at < values.size(); ++at) {
    largest[at % largest.size()] = std::max(largest[at % largest.size()], values[at]);
  }
  std::vector<float>& errors = errors_[index_of(node.outputs[0])];
  for (size_t at = 0; at < errors.size(); ++at) {
    errors[at] += static_cast<float>(tile_error * kUnitRoundoff * largest[at % largest.size()]);
  }
}

void Tolerance::add_bias_error(const Node& node, int64_t terms) {
  // The node's result for a layer that gives 0 is the constant, broadcast.
  std::vector<Tensor> operands;
  operands.reserve(node.inputs.size());
  for (const TensorId id : node.inputs) {
    operands.push_back(draft_.graph().tensor(id).constant ? draft_.value(id)
                                                          : Tensor(draft_.info(id)));
  }
  Node plain = node;
  plain.op = ops::Binary{ops::BinaryKind::add};
  const Tensor shifts = evaluate_node(
      draft_.graph(), plain, std::vector<const Tensor*>{&operands.front(), &operands.back()})[0];
  const std::span<const float> values = shifts.values<float>();
  std::vector<float>& errors = errors_[index_of(node.outputs[0])];
  for (size_t at = 0; at < errors.size(); ++at) {
    errors[at] +=
        static_cast<float>(static_cast<double>(terms) * kUnitRoundoff * std::abs(values[at]));
  }
}

/// Half a unit in the last of 11 bits. Small whole numbers stay exact.
void Tolerance::add_half_rounding(TensorId id) {
  if (draft_.value(id).dtype() != DType::float32) return;
  const std::span<const float> values = draft_.value(id).values<float>();
  std::vector<float>& errors = errors_[index_of(id)];
  errors.resize(values.size());
  for (size_t at = 0; at < values.size(); ++at) {
    const double largest = double{std::abs(values[at])} + errors[at];
    const bool is_exact = errors[at] == 0 && largest == std::trunc(largest) && largest <= 2048;
    if (is_exact || !std::isfinite(values[at])) continue;
    may_overflow_ |= largest >= 65520;
    errors[at] = ops::stored_bound(errors[at] + std::max(0x1p-11 * largest, 0x1p-25));
  }
  if (std::ranges::all_of(errors, [](float error) { return error == 0; })) errors.clear();
}

/// A bound below 1 shows that no partial sum reaches 2^24, below which whole numbers are not
/// rounded.
bool Tolerance::is_exact_on_whole_numbers(const Node& node) const {
  const auto is_whole = [this](TensorId id) {
    if (id == TensorId::none || draft_.value(id).dtype() != DType::float32) return true;
    return errors_[index_of(id)].empty() &&
           std::ranges::all_of(draft_.value(id).values<float>(),
                               [](float value) { return value == std::trunc(value); });
  };
  if (node.op.is<ops::Convert>()) return !draft_.info(node.inputs[0]).is_quantized();
  return only_adds_and_multiplies(node.op) && std::ranges::all_of(node.inputs, is_whole) &&
         std::ranges::all_of(errors_[index_of(node.outputs[0])], [](float e) { return e < 1; });
}

std::string Tolerance::check(TensorId id, const Tensor& actual) const {
  const Tensor& expected = draft_.value(id);
  if (actual.info() != expected.info()) return "the result is " + to_string(actual.info());
  const size_t count = expected.element_count();
  const size_t size = dtype_size(expected.dtype());
  const std::byte* got = actual.bytes().data();
  const std::byte* wanted = expected.bytes().data();
  if (count == 0 || std::memcmp(got, wanted, count * size) == 0) return {};

  const float* allowed = errors_[index_of(id)].empty() ? nullptr : errors_[index_of(id)].data();
  const bool has_floats =
      expected.dtype() == DType::float32 || expected.dtype() == DType::complex64;
  const size_t parts = size / sizeof(float);
  std::vector<size_t> wrong;
  for (size_t at = 0; at < count; ++at) {
    const auto* got_parts = reinterpret_cast<const float*>(got + at * size);
    const auto part_agrees = [&](float a, float b) {
      return agree(a, b, allowed == nullptr ? 0 : allowed[at]);
    };
    const bool right =
        has_floats ? std::equal(got_parts, got_parts + parts,
                                reinterpret_cast<const float*>(wanted + at * size), part_agrees)
                   : std::memcmp(got + at * size, wanted + at * size, size) == 0;
    if (!right) wrong.push_back(at);
  }
  if (wrong.empty()) return {};
  const auto place = [&](size_t at) {
    return to_string(expected.shape().unflatten(static_cast<int64_t>(at)));
  };
  return fmt::format("{} of {} values of tensor {} are wrong, up to {}; {} is {}, not {} within {}",
                     wrong.size(), count, index_of(id), place(wrong.back()), place(wrong[0]),
                     element(actual, wrong[0]), element(expected, wrong[0]),
                     allowed == nullptr ? 0 : allowed[wrong[0]]);
}

}  // namespace ferrule::conformance
