// A walk down a tree is a chain of loads, each of which waits for the last. So several trees are
// walked side by side, for a block of rows, while their nodes stay in the cache.
#include <algorithm>
#include <array>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "ops/classical/forest.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kWalks = 8;
constexpr size_t kTotalsPerBlock = 2048;

template <typename T>
void walk_together(const ops::Forest& forest, const ops::Branch<T>* branches,
                   std::span<const uint32_t> roots, const T* row, double* totals) noexcept {
  std::array<uint32_t, kWalks> at{};
  for (size_t i = 0; i < kWalks; ++i) at[i] = roots[std::min(i, roots.size() - 1)];
  for (uint32_t moved = 1; moved != 0;) {
    moved = 0;
#pragma GCC unroll 8
    for (uint32_t& node : at) {
      node = branches[node].step(row);
      moved |= node ^ branches[node].next[0];
    }
  }
  for (size_t i = 0; i < roots.size(); ++i) forest.count_leaf(branches[at[i]].next[1], totals);
}

class ForestKernel final : public Kernel {
 public:
  ForestKernel(const Target& target, const Shapes& shapes, const Node& node)
      : forest_(*node.op.get<ops::TreeEnsemble>().forest),
        dtype_(shapes.graph().info(node.outputs[0]).dtype),
        rows_(static_cast<size_t>(shapes[node.inputs[0]][0])),
        features_(static_cast<size_t>(shapes[node.inputs[0]][1])),
        block_rows_(divide_up(kTotalsPerBlock, std::max(forest_.bases.size(), features_ / 8))),
        tasks_(std::min(
            rows_, task_count(4 * static_cast<double>(rows_) * static_cast<double>(forest_.steps),
                              target.workers()))) {}

  ScratchSize scratch() const noexcept override {
    return {.worker = block_rows_ * forest_.bases.size() * sizeof(double)};
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int worker) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      auto* const totals = reinterpret_cast<double*>(context.scratch(worker));
      for (size_t first = rows.begin; first < rows.end; first += block_rows_) {
        const IndexRange block{first, std::min(first + block_rows_, rows.end)};
        forest_.branches.index() == 0 ? predict<float>(context, block, totals)
                                      : predict<double>(context, block, totals);
      }
    });
    return {};
  }

 private:
  template <typename T>
  void predict(const StepContext& context, IndexRange rows, double* totals) const noexcept {
    const auto* branches = std::get_if<std::vector<ops::Branch<T>>>(&forest_.branches)->data();
    const T* const input = reinterpret_cast<const T*>(context.inputs[0]) + rows.begin * features_;
    const size_t targets = forest_.bases.size();
    for (size_t r = 0; r < rows.size(); ++r) forest_.start(totals + r * targets);
    for (std::span<const uint32_t> rest = forest_.roots; !rest.empty();) {
      const auto roots = rest.first(std::min(kWalks, rest.size()));
      for (size_t r = 0; r < rows.size(); ++r) {
        walk_together(forest_, branches, roots, input + r * features_, totals + r * targets);
      }
      rest = rest.subspan(roots.size());
    }
    for (size_t r = 0; r < rows.size(); ++r) {
      forest_.finish(totals + r * targets, dtype_, context.outputs[0], rows.begin + r);
    }
  }

  const ops::Forest& forest_;
  DType dtype_;
  size_t rows_;
  size_t features_;
  size_t block_rows_;
  size_t tasks_;
};

bool covers_forest(const Graph& /*graph*/, const Node& node) {
  return node.op.is<ops::TreeEnsemble>();
}

Step make_forest_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "trees", .inputs = builder.node(id).inputs};
  step.outputs = {builder.claim(step, id)};
  builder.finish<ForestKernel>(step, std::cref(builder.node(id)));
  return step;
}

}  // namespace

extern const StepMaker forest_step = {.covers = covers_forest, .make = make_forest_step};

}  // namespace ferrule::cpu
