#include "compiler/model_files.h"

#include <algorithm>
#include <utility>

#include "base/file.h"
#include "graph/run_node.h"

namespace ferrule {

bool plans_during_calls(const Module& module) {
  return std::ranges::any_of(module.graphs, [](const Graph& graph) {
    const auto has_free_length = [&](TensorId id) {
      const TensorDef& input = graph.tensor(id);
      return input.free_axes > (input.info.shape.rank() > 1 ? 1U : 0U);
    };
    const auto is_host_step = [&](const Node& node) { return runs_on_host(graph, node); };
    return std::ranges::any_of(graph.inputs, has_free_length) ||
           std::ranges::any_of(graph.nodes, is_host_step);
  });
}

std::shared_ptr<const Tensor> copy_if_mapped(const Module& module,
                                             std::shared_ptr<const Tensor> constant) {
  if (!constant) return constant;
  const std::span<const std::byte> bytes = constant->bytes();
  for (const auto& file : module.weight_files) {
    if (const auto copy = file->copy_of(bytes)) {
      return std::make_shared<const Tensor>(
          Tensor::borrow(constant->info(), {copy.get(), bytes.size()}, copy));
    }
  }
  return constant;
}

void copy_mapped_constants(Module& module) {
  for (Graph& graph : module.graphs) {
    for (TensorDef& tensor : graph.tensors) {
      tensor.constant = copy_if_mapped(module, std::move(tensor.constant));
    }
  }
  for (Module::Variable& variable : module.variables) {
    variable.initial = copy_if_mapped(module, std::move(variable.initial));
  }
}

void check_files_unchanged(const Module& module) {
  for (const auto& file : module.weight_files) file->check_unchanged();
}

}  // namespace ferrule
