#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/shape_inference.h"

namespace ferrule {

/// Builds a graph from ops of any type, inferring shapes as it goes. The public GraphBuilder is a
/// wrapper around it.
class GraphWriter {
 public:
  GraphWriter() = default;
  GraphWriter(const GraphWriter&) = delete;
  GraphWriter& operator=(const GraphWriter&) = delete;
  ~GraphWriter() = default;

  const Graph& graph() const noexcept { return graph_; }

  TensorId add_input(std::string name, TensorInfo info);
  TensorId add_constant(std::shared_ptr<const Tensor> value);
  /// Adds an operator, which messages call `type`, and returns its outputs. The shapes in `outputs`
  /// are ignored. Throws, and adds nothing, when the operands do not fit.
  std::vector<TensorId> add_operator(const std::string& type, Op op, std::vector<TensorId> inputs,
                                     const std::vector<TensorInfo>& outputs);
  /// Renames the tensor unless `name` is empty.
  void add_output(TensorId id, const std::string& name = {});
  /// Removes the tensors from number `count` on. Nothing may refer to them.
  void drop_tensors(size_t count);

  /// A validated module with a copy of the graph.
  std::shared_ptr<const Module> finish() const;

 private:
  TensorId add_tensor(TensorDef tensor);

  Graph graph_;
  ShapeInference inference_{graph_};
};

}  // namespace ferrule
