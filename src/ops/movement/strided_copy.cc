// Reduces a strided copy to the fewest loops, in the order that suits the cache.
#include <algorithm>
#include <array>

#include "kernels/movement/strided_copy.h"
#include "ops/movement/common.h"

namespace ferrule::ops::movement {
namespace {

/// Loops with strides in bytes, the innermost first, round a copy of `run` adjacent bytes.
struct LoopNest {
  std::array<kernels::CopyLoop, kMaxLoops> loops;
  size_t depth = 0;
  int64_t run = 0;
};

/// Drops loops that go round once, and merges those that continue each other.
LoopNest simplify(std::span<const CopyAxis> axes, int64_t element_size) noexcept {
  LoopNest nest{.run = element_size};
  for (size_t i = axes.size(); i-- > 0;) {
    if (axes[i].count == 1) continue;
    const kernels::CopyLoop loop{axes[i].count, axes[i].to_stride * element_size,
                                 axes[i].from_stride * element_size};
    kernels::CopyLoop* inner = nest.depth == 0 ? nullptr : &nest.loops[nest.depth - 1];
    if (inner == nullptr && loop.to_stride == nest.run && loop.from_stride == nest.run) {
      nest.run *= loop.count;
    } else if (inner != nullptr && loop.to_stride == inner->to_stride * inner->count &&
               loop.from_stride == inner->from_stride * inner->count) {
      inner->count *= loop.count;
    } else {
      nest.loops[nest.depth++] = loop;
    }
  }
  return nest;
}

}  // namespace

void copy_strided(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes,
                  DType dtype) noexcept {
  if (std::ranges::any_of(axes, [](const CopyAxis& axis) { return axis.count == 0; })) return;
  LoopNest nest = simplify(axes, static_cast<int64_t>(dtype_size(dtype)));
  if (nest.depth == 0) return copy_bytes(to, from, nest.run);
  // The loop that reads adjacent bytes joins the innermost, which writes them.
  const std::span outer = std::span(nest.loops).subspan(1, nest.depth - 1);
  const auto reader = std::ranges::find(outer, nest.run, &kernels::CopyLoop::from_stride);
  if (reader != outer.end()) std::rotate(outer.begin(), reader, reader + 1);
  kernels::copy_loops(to, from, std::span(nest.loops).first(nest.depth), nest.run);
}

}  // namespace ferrule::ops::movement
