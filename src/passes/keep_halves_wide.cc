// An importer computes each float16 operator in float32, between a widening of its inputs and a
// narrowing of its result. Here each reader gets the float32 result itself, so the casts drop out,
// and what is left fuses as a float32 model does.
#include <algorithm>
#include <map>

#include "ops/elementwise/compare.h"
#include "ops/movement/blocks.h"
#include "ops/movement/by_element.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/reverse.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "passes/rewriter.h"
#include "tensor/convert.h"

namespace ferrule::passes {
namespace {

bool only_moves_values(const Op& op) {
  using namespace ops;  // NOLINT(google-build-using-namespace)
  return op.is<BroadcastTo, Concat, ExpandDims, Gather, GatherElements, GatherNd, MirrorPad, Pad,
               Reshape, Reverse, Select, Slice, SpaceToDepth, Split, Squeeze, StridedSlice, Tile,
               Transpose>();
}

class HalfWidener {
 public:
  explicit HalfWidener(Rewriter& rewriter) : rewriter_(rewriter) {}

  void visit(const Node& node) {
    const auto has_wide_form = [&](TensorId id) { return wide_.contains(id); };
    if (const auto* convert = node.op.as<ops::Convert>()) {
      follow_cast(node, *convert);
    } else if (only_moves_values(node.op) && std::ranges::any_of(node.inputs, has_wide_form)) {
      move_wide_values(node);
    }
  }

 private:
  bool is_half(TensorId id) const {
    return id != TensorId::none && rewriter_.info(id).dtype == DType::float16;
  }

  void follow_cast(const Node& node, const ops::Convert& convert) {
    const TensorId input = node.inputs[0];
    const TensorId output = node.outputs[0];
    if (convert.may_skip_rounding) wide_.emplace(output, input);
    if (!is_half(input) || rewriter_.info(output).dtype != DType::float32) return;
    const auto [known, is_first] = wide_.emplace(input, output);
    // A reshape that changes nothing, which cancel_transposes() removes.
    if (!is_first)
      rewriter_.emit(node, {reshape_to(rewriter_.dims(output)), {known->second}, {output}});
  }

  void move_wide_values(const Node& node) {
    Node twin{node.op, node.inputs};
    for (TensorId& id : twin.inputs) {
      if (is_half(id)) id = wide_form(node, id);
    }
    for (const TensorId id : node.outputs) twin.outputs.push_back(wide_[id] = add_wide_tensor(id));
    rewriter_.emit(node, std::move(twin));
    for (const TensorId id : node.outputs)
      rewriter_.emit(node, {ops::Convert{}, {wide_.at(id)}, {id}});
  }

  TensorId wide_form(const Node& reader, TensorId half) {
    if (const auto known = wide_.find(half); known != wide_.end()) return known->second;
    if (rewriter_.constant(half)) {
      return rewriter_.derive("widened", {DType::float32, rewriter_.shape(half)}, {&half, 1},
                              [](std::span<const Tensor* const> sources) {
                                return convert(*sources[0], DType::float32);
                              });
    }
    const TensorId wide = wide_[half] = add_wide_tensor(half);
    rewriter_.emit(reader, {ops::Convert{}, {half}, {wide}});
    return wide;
  }

  TensorId add_wide_tensor(TensorId half) {
    return rewriter_.add_tensor({rewriter_.tensor(half).name, {DType::float32}},
                                rewriter_.dims(half));
  }

  Rewriter& rewriter_;
  /// For a float16 tensor, the float32 one that has its values, perhaps unrounded.
  std::map<TensorId, TensorId> wide_;
};

}  // namespace

void keep_halves_wide(Rewriter& rewriter) {
  HalfWidener widener(rewriter);
  for (const Node* node : rewriter.nodes()) widener.visit(*node);
}

}  // namespace ferrule::passes
