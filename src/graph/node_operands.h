#pragma once

#include <span>
#include <string>
#include <vector>

#include "ferrule/error.h"
#include "graph/graph.h"
#include "graph/symbolic/symbols.h"

namespace ferrule {

/// The shapes that a graph's tensors have in one call. It must not outlive the graph or the values.
class Shapes {
 public:
  /// Without values, the shapes are those that the graph holds.
  // NOLINTNEXTLINE(google-explicit-constructor)
  Shapes(const Graph& graph, SymbolValues values = {}) noexcept : graph_(graph), values_(values) {}

  const Graph& graph() const noexcept { return graph_; }
  SymbolValues values() const noexcept { return values_; }

  Shape operator[](TensorId id) const {
    const TensorDef& tensor = graph_.tensor(id);
    return tensor.is_symbolic() ? values_.shape(tensor.symbolic_dims) : tensor.info.shape;
  }
  /// For a dimension, a count or a size.
  size_t operator[](Dim dim) const noexcept { return static_cast<size_t>(values_[dim]); }
  size_t element_count(TensorId id) const {
    return static_cast<size_t>((*this)[id].element_count());
  }
  size_t byte_size(TensorId id) const {
    return element_count(id) * dtype_size(graph_.info(id).dtype);
  }

 private:
  const Graph& graph_;
  SymbolValues values_;
};

/// A node's Operands, with the arrays that they point to. It must not outlive the graph.
class NodeOperands {
 public:
  NodeOperands(const Shapes& shapes, const Node& node);
  NodeOperands(NodeOperands&&) noexcept = default;
  NodeOperands& operator=(NodeOperands&&) noexcept = default;
  ~NodeOperands() = default;

  Operands view() const noexcept {
    return {std::span(operands_).first(input_count_), std::span(operands_).subspan(input_count_)};
  }

 private:
  /// The inputs, then the outputs.
  std::vector<const TensorInfo*> operands_;
  size_t input_count_;
  /// For the operands whose shapes are not those that the graph holds.
  std::vector<TensorInfo> reshaped_;
};

/// Whether an operand of `node` has a dimension that is an expression.
bool is_symbolic(const Graph& graph, const Node& node) noexcept;

/// Appends the reference results of `op` to `results`. `inputs` holds null for an omitted input.
Status evaluate_op(const Op& op, const Operands& operands, std::span<const Tensor* const> inputs,
                   std::vector<Tensor>& results);

/// The reference results of `node`, in new tensors.
std::vector<Tensor> evaluate_node(const Graph& graph, const Node& node,
                                  std::span<const Tensor* const> inputs);

/// The error for a step of operator `source_op` that ended with `status`.
Error data_error(const Graph& graph, int source_op, const Status& status);
/// The same, where `name` is what describe_operator() gives.
Error data_error(const std::string& name, int source_op, const Status& status);

}  // namespace ferrule
