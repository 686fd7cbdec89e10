#include <numeric>

#include "ops/movement/transpose.h"
#include "ops/spatial/resize_axis.h"
#include "passes/rewriter.h"

namespace ferrule::passes {

void drop_idle_resizes(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    const auto* resize = node->op.as<ops::ResizeAxis>();
    if (resize == nullptr || resize->method.map == ops::SourceMap::crop ||
        resize->method.map == ops::SourceMap::end_of_pixel) {
      continue;
    }
    const Shape& shape = rewriter.shape(node->inputs[0]);
    const bool is_scaled = node->inputs.size() > 2 && node->inputs[2] != TensorId::none;
    const auto resized = [&](TensorId id) { return rewriter.dims(id)[resize->axis]; };
    // A guard is worth it for a fixed axis, such as the channels, whose size an exporter computes.
    const Dim before = resized(node->inputs[0]);
    const Dim after = resized(node->outputs[0]);
    if (is_scaled || !(before.is_constant() ? guard_equal(before, after) : before == after))
      continue;
    // An identity transpose, which cancel_transposes() removes.
    std::vector<int64_t> axes(static_cast<size_t>(shape.rank()));
    std::iota(axes.begin(), axes.end(), 0);
    rewriter.emit(
        *node, {ops::Transpose{}, {node->inputs[0], rewriter.add_integers(axes)}, node->outputs});
  }
}

}  // namespace ferrule::passes
