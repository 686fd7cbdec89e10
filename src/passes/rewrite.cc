#include "passes/rewrite.h"

#include <algorithm>

#include "base/interrupt.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/conv3d.h"
#include "ops/spatial/pool_nd.h"
#include "passes/rewriter.h"

namespace ferrule {

LiveNodes::LiveNodes(const Graph& graph, std::span<const TensorId> kept)
    : survives(graph.tensors.size()) {
  const auto mark = [&](std::span<const TensorId> ids) {
    for (const TensorId id : ids) {
      if (id != TensorId::none) survives[index_of(id)] = 1;
    }
  };
  mark(graph.outputs);
  mark(kept);
  uses = survives;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];

    const auto is_unused = [&](TensorId id) { return uses[index_of(id)] == 0; };
    // A node that needs a host may assign variables, so it is live even with unread outputs.
    if (!node.op.needs_host() && std::ranges::all_of(node.outputs, is_unused)) continue;
    nodes.push_back(static_cast<NodeId>(i));
    for (const TensorId id : node.inputs) {
      if (id != TensorId::none) ++uses[index_of(id)];
    }
  }
  std::ranges::reverse(nodes);
}

bool may_split_sums(const Graph& graph, const Node& node) {
  // An unfolded convolution adds its bias in a node of its own.
  return node.op.is<ops::Conv3d, ops::PoolNd>() ||
         (node.op.is<ops::Conv>() && !graph.tensor(node.inputs[1]).constant &&
          graph.info(node.inputs[1]).dtype == DType::float32);
}

void rewrite(Graph& graph, const std::set<int>& apart, DerivedConstants& derived) {
  for (const auto pass :
       {passes::keep_halves_wide, passes::fuse_quantized, passes::expand_weights,
        passes::drop_idle_resizes, passes::flatten_volume_pools, passes::cancel_transposes,
        passes::flatten_volume_convolutions, passes::recognize_activations,
        passes::specialize_layers, passes::split_transposed_convolutions,
        passes::unfold_convolutions, passes::fold_scales}) {
    check_interrupt();
    passes::Rewriter rewriter(graph, apart, derived);
    pass(rewriter);
    std::move(rewriter).apply();
  }
  graph.tensors.shrink_to_fit();
  graph.nodes.shrink_to_fit();
}

}  // namespace ferrule
