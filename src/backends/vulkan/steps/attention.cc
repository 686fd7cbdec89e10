// Fuses the two matrix products and the softmax of an attention, so that its scores, which grow
// with the square of the length, never reach memory.
#include <cmath>

#include "backends/vulkan/steps/chain.h"
#include "backends/vulkan/steps/matmul.h"
#include "base/arithmetic.h"
#include "ops/core/broadcast.h"
#include "ops/elementwise/compare.h"
#include "ops/linear/matmul.h"
#include "ops/reduction/softmax.h"

namespace ferrule::vulkan {
namespace {

/// With these, an invocation's sums fit its registers, and its loops stay short.
constexpr int64_t kWidestHead = 128;
constexpr int64_t kMostKeys = 8192;

struct Mask {
  int kind = kNoMask;
  TensorId tensor = TensorId::none;
  float replacement = 0;
};

/// Takes a product or quotient with a constant, and returns the factor.
float take_scale(const Graph& graph, Chain& chain) {
  for (const ops::BinaryKind kind : {ops::BinaryKind::mul, ops::BinaryKind::div}) {
    const std::optional<float> value = scalar_constant(graph, chain.partner(kind));
    if (!value || !std::isnormal(*value) || !std::isnormal(1 / *value) || !chain.keeps_shape())
      continue;
    chain.take(chain.next());
    return kind == ops::BinaryKind::mul ? *value : 1 / *value;
  }
  return 1;
}

Mask take_mask(const StepBuilder& builder, Chain& chain) {
  Mask mask{kAddedMask, chain.partner(ops::BinaryKind::add)};
  if (const auto* select = builder.as<ops::Select>(chain.next());
      select != nullptr && !select->by_rows) {
    const std::vector<TensorId>& inputs = builder.node(chain.next()).inputs;
    const bool keeps_true = inputs[1] == chain.end();
    if (const auto value = scalar_constant(builder.graph(), inputs[keeps_true ? 2 : 1])) {
      mask = {keeps_true ? kReplaceWhereFalse : kReplaceWhereTrue, inputs[0], *value};
    }
  }
  if (mask.tensor == TensorId::none || !chain.keeps_shape()) return {};
  chain.take(chain.next());
  return mask;
}

/// Takes Select(weights != weights, 0, weights), with which PyTorch empties fully masked rows.
bool take_nan_test(const StepBuilder& builder, Chain& chain) {
  const TensorId weights = chain.end();
  const std::span<const NodeId> readers = builder.readers(weights);
  if (readers.size() != 3 || readers[0] != readers[1]) return false;
  const auto* test = builder.as<ops::Compare>(readers[0]);
  const Node& select = builder.node(readers[2]);
  if (test == nullptr || test->relation != ops::Relation::not_equal ||
      !select.op.is<ops::Select>() ||
      builder.sole_reader(builder.node(readers[0]).outputs[0]) != readers[2] ||
      select.inputs[2] != weights || scalar_constant(builder.graph(), select.inputs[1]) != 0.0F ||
      builder.info(select.outputs[0]).shape != builder.info(weights).shape) {
    return false;
  }
  chain.take(readers[0]);
  chain.take(readers[2]);
  return true;
}

/// Whether the rows of `matrices` suit the shader.
bool is_head(const StepBuilder& builder, const Matrices& matrices) {
  const int axis = matrices.transposed ? -2 : -1;
  return builder.is_fixed(matrices.tensor, axis) && matrices.columns % 4 == 0 &&
         matrices.columns <= kWidestHead;
}

void describe_mask(const Shape& mask, const Shape& scores, AttentionParameters& p) {
  const int rank = scores.rank();
  const Index strides = ops::broadcast_strides(mask.extents(), rank);
  std::vector<Loop> nest(rank - 2);
  for (int axis = 0; axis < rank - 2; ++axis) nest[axis] = {scores[axis], strides[axis]};
  p.loops = loops_of(nest);
  p.mask_row = narrow(strides[rank - 2]);
  p.mask_column = narrow(strides[rank - 1]);
}

}  // namespace

std::optional<std::string> fuse_attention(StepBuilder& builder, const Node& node) {
  if (!node.op.is<ops::BatchMatMul>() || builder.info(node.inputs[1]).dtype != DType::float32 ||
      !builder.features().fourth_input) {
    return {};
  }
  const Graph& graph = builder.graph();
  const TensorId scores = node.outputs[0];
  Chain chain(builder, scores);
  const float scale = take_scale(graph, chain);
  const Mask mask = take_mask(builder, chain);
  const auto* softmax = builder.as<ops::Softmax>(chain.next());
  if (softmax == nullptr || softmax->beta != 1) return {};
  chain.take(chain.next());
  const bool drops_nan = take_nan_test(builder, chain);
  if (builder.as<ops::BatchMatMul>(chain.next()) == nullptr) return {};

  const MatrixProduct scoring = examine_matrix_product(graph, node);
  const MatrixProduct mixing = examine_matrix_product(graph, builder.node(chain.next()));
  if (mixing.left.tensor != chain.end() || mixing.left.transposed ||
      mixing.batches != scoring.batches || scoring.packs_right(graph) ||
      mixing.packs_right(graph) || builder.info(mixing.right.tensor).dtype != DType::float32 ||
      !is_head(builder, scoring.left) || !is_head(builder, mixing.right) ||
      !builder.is_at_most(scores, -1, kMostKeys)) {
    return {};
  }
  chain.take(chain.next());
  chain.claim();

  const Arranged queries = arrange(builder, scoring, scoring.left);
  const Arranged keys = arrange(builder, scoring, scoring.right);
  const Arranged values = arrange(builder, mixing, mixing.right);
  AttentionParameters p{.rows = narrow(scoring.left.rows),
                        .depth = narrow(scoring.left.columns),
                        .keys = narrow(scoring.right.columns),
                        .width = narrow(mixing.right.columns),
                        .a_batch = queries.batch_stride,
                        .b_batch = keys.batch_stride,
                        .c_batch = values.batch_stride,
                        .scale = scale,
                        .replacement = mask.replacement};
  const bool is_masked = mask.kind != kNoMask;
  describe_mask(is_masked ? builder.info(mask.tensor).shape : Shape(), builder.info(scores).shape,
                p);
  const int quads = divide_up(p.width, 4 * kAttentionLanes);
  const int rows = p.rows == 1 ? 1 : (quads > 2 ? 2 : 4);
  builder.dispatch(
      {{"attention"},
       {rows, quads, flag(builder.has_whole_quads(scores)), mask.kind, flag(drops_nan)},
       {builder.output(chain.end()), queries.operand, keys.operand, values.operand,
        is_masked ? builder.input(mask.tensor) : Operand{}},
       parameter_bytes(p),
       int64_t{p.loops.count} * divide_up(p.rows, rows * kGroupSize / kAttentionLanes),
       int64_t{rows} * divide_up(p.keys, 4 * kAttentionLanes) * (p.depth + p.width) / 4});
  return "attention";
}

}  // namespace ferrule::vulkan
