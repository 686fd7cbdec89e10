#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "backends/backend.h"
#include "backends/vulkan/device/constants.h"
#include "backends/vulkan/device/pipelines.h"
#include "backends/vulkan/work.h"

namespace ferrule::vulkan {

/// The format in which the host holds `dtype`; nothing for a type that the shaders cannot move.
std::optional<int> host_format(DType dtype) noexcept;

/// For a size that StepMaker::refusal has already checked to fit a shader's 32-bit integers.
constexpr int narrow(int64_t value) noexcept { return static_cast<int>(value); }

/// What all the plans of a program share.
struct Resources {
  Resources(std::shared_ptr<Pipelines> shared, Precision asked)
      : pipelines(std::move(shared)), precision(asked), constants(pipelines->device()) {}

  std::shared_ptr<Pipelines> pipelines;
  Precision precision;
  ConstantStore constants;
};

/// The state of turning one partition into steps, one step at a time.
///
/// A step starts from one node and fuses neighbours whose tensors nothing else reads. It runs at
/// the place of its last node, where all its inputs are ready.
///
/// Where shapes vary, the steps are made again for each call's. They must then fuse the same nodes
/// and use the same pipelines, so neither may depend on a dimension that is not is_fixed().
class StepBuilder {
 public:
  /// `sized` is the partition's graph, or a copy with other shapes and no expressions.
  StepBuilder(Resources& resources, const Partition& partition, const Graph& sized);

  const Graph& graph() const noexcept { return sized_; }
  const Node& node(NodeId id) const noexcept { return graph().node(id); }
  const TensorInfo& info(TensorId id) const noexcept { return graph().info(id); }
  const Tuning& tuning() const noexcept { return adapter().tuning; }
  const Features& features() const noexcept { return adapter().features; }
  ConstantStore& constants() const noexcept { return resources_.constants; }

  /// Whether axes [first, last) are the same in every call. Negative ones count from the end.
  bool is_fixed(TensorId id, int first, int last) const;
  bool is_fixed(TensorId id, int axis) const { return is_fixed(id, axis, axis + 1); }
  bool is_fixed(TensorId id) const { return !partition_.graph.tensor(id).is_symbolic(); }
  /// Whether the last axis is a multiple of four in every call.
  bool has_whole_quads(TensorId id) const;
  /// Whether what is aligned in the tensor for these shapes is aligned in every call.
  bool keeps_alignment(TensorId id) const { return is_fixed(id) || has_whole_quads(id); }
  /// The same for all the step's tensors.
  bool keeps_alignment() const;
  /// Guards the answer, if the axis can vary.
  bool is_at_most(TensorId id, int axis, int64_t limit) const;

  /// The attributes of node `id` if its op is an `OpType`; null otherwise, and for NodeId::none.
  template <typename OpType>
  const OpType* as(NodeId id) const noexcept {
    return id == NodeId::none ? nullptr : node(id).op.as<OpType>();
  }

  bool is_claimed(NodeId id) const { return claimed_.contains(id); }
  /// The readers of `tensor`, once per read, if its producer may fuse with every one; else empty.
  std::span<const NodeId> readers(TensorId tensor) const;
  NodeId sole_reader(TensorId tensor) const;
  /// The node of this partition that gives `tensor`, if no step has it yet; else NodeId::none.
  NodeId free_producer(TensorId tensor) const;

  void begin_step(NodeId id);
  /// Adds the node to the step, and returns its first output.
  TensorId claim(NodeId id);
  /// Whether the step stores its float results as float16.
  bool halves() const noexcept { return halves_; }
  Operand input(TensorId id);
  Operand output(TensorId id);
  Operand temporary(int64_t elements, int format = kWord);
  /// Uploads a small constant. Tables with the same bytes are shared.
  Operand table(const std::vector<std::byte>& bytes, int format = kWord);
  /// Input c of a shader that includes fault.glsl.
  Operand fault(const char* problem);
  void dispatch(Dispatch dispatch) { work_.dispatches.push_back(std::move(dispatch)); }
  /// Makes `to` an alias of the computed tensor `from`, so that the step needs no dispatch.
  void alias(TensorId from, TensorId to);
  /// Returns the step and its work. The caller must still set Step::kernel.
  std::pair<Step, Work> end_step(std::string name);

 private:
  const Adapter& adapter() const noexcept { return resources_.pipelines->device().adapter(); }
  bool keeps_fp32(NodeId id) const noexcept;
  Operand operand_for(TensorId id) const;

  Resources& resources_;
  const Partition& partition_;
  const Graph& sized_;
  std::unordered_map<TensorId, std::vector<NodeId>> readers_;
  std::unordered_map<TensorId, NodeId> producers_;
  std::unordered_set<NodeId> claimed_;
  int64_t next_temporary_;

  Step step_;
  Work work_;
  bool halves_ = false;
};

/// The bytes of the distinct constants that `parts` read.
size_t constant_bytes(std::span<const Work* const> parts);

}  // namespace ferrule::vulkan
