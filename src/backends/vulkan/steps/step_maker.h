// The ops that the backend runs, in groups that share a shader. Each group has a StepMaker.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "backends/vulkan/steps/step_builder.h"

namespace ferrule::vulkan {

/// Why the backend cannot run a node; nothing if it can.
using Refusal = std::optional<std::string>;

/// A node that is offered to the backend. None of its operands is empty or too large to bind.
struct Candidate {
  const Graph& graph;
  const Node& node;
  /// The most bytes that one binding can span.
  size_t largest_binding;

  const TensorInfo& input(size_t i) const noexcept { return graph.info(node.inputs[i]); }
  const TensorInfo& output() const noexcept { return graph.info(node.outputs[0]); }
  /// Whether the inputs from `first` on are all constants, or left out.
  bool has_constants_from(size_t first) const noexcept;
  /// Whether the first `count` inputs and the output are all float32, or all one 8-bit type.
  bool is_float_or_8_bit(size_t count) const noexcept;
  Refusal refuse_types() const;
};

/// Makes the steps for one group of ops. `refusal` is asked only about a node whose op it `covers`,
/// and `make` only about one that was not refused.
struct StepMaker {
  bool (*covers)(const Op& op);
  Refusal (*refusal)(const Candidate& candidate);
  /// Adds the dispatches of the step that `builder` has begun with `node`, and returns its name.
  std::string (*make)(StepBuilder& builder, const Node& node);
};

extern const StepMaker kConvolutions;
extern const StepMaker kMatrixProducts;
extern const StepMaker kUnaryFunctions;
extern const StepMaker kBinaryFunctions;
extern const StepMaker kPools;
extern const StepMaker kReductions;
extern const StepMaker kSoftmaxes;
extern const StepMaker kResamplings;
extern const StepMaker kMovements;

/// Whether `id` is a Pad node that the convolution after it will fuse into its own step.
bool is_fused_pad(const StepBuilder& builder, NodeId id);

/// Null unless input `i` is present and is a constant.
ConstantValue constant_input(const Graph& graph, const Node& node, size_t i);
/// The elements of input `i`, which is an int32 or int64 constant.
std::vector<int64_t> constant_integers(const Graph& graph, const Node& node, size_t i);

}  // namespace ferrule::vulkan
