#include "compiler/memory_plan.h"

#include <algorithm>
#include <utility>

#include "base/aligned_buffer.h"
#include "base/arena.h"
#include "base/arithmetic.h"

namespace ferrule {
namespace {

/// Groups the tensors that share memory through an accepted MemoryAlias. Each group is a tree: a
/// tensor lies at an offset in its parent, and the root is either one block of the arena or an
/// external tensor (an input or output of the plan).
class MemoryGroups {
 public:
  explicit MemoryGroups(const Plan& plan) : graph_(*plan.graph), members_(graph_.tensors.size()) {
    for (const TensorId id : plan.inputs) member(id).external = true;
    for (const TensorId id : plan.outputs) member(id).external = true;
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

  void place(Plan& plan) {
    std::vector<TensorId> roots;
    std::vector<ArenaBlock> blocks;
    for (size_t i = 0; i < members_.size(); ++i) {
      const Member& m = members_[i];
      if (!m.used || m.external || m.parent != TensorId::none) continue;
      roots.push_back(static_cast<TensorId>(i));
      blocks.push_back({size_of(roots.back()), m.first, m.last});
    }
    plan.live_bytes = peak_live_bytes(blocks);
    plan.arena_bytes = plan.request.share_memory ? assign_offsets(blocks) : line_up(blocks);

    plan.placements.resize(members_.size());
    for (size_t i = 0; i < roots.size(); ++i) {
      plan.placements[index_of(roots[i])].offset = blocks[i].offset;
    }
    for (size_t i = 0; i < members_.size(); ++i) {
      if (!members_[i].used) continue;
      const auto [root, offset] = locate(static_cast<TensorId>(i));
      plan.placements[i] =
          member(root).external
              ? Placement{root, offset}
              : Placement{TensorId::none, plan.placements[index_of(root)].offset + offset};
    }
  }

 private:
  struct Member {
    TensorId parent = TensorId::none;
    size_t offset = 0;
    /// The first and last step that use the tensor; for a root, any tensor of its group.
    size_t first = 0;
    size_t last = 0;
    bool used = false;
    bool external = false;
  };

  Member& member(TensorId id) { return members_[index_of(id)]; }
  size_t size_of(TensorId id) const { return graph_.info(id).byte_size(); }

  /// Records that `step` uses `id`. Constants and dynamic tensors have memory of their own.
  void touch(TensorId id, size_t step) {
    if (id == TensorId::none || graph_.tensor(id).constant || graph_.tensor(id).dynamic) return;
    Member& m = member(id);
    if (!m.used) m.first = step;
    m.last = step;
    m.used = true;
  }

  /// The root of `id`'s group, and the offset of `id` in it.
  std::pair<TensorId, size_t> locate(TensorId id) {
    TensorId root = id;
    size_t offset = 0;
    for (; member(root).parent != TensorId::none; root = member(root).parent) {
      offset += member(root).offset;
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

  void attach(TensorId child, TensorId root, size_t offset) {
    member(child).parent = root;
    member(child).offset = offset;
    member(root).first = std::min(member(root).first, member(child).first);
    member(root).last = std::max(member(root).last, member(child).last);
  }

  /// Places the blocks end to end, with no reuse, and returns the size of the arena.
  static size_t line_up(std::span<ArenaBlock> blocks) {
    size_t end = 0;
    for (ArenaBlock& block : blocks) {
      block.offset = end;
      end += round_up(block.size + kReadSlack, kAlignment);
    }
    return end;
  }

  const Graph& graph_;
  std::vector<Member> members_;
};

}  // namespace

void place_tensors(Plan& plan) {
  MemoryGroups groups(plan);
  for (size_t i = 0; plan.request.share_memory && i < plan.steps.size(); ++i) {
    for (const MemoryAlias& alias : plan.steps[i].aliases) groups.consider(alias, plan.steps[i], i);
  }
  groups.place(plan);
}

}  // namespace ferrule
