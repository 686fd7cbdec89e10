#include "formats/lowering/placeholders.h"

#include <algorithm>
#include <array>

#include "ferrule/error.h"
#include "graph/calls.h"
#include "graph/validate.h"

namespace ferrule::lowering {
namespace {

constexpr std::array<int64_t, 7> kUsualExtents = {1, 32, 64, 224, 256, 1024, 16384};

/// Returns whether any axis takes `extent`.
bool set_free_axes(Graph& graph, int64_t extent) {
  bool changed = false;
  for (const TensorId id : graph.inputs) {
    TensorDef& input = graph.tensor(id);
    Index extents = input.info.shape.extents();
    for (int axis = extents.rank() > 1 ? 1 : 0; axis < extents.rank(); ++axis) {
      if ((input.free_axes >> axis & 1U) == 0) continue;
      extents[axis] = extent;
      changed = true;
    }
    input.info.shape = Shape(extents);
  }
  return changed;
}

/// A window that is larger than its input gives no error, only an empty result.
bool has_empty_output(const Graph& graph) {
  return std::ranges::any_of(graph.outputs, [&](TensorId id) {
    return !graph.tensor(id).dynamic && graph.info(id).shape.element_count() == 0;
  });
}

bool takes(const Module& module, Graph graph, int64_t extent) {
  try {
    set_free_axes(graph, extent);
    CallShapes calls(module);
    infer_shapes(graph, &calls);
    return !has_empty_output(graph);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::cancelled) throw;
    return false;
  }
}

}  // namespace

void choose_placeholders(const Module& module, Graph& main) {
  if (!set_free_axes(main, 1)) return;
  const auto* const found = std::ranges::find_if(
      kUsualExtents, [&](int64_t extent) { return takes(module, main, extent); });
  if (found != kUsualExtents.end()) set_free_axes(main, *found);
}

}  // namespace ferrule::lowering
