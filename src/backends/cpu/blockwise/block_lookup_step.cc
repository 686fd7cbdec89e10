// Rows of a block-quantized embedding table.
#include "backends/cpu/blockwise/strips.h"

namespace ferrule::cpu {
namespace {

class BlockLookupKernel final : public Kernel {
 public:
  BlockLookupKernel(const Target& /*target*/, const Shapes& shapes, const Node& node,
                    std::shared_ptr<const Strips> strips)
      : strips_(std::move(strips)),
        count_(static_cast<size_t>(shapes[node.inputs[0]].element_count())),
        depth_(static_cast<size_t>(node.op.get<ops::BlockwiseEmbedding>().format.depth)),
        has_wide_numbers_(shapes.graph().info(node.inputs[0]).dtype == DType::int64) {}

  Status run(const StepContext& context) const noexcept override {
    for (size_t i = 0; i < count_; ++i) {
      const int64_t row = has_wide_numbers_
                              ? reinterpret_cast<const int64_t*>(context.inputs[0])[i]
                              : reinterpret_cast<const int32_t*>(context.inputs[0])[i];
      if (static_cast<uint64_t>(row) >= strips_->columns)
        return {"a row number is outside the table", row};
      strips_->dequantize(static_cast<size_t>(row), depth_,
                          reinterpret_cast<float*>(context.outputs[0]) + i * depth_);
    }
    return {};
  }

 private:
  std::shared_ptr<const Strips> strips_;
  size_t count_;
  size_t depth_;
  bool has_wide_numbers_;
};

bool covers_block_lookup(const Graph& graph, const Node& node) {
  return node.op.is<ops::BlockwiseEmbedding>() &&
         graph.info(node.outputs[0]).dtype == DType::float32;
}

Refusal refuse_block_lookup(const Graph& graph, const Node& node) {
  return refuse_strips(graph, node, node.op.get<ops::BlockwiseEmbedding>().format);
}

Step make_block_lookup_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  std::shared_ptr<const Strips> strips =
      strips_of(builder, node, node.op.get<ops::BlockwiseEmbedding>().format);
  Step step{
      .name = "blockwise lookup", .inputs = {node.inputs[0]}, .packed_bytes = strips->data.size};
  step.outputs = {builder.claim(step, id)};
  builder.finish<BlockLookupKernel>(step, std::cref(node), std::move(strips));
  return step;
}

}  // namespace

extern const StepMaker block_lookup_step = {
    .covers = covers_block_lookup, .refuse = refuse_block_lookup, .make = make_block_lookup_step};

}  // namespace ferrule::cpu
