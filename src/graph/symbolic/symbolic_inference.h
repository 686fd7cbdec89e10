// Infers dimensions as expressions, node by node, beside the shapes of the example.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/shape_inference.h"
#include "graph/symbolic/rules.h"
#include "graph/symbolic/shape_program.h"

namespace ferrule {

class SymbolicInference {
 public:
  /// The graph may grow between calls. Its inputs are added with add_input().
  SymbolicInference(Graph& graph, CallShapes& calls);

  /// Makes `id`, which has the example's shape, the graph's next input. Bit i of `free_axes` asks
  /// for a symbol on axis i. With a `value`, which must outlive this, shapes may depend on it.
  void add_input(TensorId id, uint32_t free_axes, const Tensor* value);

  /// Makes each element of a small input, which was added with its value, a symbol. That suits an
  /// input that holds dimensions: the shapes that are computed from it can then be inferred.
  void track_elements(TensorId input);

  /// Infers the node's outputs, and returns false if their shapes depend on values that the graph
  /// itself computes. The outputs of a node that needs a host are marked dynamic instead. Throws
  /// when the example's shapes do not fit.
  bool visit(const Node& node);

  /// Ends the inference of a graph that holds the visited nodes. With `simplifies`, the nodes that
  /// compute small values from shapes give way to constants and to ShapeValues nodes.
  std::shared_ptr<const ShapeProgram> finish(bool simplifies) &&;

 private:
  struct Port {
    size_t position;
    const Tensor* value;
  };

  bool infer_example(const Node& node);
  bool varies(const Node& node) const;
  std::optional<Elements> elements_of(TensorId id) const;
  void infer_dims(const Node& node);
  void infer_elements(const Node& node);
  /// Adds a probe for `node`, or finds an equal one. Bit i of `read` gives it the value of input i.
  const Probe& probe(const Node& node, uint64_t read, bool evaluates);
  Probe::Input describe_input(TensorId id, bool is_read) const;
  void replace_shape_arithmetic();

  Graph& graph_;
  ShapeInference example_;
  std::shared_ptr<ShapeProgram> program_ = std::make_shared<ShapeProgram>();
  std::map<TensorId, Port> ports_;
  /// The small tensors in which some element is an expression.
  std::map<TensorId, Elements> elements_;
  /// Positions in ShapeProgram::probes, by all that affects a probe's results.
  std::map<std::string, size_t> probes_;
};

}  // namespace ferrule
