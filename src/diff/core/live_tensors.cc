#include "diff/core/live_tensors.h"

#include <algorithm>
#include <utility>

#include "graph/node_operands.h"
#include "graph/run_node.h"

namespace ferrule::verify {

LiveTensors::LiveTensors(const Graph& graph, std::span<const Tensor> inputs, Host* host)
    : LiveTensors(graph, host) {
  hold(graph.outputs);
  for (const Node& node : graph.nodes) hold(node.inputs);
  put(graph.inputs, {inputs.begin(), inputs.end()});
}

void LiveTensors::hold(std::span<const TensorId> ids) {
  for (const TensorId id : ids) {
    if (id != TensorId::none) ++holds_[index_of(id)];
  }
}

void LiveTensors::release(std::span<const TensorId> ids) {
  for (const TensorId id : ids) {
    if (id != TensorId::none && --holds_[index_of(id)] == 0) values_.erase(id);
  }
}

void LiveTensors::put(std::span<const TensorId> ids, std::vector<Tensor> values) {
  for (size_t i = 0; i < ids.size(); ++i) put(ids[i], std::move(values[i]));
}

const Tensor& LiveTensors::operator[](TensorId id) const {
  const auto& constant = graph_.tensor(id).constant;
  return constant ? *constant : values_.at(id);
}

std::vector<const Tensor*> LiveTensors::gather(std::span<const TensorId> ids) const {
  std::vector<const Tensor*> tensors;
  tensors.reserve(ids.size());
  for (const TensorId id : ids) tensors.push_back(id == TensorId::none ? nullptr : &(*this)[id]);
  return tensors;
}

std::vector<Tensor> LiveTensors::copy(std::span<const TensorId> ids) const {
  std::vector<Tensor> tensors;
  tensors.reserve(ids.size());
  for (const TensorId id : ids) tensors.push_back((*this)[id]);
  return tensors;
}

void LiveTensors::evaluate(const Node& node) {
  if (!runs_on_host(graph_, node)) {
    return put(node.outputs, evaluate_node(graph_, node, gather(node.inputs)));
  }
  std::vector<Value> inputs;
  for (const Tensor* input : gather(node.inputs)) inputs.push_back(view_of(input));
  std::vector<Value> outputs(node.outputs.size());
  if (node.op.needs_host()) {
    run_host_node(graph_, node, {*host_, inputs, outputs});
  } else {
    FittedNode(graph_, node, inputs).compute(*host_, outputs);
  }
  for (size_t i = 0; i < outputs.size(); ++i) put(node.outputs[i], *outputs[i]);
}

void LiveTensors::retire(const Node& node) {
  release(node.inputs);
  for (const TensorId id : node.outputs) {
    if (holds_[index_of(id)] == 0) values_.erase(id);
  }
}

std::vector<Tensor> reference_values(const Graph& graph, std::span<const Tensor> inputs,
                                     std::span<const TensorId> wanted, Host* host) {
  LiveTensors live(graph, inputs, host);
  live.hold(wanted);
  const auto is_ready = [&](TensorId id) {
    return graph.tensor(id).constant || live.values().contains(id);
  };
  for (const Node& node : graph.nodes) {
    if (std::ranges::all_of(wanted, is_ready)) break;
    live.evaluate(node);
    live.retire(node);
  }
  return live.copy(wanted);
}

std::vector<Shape> shapes_of(std::span<const Tensor> tensors) {
  std::vector<Shape> shapes(tensors.size());
  std::ranges::transform(tensors, shapes.begin(), [](const Tensor& t) { return t.shape(); });
  return shapes;
}

}  // namespace ferrule::verify
