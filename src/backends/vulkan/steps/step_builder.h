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
#include "backends/vulkan/device/adapter.h"
#include "backends/vulkan/device/constants.h"
#include "backends/vulkan/work.h"

namespace ferrule::vulkan {

/// The format in which the host holds `dtype`; nothing for a type that the shaders cannot move.
std::optional<int> host_format(DType dtype) noexcept;

/// For a size that StepMaker::refusal has already checked to fit a shader's 32-bit integers.
constexpr int narrow(int64_t value) noexcept { return static_cast<int>(value); }

/// The state of turning one partition into steps, one step at a time.
///
/// A step starts from one node and fuses neighbours whose tensors nothing else reads. It runs at
/// the place of its last node, where all its inputs are ready.
class StepBuilder {
 public:
  StepBuilder(const Partition& partition, Precision precision, const Tuning& tuning,
              ConstantStore& constants);

  const Graph& graph() const noexcept { return partition_.graph; }
  const Node& node(NodeId id) const noexcept { return graph().node(id); }
  const TensorInfo& info(TensorId id) const noexcept { return graph().info(id); }
  const Tuning& tuning() const noexcept { return tuning_; }
  ConstantStore& constants() const noexcept { return constants_; }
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
  void dispatch(Dispatch dispatch) { work_.dispatches.push_back(std::move(dispatch)); }
  /// Makes `to` an alias of the computed tensor `from`, so that the step needs no dispatch.
  void alias(TensorId from, TensorId to);
  /// Returns the step and its work. The caller must still set Step::kernel.
  std::pair<Step, Work> end_step(std::string name);

 private:
  bool keeps_fp32(NodeId id) const noexcept;
  Operand operand_for(TensorId id) const;

  const Partition& partition_;
  Precision precision_;
  const Tuning& tuning_;
  ConstantStore& constants_;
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
