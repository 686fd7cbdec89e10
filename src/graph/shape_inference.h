#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ferrule/error.h"
#include "graph/graph.h"

namespace ferrule {

/// The most bytes in a tensor that is not a constant. LiteRT stops at 2^31 elements.
inline constexpr uint64_t kMaxTensorBytes = uint64_t{1} << 32;

/// Throws unless the quantization suits the tensor and its size is within the limit.
void check_tensor(const TensorDef& tensor);

/// Infers shapes node by node, in graph order. It also computes the small results that depend only
/// on constants and shapes, since later shapes may be made from them.
class ShapeInference {
 public:
  /// The graph may grow between calls.
  explicit ShapeInference(Graph& graph) : graph_(graph) {}

  /// Sets the shapes of the node's outputs, and changes nothing if it throws.
  void visit(const Node& node);
  /// Null unless the tensor's value is known before the run.
  const Tensor* value(TensorId id) const noexcept;

 private:
  void compute_values(const Node& node, const std::vector<const Tensor*>& inputs);

  Graph& graph_;
  /// By TensorId.
  std::vector<std::unique_ptr<const Tensor>> values_;
};

/// The message of an error from ShapeInference::visit(), with the operator and its inputs' shapes.
std::string describe_failure(const Graph& graph, const Node& node, const Error& error);

}  // namespace ferrule
