// Fuses the two matrix products and the softmax of an attention into one step, so that only a few
// rows of one head's scores are in memory at a time.
#include "backends/cpu/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/task_grid.h"
#include "backends/cpu/elementwise/maps.h"
#include "backends/cpu/gemm/matrix_product.h"
#include "base/fail.h"
#include "kernels/attention/cache.h"
#include "kernels/attention/rows.h"
#include "kernels/elementwise/select.h"
#include "ops/core/broadcast.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/linear/matmul.h"
#include "ops/reduction/softmax.h"

namespace ferrule::cpu {
namespace {

/// A node between the first product and the softmax: a Binary node that scales or masks the scores,
/// or a Select node that replaces some of them.
struct Adjustment {
  NodeId node;
  /// Nothing for a Select node.
  std::optional<BinaryMap> map;
  /// Whether the other operand comes before the scores.
  bool other_is_left = false;
  /// A Select node's condition, then the other operand.
  std::vector<TensorId> operands;
};

struct Pattern {
  std::vector<Adjustment> adjustments;
  /// Whether the last adjustment is a plain addition, as of a mask.
  bool ends_with_addition = false;
  NodeId softmax = NodeId::none;
  /// The test for NaN and the Select node, if the softmax's NaNs are replaced by `nan_value`.
  /// PyTorch does that for rows in which every score is masked.
  std::vector<NodeId> nan_nodes;
  float nan_value = 0;
  NodeId second_product = NodeId::none;
};

std::optional<Adjustment> match_adjustment(const StepBuilder& builder, NodeId id, TensorId scores) {
  if (id == NodeId::none) return {};
  const Node& node = builder.node(id);
  if (builder.info(node.outputs[0]).shape != builder.info(scores).shape) return {};
  if (const auto* select = builder.as<ops::Select>(id); select != nullptr && !select->by_rows) {
    const bool is_left = node.inputs[1] != scores;
    return Adjustment{id, {}, is_left, {node.inputs[0], node.inputs[is_left ? 1 : 2]}};
  }
  std::optional<BinaryMap> map = binary_map(builder.isa(), builder.graph(), node);
  if (!map) return {};
  const bool is_left = node.inputs[0] != scores;
  return Adjustment{id, std::move(map), is_left, {node.inputs[is_left ? 0 : 1]}};
}

/// Matches Select(weights != weights, constant, weights), and returns its result or else `weights`.
TensorId match_nan_replacement(const StepBuilder& builder, TensorId weights, Pattern& pattern) {
  const std::span<const NodeId> readers = builder.readers(weights);
  if (builder.uses(weights) != 3 || readers.size() != 3 || readers[0] != readers[1]) return weights;
  const auto* test = builder.as<ops::Compare>(readers[0]);
  if (test == nullptr || test->relation != ops::Relation::not_equal) return weights;
  const TensorId is_nan = builder.node(readers[0]).outputs[0];
  const Node& select = builder.node(readers[2]);
  if (!select.op.is<ops::Select>() || builder.sole_reader(is_nan) != readers[2] ||
      select.inputs[2] != weights || builder.info(select.inputs[1]).shape.element_count() != 1 ||
      builder.constant(select.inputs[1]) == nullptr ||
      builder.info(select.outputs[0]).shape != builder.info(weights).shape) {
    return weights;
  }
  pattern.nan_nodes = {readers[0], readers[2]};
  pattern.nan_value = builder.constant(select.inputs[1])->values<float>()[0];
  return select.outputs[0];
}

std::optional<Pattern> match(const StepBuilder& builder, NodeId first_product) {
  TensorId scores = builder.node(first_product).outputs[0];
  const Shape& shape = builder.info(scores).shape;
  if (builder.info(scores).dtype != DType::float32) return {};
  Pattern pattern;
  while (auto adjustment = match_adjustment(builder, builder.sole_reader(scores), scores)) {
    scores = builder.node(adjustment->node).outputs[0];
    const auto* op = builder.as<ops::Binary>(adjustment->node);
    pattern.ends_with_addition =
        op != nullptr && op->kind == ops::BinaryKind::add && op->activation == Activation::none;
    pattern.adjustments.push_back(std::move(*adjustment));
  }
  pattern.softmax = builder.sole_reader(scores);
  if (builder.as<ops::Softmax>(pattern.softmax) == nullptr) return {};
  scores = match_nan_replacement(builder, builder.node(pattern.softmax).outputs[0], pattern);
  pattern.second_product = builder.sole_reader(scores);
  const auto* product = builder.as<ops::BatchMatMul>(pattern.second_product);
  if (product == nullptr || product->transpose_left) return {};
  const Node& node = builder.node(pattern.second_product);
  const Shape& result = builder.info(node.outputs[0]).shape;
  const bool keeps_batches =
      result.rank() == shape.rank() && std::equal(shape.begin(), shape.end() - 1, result.begin());
  if (node.inputs[0] != scores || !keeps_batches) return {};
  return pattern;
}

/// PyTorch scales all the keys before the product. Scaling the scores instead saves a pass over
/// the cache. Returns the keys as they were before, or else TensorId::none.
TensorId match_scaled_keys(const StepBuilder& builder, NodeId product, Pattern& pattern) {
  const TensorId scaled = builder.node(product).inputs[1];
  const NodeId id = builder.private_producer(scaled);
  const auto* op = builder.as<ops::Binary>(id);
  if (op == nullptr || op->kind != ops::BinaryKind::mul || op->activation != Activation::none)
    return TensorId::none;
  const Node& node = builder.node(id);
  const Shape& shape = builder.info(node.inputs[1]).shape;
  const Tensor* factor = shape.element_count() == 1 ? builder.constant(node.inputs[1]) : nullptr;
  std::optional<BinaryMap> map = binary_map(builder.isa(), builder.graph(), node);
  // A factor far from 1 may be what keeps the products finite.
  if (factor == nullptr || !map || builder.dims(node.inputs[0]) != builder.dims(scaled) ||
      !(factor->values<float>()[0] >= 0x1p-8F && factor->values<float>()[0] <= 1)) {
    return TensorId::none;
  }
  pattern.adjustments.insert(pattern.adjustments.begin(),
                             {id, std::move(map), false, {node.inputs[1]}});
  return node.inputs[0];
}

Matrices broadcast_to(const Shape& shape, const Shape& scores) {
  const int rank = scores.rank();
  const Index strides = ops::broadcast_strides(shape.extents(), rank);
  return {.batches = Index(std::span(scores.begin(), scores.end() - 2)),
          .batch_strides = Index(std::span(strides.begin(), strides.end() - 2)),
          .vector_stride = strides[rank - 2],
          .depth_stride = strides[rank - 1]};
}

struct Attention {
  MatrixOperand queries;
  MatrixOperand keys;
  MatrixOperand values;
  MatrixOperand result;
  Pattern pattern;
};

/// The step's inputs are the queries, the keys, the values, and the operands of the adjustments.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Target& target, const Shapes& shapes, const Attention& attention)
      : queries_(attention.queries.bound(shapes)),
        keys_(attention.keys.bound(shapes)),
        values_(attention.values.bound(shapes)),
        result_(attention.result.bound(shapes)),
        length_(keys_.count),
        cache_kernels_(target.kernels<kernels::CacheKernels>()),
        pattern_(attention.pattern),
        row_kernels_(target.kernels<kernels::RowKernels>()),
        select_(target.kernels<kernels::SelectKernels>().for_size(sizeof(float))),
        beta_(shapes.graph().node(pattern_.softmax).op.get<ops::Softmax>().beta),
        stage_(output_stage({DType::float32}, Activation::none)),
        scores_at_(scratch_.reserve(std::min(result_.count, MatrixProduct::kBlockRows) * length_ *
                                    sizeof(float))),
        row_blocks_(divide_up(result_.count, MatrixProduct::kBlockRows)) {
    for (const Adjustment& adjustment : pattern_.adjustments) {
      for (const TensorId id : adjustment.operands) {
        operands_.push_back(broadcast_to(shapes[id], shapes[attention.queries.result]));
      }
    }
    const size_t heads = result_.batch_count();
    auto cycles = static_cast<double>(heads * result_.count * length_) * 2;
    if (is_worth_packing()) {
      cycles += scoring_.emplace(product(target, queries_, keys_)).cycles();
      cycles += mixing_.emplace(product(target, weights(), values_)).cycles();
    } else {
      cycles *= static_cast<double>(1 + divide_up(keys_.depth, target.lanes()));
    }
    const size_t busy_workers = std::min<size_t>(task_count(cycles, target.workers()),
                                                 static_cast<size_t>(target.workers()));
    grid_ = TaskGrid(heads, row_blocks_, divide_up(busy_workers, heads), 1, cycles,
                     target.workers(), scratch_);
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    grid_.run(context, [&](const TaskGrid::Task& task) {
      if (scoring_ && mixing_ && !task.holds_region) {
        scoring_->pack(context.inputs[1], task.region, 0, task.scratch);
        mixing_->pack(context.inputs[2], task.region, 0, task.scratch);
      }
      for (size_t block = task.slices.begin; block < task.slices.end; ++block) {
        attend(context, task.region, part_of(result_.count, row_blocks_, block), task.scratch);
      }
    });
    return {};
  }

 private:
  /// A decoder's step has so few queries that packing its cache would take longer than using it.
  bool is_worth_packing() const noexcept {
    constexpr size_t kMostUnpackedQueries = 8;
    const auto has_dense_axis = [](const Matrices& m) {
      return m.depth_stride == 1 || m.vector_stride == 1;
    };
    return queries_.count > std::min(kMostUnpackedQueries, length_ / 4 + 1) ||
           queries_.depth_stride != 1 || !has_dense_axis(keys_) || !has_dense_axis(values_);
  }

  /// The softmax's results, as the left operand of the second product. Every head uses the same
  /// place in the scratch.
  Matrices weights() const {
    return {.batches = result_.batches,
            .batch_strides = Index::filled(result_.batches.rank(), 0),
            .count = result_.count,
            .depth = length_,
            .vector_stride = static_cast<int64_t>(length_),
            .depth_stride = 1};
  }

  MatrixProduct product(const Target& target, const Matrices& left, const Matrices& right) {
    return {target.kernels<kernels::FloatGemmKernels>().f32,
            target.lanes(),
            left,
            right,
            std::vector<std::byte>(target.lanes() * sizeof(float)),
            std::numeric_limits<size_t>::max(),
            scratch_};
  }

  /// Operand `i` of the adjustments, from `row` on.
  kernels::BinaryOperand operand(const StepContext& context, size_t i, size_t head, size_t row,
                                 size_t element_bytes = sizeof(float)) const noexcept {
    const Matrices& matrices = operands_[i];
    return {context.inputs[3 + i] + matrices.offset(head, row) * element_bytes,
            static_cast<size_t>(matrices.vector_stride) * element_bytes,
            matrices.depth_stride == 0};
  }

  float largest(const float* values, size_t count) const noexcept {
    float result = 0;
    row_kernels_.max({reinterpret_cast<const std::byte*>(values),
                      reinterpret_cast<std::byte*>(&result), 1, count});
    return result;
  }

  /// The keys from this one on are masked for all the `rows`, so their weights are exactly 0. That
  /// is most of a cache that has a fixed length.
  size_t count_visible_keys(const StepContext& context, size_t head,
                            IndexRange rows) const noexcept {
    constexpr float kMasked = -1e30F;
    if (!pattern_.ends_with_addition || beta_ != 1 || operands_.back().depth_stride != 1)
      return length_;
    size_t visible = 0;
    for (size_t row = rows.end; row-- > rows.begin && visible < length_;) {
      const auto* mask =
          reinterpret_cast<const float*>(operand(context, operands_.size() - 1, head, row).data);
      if (!(mask[length_ - 1] <= kMasked)) return length_;
      if (!(largest(mask + visible, length_ - visible) <= kMasked)) {
        for (visible = length_; mask[visible - 1] <= kMasked;) --visible;
      }
      // A row in which all are masked spreads its weight over them all.
      if (visible == 0 || !(largest(mask, visible) > kMasked / 2)) return length_;
    }
    return scoring_ ? scoring_->whole_panels(visible) : visible;
  }

  void adjust(const StepContext& context, size_t head, IndexRange rows, size_t length,
              std::byte* scores) const noexcept {
    const size_t stride = length * sizeof(float);
    size_t next = 0;
    for (const auto& [node, map, is_left, operands] : pattern_.adjustments) {
      const size_t first = std::exchange(next, next + operands.size());
      const kernels::BinaryOperand other = operand(context, next - 1, head, rows.begin);
      if (map) {
        const kernels::BinaryOperand own{scores, stride};
        (*map)({is_left ? other : own, is_left ? own : other, scores, stride, rows.size(), length});
        continue;
      }
      const kernels::BinaryOperand condition = operand(context, first, head, rows.begin, 1);
      for (size_t r = 0; r < rows.size(); ++r) {
        const kernels::SelectOperand own{scores + r * stride};
        const kernels::SelectOperand given{other.data + r * other.row_stride, other.repeats};
        select_({{condition.data + r * condition.row_stride, condition.repeats},
                 is_left ? given : own,
                 is_left ? own : given,
                 scores + r * stride,
                 length});
      }
    }
  }

  /// Multiplies `count` rows by one head of the keys or the values, where those lie.
  void multiply_unpacked(const float* rows, size_t row_stride, size_t count, const Matrices& right,
                         const std::byte* cache, size_t head,
                         std::pair<size_t, size_t> columns_and_depth, std::byte* output,
                         size_t output_stride) const noexcept {
    const auto [columns, depth] = columns_and_depth;
    const bool has_dense_vectors = right.depth_stride == 1;
    (has_dense_vectors ? cache_kernels_.score : cache_kernels_.mix)(
        {.rows = rows,
         .row_stride = row_stride,
         .row_count = count,
         .cache = reinterpret_cast<const float*>(cache) + right.offset(head, 0),
         .cache_stride =
             static_cast<size_t>(has_dense_vectors ? right.vector_stride : right.depth_stride),
         .length = has_dense_vectors ? columns : depth,
         .width = has_dense_vectors ? depth : columns,
         .output = reinterpret_cast<float*>(output),
         .output_stride = output_stride});
  }

  void score(const StepContext& context, size_t head, IndexRange rows, size_t length,
             std::byte* scratch) const noexcept {
    std::byte* const scores = scratch + scores_at_;
    if (scoring_) {
      return scoring_->multiply(context.inputs[0], head, rows, 0,
                                {.columns = length,
                                 .output = scores,
                                 .output_stride = length * sizeof(float),
                                 .stage = stage_},
                                scratch);
    }
    multiply_unpacked(
        reinterpret_cast<const float*>(context.inputs[0]) + queries_.offset(head, rows.begin),
        static_cast<size_t>(queries_.vector_stride), rows.size(), keys_, context.inputs[1], head,
        {length, keys_.depth}, scores, length);
  }

  void mix(const StepContext& context, size_t head, IndexRange rows, size_t length,
           std::byte* scratch) const noexcept {
    const std::byte* const weights = scratch + scores_at_;
    std::byte* const output = context.outputs[0] + result_.offset(head, rows.begin) * sizeof(float);
    const auto stride = static_cast<size_t>(result_.vector_stride);
    if (mixing_) {
      return mixing_->multiply(weights, head, {0, rows.size()}, 0,
                               {.segment_bytes = length * sizeof(float),
                                .output = output,
                                .output_stride = stride * sizeof(float),
                                .stage = stage_},
                               scratch);
    }
    multiply_unpacked(reinterpret_cast<const float*>(weights), length, rows.size(), values_,
                      context.inputs[2], head, {values_.count, length}, output, stride);
  }

  void attend(const StepContext& context, size_t head, IndexRange rows,
              std::byte* scratch) const noexcept {
    std::byte* const scores = scratch + scores_at_;
    const size_t length = count_visible_keys(context, head, rows);
    score(context, head, rows, length, scratch);
    adjust(context, head, rows, length, scores);
    row_kernels_.softmax({scores, scores, rows.size(), length, beta_});
    if (!pattern_.nan_nodes.empty()) {
      const std::span weights(reinterpret_cast<float*>(scores), rows.size() * length);
      const float replacement = pattern_.nan_value;
      for (float& weight : weights) weight = std::isnan(weight) ? replacement : weight;
    }
    mix(context, head, rows, length, scratch);
  }

  Matrices queries_;
  Matrices keys_;
  Matrices values_;
  Matrices result_;
  size_t length_;
  const kernels::CacheKernels& cache_kernels_;
  Pattern pattern_;
  /// Those of the adjustments, broadcast to the scores.
  std::vector<Matrices> operands_;
  const kernels::RowKernels& row_kernels_;
  kernels::SelectFunction select_;
  float beta_;
  kernels::OutputStage stage_;
  ScratchLayout scratch_;
  std::optional<MatrixProduct> scoring_;
  std::optional<MatrixProduct> mixing_;
  size_t scores_at_;
  size_t row_blocks_;
  TaskGrid grid_;
};

}  // namespace

std::optional<Step> make_attention_step(StepBuilder& builder, NodeId id) {
  std::optional<Pattern> pattern = match(builder, id);
  if (!pattern) return {};
  Step step{.name = "attention"};
  const TensorId keys = match_scaled_keys(builder, id, *pattern);
  Attention attention{claim_operand(builder, step, id, 0),
                      claim_operand(builder, step, id, 1, keys),
                      claim_operand(builder, step, pattern->second_product, 1),
                      claim_result(builder, step, pattern->second_product), *pattern};
  step.inputs = {attention.queries.stored, attention.keys.stored, attention.values.stored};
  step.outputs = {attention.result.stored};
  builder.claim(step, id);
  builder.claim(step, pattern->softmax);
  for (const NodeId node : pattern->nan_nodes) builder.claim(step, node);
  for (const Adjustment& adjustment : pattern->adjustments) {
    builder.claim(step, adjustment.node);
    step.inputs.insert(step.inputs.end(), adjustment.operands.begin(), adjustment.operands.end());
    step.name += fmt::format(" + {}", adjustment.map ? adjustment.map->name : "select");
  }
  builder.finish<AttentionKernel>(step, std::move(attention));
  return step;
}

}  // namespace ferrule::cpu
