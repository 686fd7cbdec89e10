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
    if (is_scaled || shape != rewriter.shape(node->outputs[0])) continue;
    // An identity transpose, which cancel_transposes() removes.
    std::vector<int64_t> axes(static_cast<size_t>(shape.rank()));
    std::iota(axes.begin(), axes.end(), 0);
    rewriter.emit(
        *node, {ops::Transpose{}, {node->inputs[0], rewriter.add_integers(axes)}, node->outputs});
  }
}

}  // namespace ferrule::passes
