#include "diff/core/tensor_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "base/aligned_buffer.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/core/error_bound.h"
#include "ops/spatial/conv.h"
#include "passes/layout.h"

namespace ferrule::verify {
namespace {

/// The error bound of each element, by tensor.
using Errors = std::map<TensorId, std::vector<float>>;

bool is_inexact(DType dtype) { return is_float(dtype) || dtype == DType::complex64; }

void bound_node(const Node& node, const LiveTensors& reference, Confidence confidence,
                Errors& errors) {
  std::vector<const std::byte*> input_data;
  std::vector<const float*> input_errors;
  for (const TensorId id : node.inputs) {
    input_data.push_back(id == TensorId::none ? nullptr : reference[id].bytes().data());
    const auto known = errors.find(id);
    input_errors.push_back(known == errors.end() ? nullptr : known->second.data());
  }
  std::vector<std::byte*> output_data;
  std::vector<float*> output_errors;
  for (const TensorId id : node.outputs) {
    // The context's type allows writing, but bound() only reads the results.
    output_data.push_back(const_cast<std::byte*>(reference[id].bytes().data()));
    errors[id].resize(reference[id].element_count());
    output_errors.push_back(errors[id].data());
  }
  const NodeOperands operands(reference.graph(), node);
  AlignedBuffer scratch(scratch_bytes(node.op, operands.view()));
  bound(node.op, {{operands.view(), input_data, output_data, scratch.data()},
                  confidence,
                  input_errors,
                  output_errors});
  // An infinity, as in an attention mask, is exact. An infinite bound would propagate, and let any
  // result computed from that element pass.
  for (const TensorId id : node.outputs) {
    if (reference[id].dtype() != DType::float32) continue;
    const std::span<const float> values = reference[id].values<float>();
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isinf(values[i])) errors[id][i] = 0;
    }
  }
}

Tensor magnitudes(Tensor tensor) {
  for (float& value : tensor.mutable_values<float>()) value = std::abs(value);
  return tensor;
}

/// Adds what Step::tile_error declares. The sums of |x * w| are a convolution of the magnitudes.
void add_tile_error(Node conv, const LiveTensors& reference, float tile_error,
                    std::vector<float>& errors) {
  conv.op = ops::Conv{conv.op.get<ops::Conv>().window};
  conv.inputs.resize(2);
  const Tensor image = magnitudes(reference[conv.inputs[0]]);
  const Tensor filter = magnitudes(reference[conv.inputs[1]]);
  const std::vector<Tensor> sums =
      evaluate_node(reference.graph(), conv, std::array{&image, &filter});

  std::vector<float> largest(static_cast<size_t>(sums[0].shape().back()));
  const std::span<const float> values = sums[0].values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    float& channel = largest[i % largest.size()];
    channel = std::max(channel, values[i]);
  }
  for (size_t i = 0; i < errors.size(); ++i) {
    errors[i] += static_cast<float>(tile_error * kUnitRoundoff * largest[i % largest.size()]);
  }
}

/// Records the error of rounding the node's constant factors, such as a filter, to float16.
void add_half_factor_errors(const Node& node, const Graph& graph, Errors& errors) {
  if (macs(node.op, NodeOperands(graph, node).view()) == 0) return;
  for (const TensorId id : node.inputs) {
    if (id == TensorId::none) continue;
    const Tensor* factor = graph.tensor(id).constant.get();
    if (factor == nullptr || factor->dtype() != DType::float32 || factor->shape().rank() < 2)
      continue;
    std::vector<float>& bounds = errors[id] = {};
    for (const float value : factor->values<float>()) {
      const float size = std::abs(value);
      // Values that would overflow float16 are kept in float32, and so have no error.
      bounds.push_back(size < kSmallestHalf  ? size
                       : size > kLargestHalf ? 0
                                             : std::abs(size - static_cast<float>(Float16(size))));
    }
  }
}

void add_half_rounding(std::span<const float> results, std::vector<float>& errors) {
  errors.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const double size = std::abs(results[i]);
    const double flushed = size - errors[i] < kSmallestHalf ? size : 0;
    errors[i] = ops::stored_bound(
        std::max(flushed, errors[i] + kHalfRoundoff * std::max(size + errors[i], kSmallestHalf)));
  }
}

/// If a layout pass made tensor `id`, converts `element` to the name and index that it has in the
/// file's own tensor.
void locate_in_original(const Graph& graph, TensorId id, WorstElement& element) {
  for (; graph.tensor(id).original != TensorId::none; id = graph.tensor(id).original) {
    const TensorDef& tensor = graph.tensor(id);
    const TensorDef& original = graph.tensor(tensor.original);
    Index axes;
    for (const int axis : tensor.original_axes) axes.push_back(axis);
    // The tensor's own shape may have other axes of dimension 1.
    const Shape stored(passes::permuted(original.info.shape.extents(), passes::inverse(axes)));
    element.index =
        passes::permuted(stored.unflatten(tensor.info.shape.flatten(element.index)), axes);
    element.tensor = original.name;
  }
}

}  // namespace

void CheckResult::merge(CheckResult other) {
  const double largest = std::max(error, other.error);
  if (std::pair(other.status, other.error) > std::pair(status, error)) *this = std::move(other);
  error = largest;
}

CheckResult check_tensor(const TensorDef& tensor, const Tensor& expected, const Tensor& actual,
                         const Tolerance& tolerance) {
  const Deviation deviation = compare(expected, actual, tolerance);
  CheckResult outcome{.error = deviation.error};
  if (deviation.position >= 0) {
    outcome.worst = {tensor.name, expected.shape().unflatten(deviation.position),
                     deviation.expected, deviation.actual, deviation.bound};
  }
  if (deviation.wrong > 0) {
    outcome.status = DiffStatus::fail;
    if (expected.shape() == actual.shape()) outcome.map = map_errors(expected, actual, tolerance);
  }
  return outcome;
}

std::vector<Tolerance> derive_bounds(const Group& group, const LiveTensors& reference,
                                     Confidence confidence) {
  const Graph& graph = reference.graph();
  Errors errors;
  for (const NodeId id : group.nodes) {
    const Node& node = graph.node(id);
    if (runs_on_host(graph, node) || !is_inexact(graph.info(node.outputs.front()).dtype)) continue;
    if (group.stores_halves) add_half_factor_errors(node, graph, errors);
    bound_node(node, reference, confidence, errors);
    if (group.tile_error > 0 && node.op.is<ops::Conv>()) {
      add_tile_error(node, reference, group.tile_error, errors[node.outputs.front()]);
    }
  }
  std::vector<Tolerance> bounds;
  for (const TensorId id : group.outputs) {
    Tolerance& error_bound = bounds.emplace_back();
    if (!is_inexact(graph.info(id).dtype)) continue;
    if (group.stores_halves && graph.info(id).dtype == DType::float32) {
      add_half_rounding(reference[id].values<float>(), errors[id]);
    }
    error_bound = {.absolute = group.floor, .per_element = std::move(errors[id])};
  }
  return bounds;
}

CheckResult check_group(const Group& group, const LiveTensors& reference,
                        std::span<const Tensor> actual, const std::optional<Tolerance>& tolerance) {
  const auto check_all = [&](const std::vector<Tolerance>& bounds) {
    CheckResult outcome;
    for (size_t i = 0; i < actual.size(); ++i) {
      const TensorId id = group.outputs[i];
      CheckResult own =
          check_tensor(reference.graph().tensor(id), reference[id], actual[i], bounds[i]);
      if (own.worst) locate_in_original(reference.graph(), id, *own.worst);
      outcome.merge(std::move(own));
    }
    return outcome;
  };
  if (tolerance) return check_all(std::vector(actual.size(), *tolerance));

  // A bound costs as much as the reference itself, so each is derived only when it can matter.
  const auto is_exact = [&](TensorId id, const Tensor& value) {
    return same_bytes(reference[id], value);
  };
  if (std::ranges::equal(group.outputs, actual, is_exact)) return {};
  CheckResult outcome = check_all(derive_bounds(group, reference, Confidence::typical));
  if (!outcome.failed()) return outcome;
  outcome = check_all(derive_bounds(group, reference, Confidence::worst_case));
  if (!outcome.failed()) outcome.status = DiffStatus::warn;
  return outcome;
}

}  // namespace ferrule::verify
