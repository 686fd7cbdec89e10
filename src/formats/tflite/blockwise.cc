#include "formats/tflite/blockwise.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "formats/tflite/tensors.h"
#include "ops/linear/blockwise.h"
#include "ops/linear/embedding.h"
#include "ops/linear/matmul.h"

namespace ferrule::tflite {
namespace {

constexpr size_t kWeights = 1;

/// Null unless `number` is that of a constant in the file.
const Tensor* constant_at(const fb::Graph& stored, const Graph& graph, int32_t number) {
  if (number < 0 || std::cmp_greater_equal(number, size_of(stored.tensors()))) return nullptr;
  return graph.tensor(TensorId{number}).constant.get();
}

void check_blocks(const fb::Graph& stored, const Graph& graph, const fb::Blocks& blocks) {
  if (size_of(blocks.shape()) > 0) {
    fail(ErrorCode::unsupported, "its weights are quantized in blocks of several axes");
  }
  if (constant_at(stored, graph, blocks.scales()) == nullptr) {
    fail(ErrorCode::invalid_model, "the scales of its weights, tensor {}, are not a constant",
         blocks.scales());
  }
  // Writers that have no zero points say -1, or leave the field at 0.
  const Tensor* zero_points = constant_at(stored, graph, blocks.zero_points());
  if (zero_points != nullptr && blocks.zero_points() > 0 &&
      std::ranges::any_of(zero_points->bytes(), [](std::byte b) { return b != std::byte{0}; })) {
    fail(ErrorCode::unsupported, "its blocks have zero points; quantize them symmetrically");
  }
}

}  // namespace

void apply_block_scales(const fb::Graph& stored, const Graph& graph, Node& node) {
  const auto blocks_at = [&](TensorId id) {
    const bool is_stored = id != TensorId::none && graph.tensor(id).source_id >= 0;
    return is_stored ? blocks_of(*stored.tensors()->Get(static_cast<uint32_t>(id))) : nullptr;
  };
  const auto count = std::ranges::count_if(node.inputs, blocks_at) +
                     std::ranges::count_if(node.outputs, blocks_at);
  if (count == 0) return;
  const bool takes_blocks = node.op.is<ops::FullyConnected, ops::Embedding>();
  if (!takes_blocks || count > 1 || node.inputs.size() <= kWeights ||
      blocks_at(node.inputs[kWeights]) == nullptr) {
    fail(ErrorCode::unsupported,
         "it has a block-wise quantized tensor, which only the weights of FULLY_CONNECTED and "
         "EMBEDDING_LOOKUP can be");
  }
  const fb::Blocks& blocks = *blocks_at(node.inputs[kWeights]);
  check_blocks(stored, graph, blocks);
  node.inputs.insert(node.inputs.begin() + kWeights + 1,
                     {TensorId{blocks.scales()}, TensorId::none});
  const Shape& weights = graph.info(node.inputs[kWeights]).shape;
  const ops::BlockFormat format{weights.rank() == 2 ? weights[1] : 0, blocks.size()};
  if (const auto* dense = node.op.as<ops::FullyConnected>()) {
    node.op = ops::BlockwiseFullyConnected{format, ops::BlockInput::by_row, dense->keep_dims,
                                           dense->activation};
  } else {
    node.op = ops::BlockwiseEmbedding{format};
  }
}

}  // namespace ferrule::tflite
