#include "graph/symbolic/symbolic_inference.h"

#include <algorithm>
#include <utility>

#include "graph/calls.h"
#include "graph/symbolic/dims_key.h"
#include "graph/symbolic/shape_values.h"
#include "ops/movement/reshape.h"

namespace ferrule {
namespace {

bool has_bit(uint64_t mask, size_t i) { return (mask >> std::min<size_t>(i, 63) & 1U) != 0; }

/// Leaves out what a new shape cannot affect, so that the layers of a network share their probes.
std::string key_of(const Probe& probe) {
  std::string key = to_string(probe.op) + (probe.evaluates ? '!' : '?');
  for (const std::optional<Probe::Input>& input : probe.inputs) {
    key += input ? static_cast<char>(input->info.dtype) : '-';
    if (!input) continue;
    append_dims(key, input->dims);
    input->constant.append_key(key);
    append_dims(key, input->elements.value_or(Elements()));
    key += std::to_string(input->port.value_or(SIZE_MAX)) + ',';
  }
  for (const Probe::Output& output : probe.outputs) key += static_cast<char>(output.info.dtype);
  return key;
}

/// Whether the limit on a tensor's size holds for `dims` because it does for an input.
bool is_no_larger_than_an_input(const Graph& graph, const Node& node, const Dims& dims) {
  const size_t element_bytes = dtype_size(graph.info(node.outputs[0]).dtype);
  return dims.is_constant() || std::ranges::any_of(node.inputs, [&](TensorId id) {
           return id != TensorId::none && dtype_size(graph.info(id).dtype) >= element_bytes &&
                  exact_div(graph.dims(id).element_count(), dims.element_count()).value_or(0) != 0;
         });
}

}  // namespace

SymbolicInference::SymbolicInference(Graph& graph, CallShapes& calls)
    : graph_(graph), example_(graph, &calls) {}

void SymbolicInference::add_input(TensorId id, uint32_t free_axes, const Tensor* value) {
  const TensorInfo& info = graph_.info(id);
  if (info.quantization.is_per_channel()) free_axes &= ~(1U << info.quantization.axis);
  Dims dims = info.shape;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    const int64_t dimension = info.shape[axis];
    if (has_bit(free_axes, axis) && dimension >= 2 && dimension <= Symbols::kLargestDimension) {
      dims[axis] = program_->symbols.add_dimension(dimension);
    }
  }
  // No probe sees an input that only passes through nodes with proved rules.
  guard_less(static_cast<int64_t>(kMaxTensorBytes / dtype_size(info.dtype)), dims.element_count());
  graph_.tensor(id).set_dims(dims);
  ports_[id] = {graph_.inputs.size(), value};
  graph_.inputs.push_back(id);
  program_->inputs.push_back(dims);
}

void SymbolicInference::track_elements(TensorId input) {
  const Shape& shape = graph_.info(input).shape;
  example_.set_value(input, ports_.at(input).value);
  const Node identity{ops::Reshape{std::vector(shape.begin(), shape.end())}, {input}, {input}};
  elements_[input] = probe(identity, 1, /*evaluates=*/true).outputs[0].symbols;
  ports_.erase(input);
}

/// The values of the graph's inputs are offered only to a node that cannot do without them.
bool SymbolicInference::infer_example(const Node& node) {
  const auto is_inferred = [&] {
    return node.outputs.empty() || !graph_.tensor(node.outputs[0]).dynamic;
  };
  example_.visit(node);
  if (is_inferred() || node.op.needs_host()) return true;
  for (const TensorId id : node.inputs) {
    if (const auto port = ports_.find(id); port != ports_.end()) {
      example_.set_value(id, port->second.value);
    }
  }
  example_.visit(node);
  for (const TensorId id : node.inputs) {
    if (ports_.contains(id)) example_.set_value(id, nullptr);
  }
  for (const TensorId id : node.outputs) example_.set_value(id, nullptr);
  return is_inferred();
}

/// Whether anything that inference has used can be different in another call.
bool SymbolicInference::varies(const Node& node) const {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorId id = node.inputs[i];
    if (id == TensorId::none) continue;
    if (graph_.tensor(id).is_symbolic() || elements_.contains(id)) return true;
    if (has_bit(example_.values_read(), i) && ports_.contains(id)) return true;
  }
  return false;
}

bool SymbolicInference::visit(const Node& node) {
  const auto is_dynamic = [&](TensorId id) {
    return id != TensorId::none && graph_.tensor(id).dynamic;
  };
  if (std::ranges::any_of(node.inputs, is_dynamic) || !infer_example(node)) return false;
  if (node.outputs.empty() || is_dynamic(node.outputs[0]) || !varies(node)) return true;
  if (!called_graphs(node).empty()) {
    for (const TensorId id : node.outputs) graph_.tensor(id).dynamic = true;
    return true;
  }
  infer_dims(node);
  infer_elements(node);
  return true;
}

std::optional<Elements> SymbolicInference::elements_of(TensorId id) const {
  if (const auto found = elements_.find(id); found != elements_.end()) {
    Elements elements = found->second;
    std::ranges::transform(elements, elements.begin(), simplest);
    return elements;
  }
  const Tensor* value = example_.value(id);
  if (value == nullptr || !is_small(value->info())) return {};
  Elements elements(value->element_count());
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = element_bits(*value, i);
  return elements;
}

void SymbolicInference::infer_dims(const Node& node) {
  DimsPrediction prediction =
      predict_dims({graph_, node, [this](TensorId id) { return elements_of(id); }});
  std::vector<Dims>& results = prediction.outputs;
  if (!prediction.is_proved || !is_no_larger_than_an_input(graph_, node, results[0])) {
    const Probe& checked = probe(node, example_.values_read(), /*evaluates=*/false);
    results.resize(node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const std::vector<Dim>& found = checked.outputs[i].symbols;
      const Dims predicted = std::exchange(results[i], {});
      for (const Dim symbol : found) {
        if (predicted.rank() == std::ssize(found))
          guard_equal(symbol, predicted[results[i].rank()]);
        results[i].push_back(symbol);
      }
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    TensorDef& tensor = graph_.tensor(node.outputs[i]);
    Dims& dims = results[i];
    const Quantization& quantization = tensor.info.quantization;
    if (quantization.is_per_channel()) guard_value(dims[quantization.axis]);
    for (int axis = 0; axis < dims.rank(); ++axis) dims[axis] = as_dimension(dims[axis]);
    tensor.set_dims(dims);
  }
}

void SymbolicInference::infer_elements(const Node& node) {
  const auto is_known = [&](TensorId id) {
    return id == TensorId::none ||
           (example_.value(id) != nullptr && !graph_.tensor(id).is_symbolic());
  };
  if (!std::ranges::all_of(node.outputs, is_known)) {
    for (const TensorId id : node.outputs) example_.set_value(id, nullptr);
    return;
  }
  std::vector<Elements> results =
      derive_elements({graph_, node, [this](TensorId id) { return elements_of(id); }});
  if (results.empty() && node.op.is<ops::ShapeOf>())
    return example_.set_value(node.outputs[0], nullptr);
  if (results.empty()) {
    for (const Probe::Output& output : probe(node, ~uint64_t{0}, /*evaluates=*/true).outputs) {
      results.push_back(output.symbols);
    }
  }
  for (size_t i = 0; i < results.size(); ++i) elements_[node.outputs[i]] = std::move(results[i]);
}

Probe::Input SymbolicInference::describe_input(TensorId id, bool is_read) const {
  Probe::Input input{graph_.info(id), graph_.dims(id)};
  if (!is_read) return input;
  if (const auto port = ports_.find(id); port != ports_.end()) {
    input.port = port->second.position;
    program_->reads_values = true;
  } else if (graph_.tensor(id).constant) {
    input.constant = graph_.tensor(id).constant;
  } else {
    input.elements = elements_of(id);
  }
  return input;
}

const Probe& SymbolicInference::probe(const Node& node, uint64_t read, bool evaluates) {
  Probe made{.op = node.op, .evaluates = evaluates, .position = program_->symbols.size()};
  for (const TensorId id : node.inputs) {
    const bool is_read = has_bit(read, made.inputs.size());
    made.inputs.push_back(id == TensorId::none ? std::nullopt
                                               : std::optional(describe_input(id, is_read)));
  }
  for (const TensorId id : node.outputs) made.outputs.push_back({graph_.info(id)});
  // The attributes of an application's operator do not tell its code.
  if (!node.op.needs_host()) {
    const auto [found, is_new] = probes_.try_emplace(key_of(made), program_->probes.size());
    if (!is_new) return program_->probes[found->second];
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    std::vector<Dim>& symbols = made.outputs[i].symbols;
    const Tensor* value = example_.value(node.outputs[i]);
    for (size_t at = 0; evaluates && at < value->element_count(); ++at) {
      symbols.push_back(program_->symbols.add(element_bits(*value, at)));
    }
    for (const int64_t dimension : evaluates ? Shape() : made.outputs[i].info.shape) {
      symbols.push_back(program_->symbols.add(dimension, 0, Shape::kMaxElements));
    }
  }
  return program_->probes.emplace_back(std::move(made));
}

void SymbolicInference::replace_shape_arithmetic() {
  std::vector<Node> nodes;
  std::map<std::string, TensorId> first_with_value;
  std::map<TensorId, TensorId> duplicates;
  const auto replace = [&](const Node& node, TensorId id) {
    TensorDef& tensor = graph_.tensor(id);
    const Elements elements = elements_of(id).value();
    if (std::ranges::all_of(elements, &Dim::is_constant)) {
      tensor.constant = std::make_shared<const Tensor>(*example_.value(id));
      return;
    }
    std::string key;
    append_key(key, tensor.info);
    append_dims(key, elements);
    duplicates[id] = first_with_value.try_emplace(key, id).first->second;
    nodes.push_back({ops::ShapeValues{elements}, {}, {id}, node.source_op});
  };
  for (Node& node : graph_.nodes) {
    if (!node.outputs.empty() && elements_.contains(node.outputs[0])) {
      for (const TensorId id : node.outputs) replace(node, id);
      continue;
    }
    for (TensorId& id : node.inputs) {
      if (const auto found = duplicates.find(id); found != duplicates.end()) id = found->second;
    }
    // Nothing infers these nodes again, and a reshape reads its second input only for that.
    if (node.op.is<ops::Reshape>() && node.inputs.size() > 1 &&
        duplicates.contains(node.inputs[1])) {
      const Shape& shape = graph_.info(node.outputs[0]).shape;
      node.op = ops::Reshape{std::vector(shape.begin(), shape.end())};
      node.inputs.pop_back();
    }
    nodes.push_back(std::move(node));
  }
  graph_.nodes = std::move(nodes);
}

std::shared_ptr<const ShapeProgram> SymbolicInference::finish(bool simplifies) && {
  for (size_t i = 0; program_->symbols.size() > 0 && i < graph_.tensors.size(); ++i) {
    graph_.tensors[i].set_dims(graph_.dims(static_cast<TensorId>(i)));
  }
  if (simplifies && !elements_.empty()) replace_shape_arithmetic();
  return std::move(program_);
}

}  // namespace ferrule
