#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/error.h"
#include "graph/graph.h"

namespace ferrule {

/// The most bytes in a tensor that is not a constant. LiteRT stops at 2^31 elements. With
/// 32-bit sizes, it leaves room for the wider copies that some kernels make.
inline constexpr uint64_t kMaxTensorBytes = uint64_t{1} << (sizeof(size_t) == 8 ? 32 : 28);

/// Throws unless the quantization suits the tensor and its size is within the limit.
void check_tensor(const TensorDef& tensor);
/// Throws unless the quantization suits a node's result and its size is within kMaxTensorBytes.
void check_result(const TensorInfo& info);

/// The most multiply-accumulates in one node: minutes of work, and 1000 times a large layer's.
inline constexpr int64_t kMaxMacs = int64_t{1} << 42;
/// Throws when the node takes more than kMaxMacs.
void check_work(const Op& op, const Operands& operands);

/// Whether a tensor is small enough to be a shape, a list of paddings or an intermediate in
/// computing one. Inference evaluates only such tensors, which bounds its work for each node.
bool is_small(const TensorInfo& info) noexcept;

class CallShapes;

/// Infers shapes node by node, in graph order. It also computes the small results that depend only
/// on constants and shapes, since later shapes may be made from them.
class ShapeInference {
 public:
  /// The graph may grow between calls.
  explicit ShapeInference(Graph& graph, CallShapes* calls = nullptr)
      : graph_(graph), calls_(calls) {}

  /// Sets the shapes of the node's outputs, or marks them dynamic. Changes nothing if it throws.
  void visit(const Node& node);
  /// Null unless the tensor's value is known before the run, and is not deferred.
  const Tensor* value(TensorId id) const noexcept;
  /// Gives a computed tensor a value, which must outlive its use, or with null takes it away.
  void set_value(TensorId id, const Tensor* value);
  /// InferContext::values_read of the last node.
  uint64_t values_read() const noexcept { return values_read_; }

 private:
  /// Nothing when the shapes are known only at run time.
  std::optional<std::vector<Shape>> shapes_of(const Node& node, std::span<const Tensor*> values);
  void compute_values(const Node& node, const std::vector<const Tensor*>& inputs);

  Graph& graph_;
  CallShapes* calls_;
  /// By TensorId.
  std::vector<std::shared_ptr<const Tensor>> values_;
  uint64_t values_read_ = 0;
};

/// "its inputs are float32[1, 3], none", for messages.
std::string describe_inputs(std::span<const TensorInfo* const> inputs);
/// The message of an error from ShapeInference::visit(), with the operator and its inputs' shapes.
std::string describe_failure(const Graph& graph, const Node& node, const Error& error);

}  // namespace ferrule
