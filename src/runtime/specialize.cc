#include "runtime/specialize.h"

#include <algorithm>
#include <string>

#include "base/fail.h"
#include "graph/validate.h"
#include "runtime/program_impl.h"

namespace ferrule {
namespace {

using Ports = std::vector<Signature::Port>;

Ports own_ports(const Graph& graph, const std::vector<TensorId>& ids) {
  Ports ports;
  for (const TensorId id : ids) ports.push_back({graph.tensor(id).name, id});
  return ports;
}

Signature choose_signature(const Module& module, const std::string& name) {
  if (name.empty()) {
    const Graph& main = module.graphs.front();
    return {{}, 0, own_ports(main, main.inputs), own_ports(main, main.outputs)};
  }
  const auto found = std::ranges::find(module.signatures, name, &Signature::name);
  if (found == module.signatures.end()) {
    fail(ErrorCode::invalid_argument, "the model has no signature called {}; it has {}",
         quote(name), list_names(module.signatures));
  }
  return *found;
}

std::vector<TensorId> tensors_of(const Ports& ports) {
  std::vector<TensorId> ids;
  for (const Signature::Port& port : ports) ids.push_back(port.tensor);
  return ids;
}

std::vector<TensorSpec> specs_of(const Graph& graph, const Ports& ports) {
  std::vector<TensorSpec> specs;
  for (const Signature::Port& port : ports) {
    specs.emplace_back(make_spec(graph, port.tensor)).name = port.name;
  }
  return specs;
}

void resize_inputs(Graph& graph, const Ports& inputs, const CompileOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    const auto port = std::ranges::find(inputs, name, &Signature::Port::name);
    if (port == inputs.end()) {
      fail(ErrorCode::invalid_argument, "the model has no input called {}; it has {}", quote(name),
           list_names(inputs));
    }
    TensorInfo& info = graph.tensor(port->tensor).info;
    info.shape = shape;
    info.validate();
  }
  infer_shapes(graph);
}

}  // namespace

Specialization specialize(const Model& model, const CompileOptions& options) {
  const Signature signature = choose_signature(model.module(), options.signature);
  const Graph& original = model.module().graphs[signature.graph];
  std::shared_ptr<const Graph> graph(std::shared_ptr<void>(), &original);
  if (!options.signature.empty() || !options.shapes.empty()) {
    auto changed = std::make_shared<Graph>(original);
    resize_inputs(*changed, signature.inputs, options);
    changed->inputs = tensors_of(signature.inputs);
    changed->outputs = tensors_of(signature.outputs);
    graph = std::move(changed);
  }
  return {signature.graph, graph, specs_of(*graph, signature.inputs),
          specs_of(*graph, signature.outputs)};
}

}  // namespace ferrule
