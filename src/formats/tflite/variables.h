// The format has two kinds of state: tensors that an operator changes in place, and resources that
// operators read and assign. Both become the module's variables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "graph/graph.h"

namespace ferrule::tflite {

/// Rewrites the operators of one graph that have variable tensors among their inputs.
class VariableTensors {
 public:
  /// `graph` will be the module's next. `bytes` counts the initial values of all of its graphs.
  VariableTensors(Graph& graph, Module& module, size_t& bytes)
      : graph_(graph), number_(module.graphs.size()), variables_(module.variables), bytes_(bytes) {}

  void declare(TensorId id) { handles_[id] = TensorId::none; }
  bool contains(TensorId id) const { return handles_.contains(id); }

  /// Adds nodes that read the variables of `node`, and makes it take their results. With `changes`,
  /// it also gets an output for each new value; returns the nodes that assign those.
  std::vector<Node> unwrap(Node& node, bool changes);

 private:
  TensorId handle_of(TensorId variable);
  TensorId add_value_of(TensorId variable);

  Graph& graph_;
  size_t number_;
  std::vector<Module::Variable>& variables_;
  size_t& bytes_;
  std::map<TensorId, TensorId> handles_;
};

/// Gives each resource's name a variable.
void number_resources(Module& module);

}  // namespace ferrule::tflite
