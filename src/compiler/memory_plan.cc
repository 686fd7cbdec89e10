#include "compiler/memory_plan.h"

#include <algorithm>
#include <utility>

#include <map>
#include <numeric>
#include "base/aligned_buffer.h"
#include "base/arena.h"
#include "base/arithmetic.h"
#include "compiler/plan.h"

namespace ferrule {
namespace {

/// Finds the blocks that a new one lies on, as blocks are stacked from the bottom of the arena up.
class Skyline {
 public:
  /// Puts `block` on top of steps [first, last], and returns the blocks that were on top there.
  std::vector<size_t> cover(size_t first, size_t last, size_t block) {
    const auto end = split(last + 1);
    const auto begin = split(first);
    std::vector<size_t> below;
    for (auto top = begin; top != end; ++top) {
      if (top->second != kNone) below.push_back(top->second);
    }
    begin->second = block;
    tops_.erase(std::next(begin), end);
    return below;
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;
  using Tops = std::map<size_t, size_t>;

  Tops::iterator split(size_t step) {
    return tops_.try_emplace(step, std::prev(tops_.upper_bound(step))->second).first;
  }

  /// The top block from each step on, up to the next entry.
  Tops tops_ = {{0, kNone}};
};

/// Groups the tensors that share memory through an accepted MemoryAlias. Each group is a tree: a
/// tensor lies at an offset in its parent, and the root is either one block of the arena or an
/// external tensor.
class MemoryGroups {
 public:
  explicit MemoryGroups(const Plan& plan) : graph_(*plan.graph), members_(graph_.tensors.size()) {
    for (const std::vector<TensorId>* ids : {&plan.cached, &plan.inputs, &plan.outputs}) {
      for (const TensorId id : *ids) {
        member(id).external = true;
        if (!graph_.tensor(id).dynamic) externals_.push_back(id);
      }
    }
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      for (const TensorId id : plan.steps[step].inputs) touch(id, step);
      for (const TensorId id : plan.steps[step].outputs) touch(id, step);
    }
  }

  /// Accepts `alias` if that is safe. Aliases must be considered in the order of their steps.
  void consider(const MemoryAlias& alias, const Step& step, size_t step_index) {
    const Member& output = member(alias.output);
    if (!member(alias.input).used || output.external || output.parent != TensorId::none) return;
    const auto [root, offset] = locate(alias.input);
    switch (alias.kind) {
      case MemoryAlias::Kind::overwrite:
        if (may_overwrite(root, alias.input, step, step_index)) {
          attach(alias.output, root, offset);
        }
        break;
      case MemoryAlias::Kind::output_in_input:
        attach(alias.output, root, offset + alias.offset);
        break;
      case MemoryAlias::Kind::input_in_output:
        if (root != alias.output && !member(root).external &&
            size_of(root) == size_of(alias.input)) {
          attach(root, alias.output, alias.offset);
        }
        break;
    }
  }

  MemoryPlan place(bool shares_memory) && {
    MemoryPlan plan{.externals = std::move(externals_)};
    plan.placements.resize(members_.size());
    stack_blocks(shares_memory, plan);
    for (size_t i = 0; i < plan.externals.size(); ++i) {
      plan.placements[index_of(plan.externals[i])].root = plan.blocks.size() + i;
    }
    for (size_t i = 0; i < members_.size(); ++i) {
      if (!members_[i].used) continue;
      const auto [root, offset] = locate(static_cast<TensorId>(i));
      plan.placements[i] = {plan.placements[index_of(root)].root, offset};
    }
    std::vector<size_t> offsets(plan.blocks.size());
    plan.arena_bytes = plan.stack({}, offsets);
    return plan;
  }

 private:
  struct Member {
    TensorId parent = TensorId::none;
    Dim offset;
    /// The first and last step that use the tensor; for a root, any tensor of its group.
    size_t first = 0;
    size_t last = 0;
    bool used = false;
    bool external = false;
  };

  Member& member(TensorId id) { return members_[index_of(id)]; }
  Dim size_of(TensorId id) const { return graph_.tensor(id).byte_size(); }

  /// Makes a block for each root in the arena, in the order of a good packing for the example.
  void stack_blocks(bool shares_memory, MemoryPlan& plan) {
    std::vector<TensorId> roots;
    std::vector<ArenaBlock> blocks;
    for (size_t i = 0; i < members_.size(); ++i) {
      const Member& m = members_[i];
      if (!m.used || m.external || m.parent != TensorId::none) continue;
      roots.push_back(static_cast<TensorId>(i));
      blocks.push_back({graph_.info(roots.back()).byte_size(), m.first, m.last});
    }
    plan.live_bytes = peak_live_bytes(blocks);
    if (shares_memory) assign_offsets(blocks);
    std::vector<size_t> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t i) { return blocks[i].offset; });
    Skyline skyline;
    for (const size_t i : order) {
      const size_t number = plan.placements[index_of(roots[i])].root = plan.blocks.size();
      plan.blocks.push_back(
          shares_memory
              ? MemoryPlan::Block{size_of(roots[i]),
                                  skyline.cover(blocks[i].first, blocks[i].last, number)}
              : MemoryPlan::Block{size_of(roots[i]) + kReadSlack, skyline.cover(0, 0, number)});
    }
  }

  /// Records that `step` uses `id`. Constants and dynamic tensors have memory of their own.
  void touch(TensorId id, size_t step) {
    if (id == TensorId::none || graph_.tensor(id).constant || graph_.tensor(id).dynamic) return;
    Member& m = member(id);
    if (!m.used) m.first = step;
    m.last = step;
    m.used = true;
  }

  /// The root of `id`'s group, and the offset of `id` in it.
  std::pair<TensorId, Dim> locate(TensorId id) {
    TensorId root = id;
    Dim offset;
    for (; member(root).parent != TensorId::none; root = member(root).parent) {
      offset = offset + member(root).offset;
    }
    return {root, offset};
  }

  /// True when the group is in the arena, no later step uses it, and `step` reads it only as
  /// `input`.
  bool may_overwrite(TensorId root, TensorId input, const Step& step, size_t step_index) {
    if (member(root).external || member(root).last > step_index) return false;
    return std::ranges::none_of(step.inputs, [&](TensorId other) {
      return other != TensorId::none && other != input && locate(other).first == root;
    });
  }

  void attach(TensorId child, TensorId root, Dim offset) {
    member(child).parent = root;
    member(child).offset = offset;
    member(root).first = std::min(member(root).first, member(child).first);
    member(root).last = std::max(member(root).last, member(child).last);
  }

  const Graph& graph_;
  std::vector<Member> members_;
  std::vector<TensorId> externals_;
};

}  // namespace

size_t MemoryPlan::stack(SymbolValues values, std::span<size_t> offsets) const noexcept {
  const auto end_of = [&](size_t block) {
    return offsets[block] + round_up(static_cast<size_t>(values[blocks[block].size]), kAlignment);
  };
  size_t size = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    offsets[i] = 0;
    for (const size_t below : blocks[i].below) offsets[i] = std::max(offsets[i], end_of(below));
    size = std::max(size, end_of(i));
  }
  return size;
}

MemoryPlan place_tensors(const Plan& plan) {
  MemoryGroups groups(plan);
  for (size_t i = 0; plan.options.share_memory && i < plan.steps.size(); ++i) {
    for (const MemoryAlias& alias : plan.steps[i].aliases) groups.consider(alias, plan.steps[i], i);
  }
  return std::move(groups).place(plan.options.share_memory);
}

}  // namespace ferrule
