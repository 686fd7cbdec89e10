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
  /// Whether the inputs from `first` on are all left out or have a constant_input().
  bool has_constants_from(size_t first) const noexcept;
  /// Whether the first `count` inputs and the output are all float32, or all one 8-bit type.
  bool is_float_or_8_bit(size_t count) const noexcept;
  Refusal refuse_types() const;
  /// Guards the answer, if `bytes` can vary.
  bool can_bind(Dim bytes) const {
    return !guard_less(static_cast<int64_t>(largest_binding), bytes);
  }
  Dim elements(TensorId id) const { return graph.dims(id).element_count(); }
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
extern const StepMaker kComparisons;
extern const StepMaker kSelections;
extern const StepMaker kPools;
extern const StepMaker kReductions;
extern const StepMaker kArgMaxes;
extern const StepMaker kSoftmaxes;
extern const StepMaker kNorms;
extern const StepMaker kResizes;
extern const StepMaker kMovements;
extern const StepMaker kGathers;
extern const StepMaker kRecurrentLayers;

/// Each makes the step that `builder` has begun with `node`, if a pattern starts there.
std::optional<std::string> fuse_attention(StepBuilder& builder, const Node& node);
std::optional<std::string> fuse_norm(StepBuilder& builder, const Node& node);

/// These ask the patterns and the makers above.
Refusal refuse_node(const Candidate& candidate);
std::string make_step(StepBuilder& builder, const Node& node);

/// Whether a shape of the node, or a position that it reads, can differ from call to call.
bool varies(const Graph& graph, const Node& node);

/// Whether `id` is a Pad node that the convolution after it will fuse into its own step.
bool is_fused_pad(const StepBuilder& builder, NodeId id);

/// Null unless input `i` is present, and is a constant or integers that the shapes decide.
ConstantValue constant_input(const Graph& graph, const Node& node, size_t i);
/// The value of a float constant of one element.
std::optional<float> scalar_constant(const Graph& graph, TensorId id);
/// The elements of such an input of int32 or int64.
std::vector<int64_t> constant_integers(const Graph& graph, const Node& node, size_t i);

}  // namespace ferrule::vulkan
