#include <algorithm>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/reference/reference_backend.h"

namespace ferrule::cpu {
namespace {

/// Joins whole tensors end to end, or cuts one into such pieces. A piece that the planner has
/// already put in its place costs nothing.
class PiecesKernel final : public Kernel {
 public:
  PiecesKernel(std::vector<size_t> sizes, bool joins) : sizes_(std::move(sizes)), joins_(joins) {}

  Status run(const StepContext& context) const noexcept override {
    size_t offset = 0;
    for (size_t i = 0; i < sizes_.size(); offset += sizes_[i++]) {
      const std::byte* from = joins_ ? context.inputs[i] : context.inputs[0] + offset;
      std::byte* to = joins_ ? context.outputs[0] + offset : context.outputs[i];
      if (from != to && sizes_[i] > 0) std::memcpy(to, from, sizes_[i]);
    }
    return {};
  }

 private:
  std::vector<size_t> sizes_;
  bool joins_;
};

bool is_outermost(const Shape& whole, int64_t axis) {
  return whole.product(0, static_cast<int>(axis < 0 ? axis + whole.rank() : axis)) == 1;
}

bool joins_end_to_end(const Lowering& lowering, NodeId id) {
  const auto* concat = lowering.as<ops::Concat>(id);
  const Node& node = lowering.node(id);
  const TensorInfo& output = lowering.info(node.outputs[0]);
  return concat != nullptr && is_outermost(output.shape, concat->axis) &&
         std::ranges::all_of(node.inputs, [&](TensorId input) {
           return lowering.info(input).quantization == output.quantization;
         });
}

bool cuts_end_to_end(const Lowering& lowering, NodeId id) {
  const Node& node = lowering.node(id);
  const Shape& whole = lowering.info(node.inputs[0]).shape;
  if (lowering.as<ops::Split>(id) != nullptr) {
    // The axis is the first on which a piece differs from the whole.
    const Shape& piece = lowering.info(node.outputs[0]).shape;
    const auto* split = lowering.as<ops::Split>(id);
    if (split->drop_axis) return node.inputs.size() == 1 && is_outermost(whole, split->axis);
    const auto axis = std::ranges::mismatch(whole, piece).in1 - whole.begin();
    return node.outputs.size() == 1 || is_outermost(whole, axis);
  }
  return lowering.as<ops::Reshape>(id) != nullptr || lowering.as<ops::Squeeze>(id) != nullptr ||
         lowering.as<ops::ExpandDims>(id) != nullptr;
}

}  // namespace

Step lower_movement(Lowering& lowering, NodeId id) {
  const Node& node = lowering.node(id);
  Step step{.name = "view", .inputs = node.inputs, .outputs = node.outputs};
  lowering.claim(step, id);
  const bool joins = joins_end_to_end(lowering, id);
  if (!joins && !cuts_end_to_end(lowering, id)) {
    // The families' own code copies whole runs, which is all that a kernel could do.
    step = make_reference_step(lowering.graph(), id);
    step.name = "copy";
    return step;
  }
  if (!joins) step.inputs.resize(1);
  std::vector<size_t> sizes;
  size_t offset = 0;
  for (const TensorId piece : joins ? node.inputs : node.outputs) {
    step.overlays.push_back(
        joins ? Overlay{Overlay::Kind::input_in_output, piece, node.outputs[0], offset}
              : Overlay{Overlay::Kind::output_in_input, node.inputs[0], piece, offset});
    offset += sizes.emplace_back(lowering.info(piece).byte_size());
  }
  step.kernel = std::make_shared<PiecesKernel>(std::move(sizes), joins);
  return step;
}

}  // namespace ferrule::cpu
