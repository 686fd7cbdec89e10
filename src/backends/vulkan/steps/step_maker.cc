#include "backends/vulkan/steps/step_maker.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "graph/shape_inference.h"
#include "graph/symbolic/shape_values.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/concat.h"

namespace ferrule::vulkan {
namespace {

const StepMaker* step_maker_for(const Op& op) {
  for (const StepMaker* maker :
       {&kConvolutions, &kMatrixProducts, &kUnaryFunctions, &kBinaryFunctions, &kComparisons,
        &kSelections, &kPools, &kReductions, &kArgMaxes, &kSoftmaxes, &kNorms, &kResizes,
        &kMovements, &kGathers, &kRecurrentLayers}) {
    if (maker->covers(op)) return maker;
  }
  return nullptr;
}

Refusal refuse_sizes(const Candidate& candidate) {
  const Node& node = candidate.node;
  for (const std::vector<TensorId>* ids : {&node.inputs, &node.outputs}) {
    for (const TensorId id : *ids) {
      if (id == TensorId::none) continue;
      const TensorDef& tensor = candidate.graph.tensor(id);
      // An empty list, such as the new shape of a scalar, never reaches a shader. Nor does an
      // empty part of a concatenation.
      const bool is_list = id != ids->front() && tensor.constant && !is_float(tensor.info.dtype);
      const bool is_part = ids == &node.inputs && node.op.is<ops::Concat>();
      if (tensor.info.byte_size() == 0 && !is_list && !is_part) return "it has an empty tensor";
      if (!candidate.can_bind(tensor.byte_size())) {
        return fmt::format("a tensor takes {} bytes, and the GPU binds at most {}",
                           tensor.info.byte_size(), candidate.largest_binding);
      }
    }
  }
  return std::nullopt;
}

/// The ShapeValues node that gives these integers, or null.
const Node* shape_values_of(const Graph& graph, TensorId id) {
  if (!is_computed(graph, id) || is_float(graph.info(id).dtype) || !is_small(graph.info(id))) {
    return nullptr;
  }
  const auto found = std::ranges::find_if(graph.nodes, [id](const Node& node) {
    return node.inputs.empty() && node.op.is<ops::ShapeValues>() && node.outputs[0] == id;
  });
  return found == graph.nodes.end() ? nullptr : &*found;
}

}  // namespace

Refusal refuse_node(const Candidate& candidate) {
  const StepMaker* maker = step_maker_for(candidate.node.op);
  if (maker == nullptr) {
    return fmt::format("no shader computes the {} op that this needs", candidate.node.op.name());
  }
  if (Refusal reason = refuse_sizes(candidate)) return reason;
  return maker->refusal(candidate);
}

std::string make_step(StepBuilder& builder, const Node& node) {
  for (const auto fuse : {fuse_attention, fuse_norm}) {
    if (std::optional<std::string> name = fuse(builder, node)) return *name;
  }
  return step_maker_for(node.op)->make(builder, node);
}

bool varies(const Graph& graph, const Node& node) {
  return is_symbolic(graph, node) ||
         std::ranges::any_of(node.inputs, [&](TensorId id) { return shape_values_of(graph, id); });
}

bool Candidate::has_constants_from(size_t first) const noexcept {
  return std::ranges::all_of(
      std::span(node.inputs).subspan(std::min(first, node.inputs.size())),
      [&](TensorId id) { return !is_computed(graph, id) || shape_values_of(graph, id); });
}

bool Candidate::is_float_or_8_bit(size_t count) const noexcept {
  const DType dtype = output().dtype;
  for (size_t i = 0; i < count; ++i) {
    if (input(i).dtype != dtype) return false;
  }
  return dtype == DType::float32 || ops::is_8_bit(dtype);
}

Refusal Candidate::refuse_types() const {
  return fmt::format("no shader takes it from {} to {}", to_string(input(0).dtype),
                     to_string(output().dtype));
}

ConstantValue constant_input(const Graph& graph, const Node& node, size_t i) {
  if (i >= node.inputs.size() || node.inputs[i] == TensorId::none) return nullptr;
  if (const Node* values = shape_values_of(graph, node.inputs[i])) {
    return std::make_shared<const Tensor>(std::move(evaluate_node(graph, *values, {})[0]));
  }
  return graph.tensor(node.inputs[i]).constant;
}

std::optional<float> scalar_constant(const Graph& graph, TensorId id) {
  if (id == TensorId::none) return std::nullopt;
  const TensorDef& tensor = graph.tensor(id);
  if (!tensor.constant || tensor.info.dtype != DType::float32 ||
      tensor.info.shape.element_count() != 1) {
    return std::nullopt;
  }
  return tensor.constant->values<float>()[0];
}

std::vector<int64_t> constant_integers(const Graph& graph, const Node& node, size_t i) {
  const ConstantValue held = constant_input(graph, node, i);
  const Tensor& value = *held;
  if (value.dtype() == DType::int64) {
    return {value.values<int64_t>().begin(), value.values<int64_t>().end()};
  }
  return {value.values<int32_t>().begin(), value.values<int32_t>().end()};
}

}  // namespace ferrule::vulkan
