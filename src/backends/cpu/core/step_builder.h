#pragma once

#include <cstddef>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <functional>
#include <memory>
#include <utility>
#include "backends/backend.h"
#include "backends/cpu/core/weight_cache.h"
#include "kernels/core/dispatch.h"
#include "kernels/gemm/gemm.h"

namespace ferrule::cpu {

/// The processor that kernels are made for. A Binder keeps a copy.
class Target {
 public:
  Target(kernels::Isa isa, int workers) noexcept : isa_(isa), workers_(workers) {}

  kernels::Isa isa() const noexcept { return isa_; }
  size_t lanes() const noexcept { return kernels::lanes_of(isa_); }
  int workers() const noexcept { return workers_; }
  /// A struct of kernels, such as kernels::PoolKernels, for this instruction set.
  template <typename Kernels>
  const Kernels& kernels() const {
    return kernels::get<Kernels>(isa_);
  }

 private:
  kernels::Isa isa_;
  int workers_;
};

/// The state of turning one partition into steps: which nodes are taken, and which may be fused.
///
/// A step starts from one node and fuses neighbours whose tensors nothing else reads. A node is
/// "claimed" once it belongs to a step. It runs at the place of its last node, where all its inputs
/// are ready.
class StepBuilder : public Target {
 public:
  StepBuilder(const Partition& partition, kernels::Isa isa, WeightCache& cache);

  const Graph& graph() const noexcept { return partition_.graph; }
  const Node& node(NodeId id) const noexcept { return graph().node(id); }
  const TensorInfo& info(TensorId id) const noexcept { return graph().info(id); }
  Dims dims(TensorId id) const { return graph().dims(id); }
  /// Null for a tensor that is computed. It stays in memory, so this is not for a weight to pack.
  const Tensor* constant(TensorId id) const { return graph().tensor(id).constant.get(); }
  WeightCache& weights() const noexcept { return cache_; }
  /// Whether a product that has `rows` rows in the example should get the weights' layout for one.
  bool packs_for_one_row(size_t rows) const noexcept { return rows == 1 && !sizes_vary(); }
  /// Whether int8 weights are packed as bytes. Without a dot-product instruction, a product of many
  /// rows is a little faster from int16, which only a model of fixed sizes spends its memory on.
  bool packs_bytes(bool one_row) const {
    return one_row || sizes_vary() || !kernels<kernels::IntegerGemmKernels>().i8_widens;
  }
  bool sizes_vary() const noexcept { return partition_.sizes_vary; }
  bool fuses() const noexcept { return partition_.fuse; }

  /// The attributes of node `id` if its op is an OpType; null otherwise, and for NodeId::none.
  template <typename OpType>
  const OpType* as(NodeId id) const noexcept {
    return id == NodeId::none ? nullptr : node(id).op.as<OpType>();
  }

  bool is_claimed(NodeId id) const { return claimed_.contains(id); }
  /// Adds the node to `step`, and returns its first output.
  TensorId claim(Step& step, NodeId id);

  /// How often the plan reads `tensor`, counting once more if it outlives the plan.
  int uses(TensorId tensor) const noexcept { return partition_.uses[index_of(tensor)]; }
  /// The nodes of the partition that read `tensor`, in order, once per read. None without fusion.
  std::span<const NodeId> readers(TensorId tensor) const;
  /// The unclaimed node that reads `tensor`, if that is the tensor's only use; else NodeId::none.
  NodeId sole_reader(TensorId tensor) const;
  /// The unclaimed node that produces `tensor`, if the tensor has only one use; else NodeId::none.
  NodeId private_producer(TensorId tensor) const;

  /// Ends a step that has all its nodes. Its kernel is a KernelType, constructed from the target,
  /// the shapes of a call, and copies of `parts`. Wrap a node of the graph in std::cref(). Returns
  /// the kernel for the example.
  template <typename KernelType, typename... Parts>
  const KernelType& finish(Step& step, Parts... parts) const {
    set_kernel(step, graph(),
               [target = Target(*this), ... parts = std::move(parts)](const Shapes& shapes) {
                 return std::make_shared<KernelType>(target, shapes, parts...);
               });
    return static_cast<const KernelType&>(*step.kernel);
  }

 private:
  const Partition& partition_;
  WeightCache& cache_;
  std::unordered_map<TensorId, std::vector<NodeId>> readers_;
  std::unordered_map<TensorId, NodeId> producers_;
  std::unordered_set<NodeId> claimed_;
};

/// The permutation of node `id`. Empty unless it is a Transpose node with a constant permutation.
std::vector<int> permutation_of(const StepBuilder& builder, NodeId id);

/// The position of `tensor` among the step's inputs, to which it is added.
size_t add_input(Step& step, TensorId tensor);

}  // namespace ferrule::cpu
