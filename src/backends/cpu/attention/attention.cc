// Fuses the two matrix products and the softmax of an attention into one step, so that only a few
// rows of one head's scores are in memory at a time.
#include "backends/cpu/attention/attention.h"

#include <algorithm>
#include <limits>

#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/task_grid.h"
#include "backends/cpu/elementwise/maps.h"
#include "backends/cpu/gemm/matrix_product.h"
#include "base/fail.h"
#include "kernels/attention/rows.h"
#include "ops/core/broadcast.h"
#include "ops/linear/matmul.h"
#include "ops/reduction/softmax.h"

namespace ferrule::cpu {
namespace {

/// A Binary node between the first product and the softmax, such as a scale or a mask.
struct Adjustment {
  NodeId node;
  BinaryMap map;
  bool other_is_left = false;
  /// The other operand, broadcast to the scores.
  Matrices other;
};

struct Pattern {
  std::vector<Adjustment> adjustments;
  NodeId softmax = NodeId::none;
  NodeId second_product = NodeId::none;
};

Matrices broadcast_to(const StepBuilder& builder, TensorId tensor, const Shape& scores) {
  const int rank = scores.rank();
  const Index strides = ops::broadcast_strides(builder.info(tensor).shape.extents(), rank);
  return {.tensor = tensor,
          .batches = Index(std::span(scores.begin(), scores.end() - 2)),
          .batch_strides = Index(std::span(strides.begin(), strides.end() - 2)),
          .vector_stride = strides[rank - 2],
          .depth_stride = strides[rank - 1]};
}

std::optional<Pattern> match(const StepBuilder& builder, NodeId first_product) {
  TensorId scores = builder.node(first_product).outputs[0];
  const Shape& shape = builder.info(scores).shape;
  if (builder.info(scores).dtype != DType::float32) return {};
  Pattern pattern;
  NodeId id = builder.sole_reader(scores);
  for (; id != NodeId::none; id = builder.sole_reader(scores)) {
    const Node& node = builder.node(id);
    std::optional<BinaryMap> map = binary_map(builder.isa(), builder.graph(), node);
    if (!map || builder.info(node.outputs[0]).shape != shape) break;
    const bool other_is_left = node.inputs[0] != scores;
    pattern.adjustments.push_back(
        {id, std::move(*map), other_is_left,
         broadcast_to(builder, node.inputs[other_is_left ? 0 : 1], shape)});
    scores = node.outputs[0];
  }
  if (builder.as<ops::Softmax>(id) == nullptr) return {};
  pattern.softmax = id;
  scores = builder.node(id).outputs[0];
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

struct Operands {
  Matrices queries;
  Matrices keys;
  Matrices values;
  Matrices result;
};

/// The step's inputs are the queries, the keys, the values, and one for each adjustment.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const StepBuilder& builder, const Operands& operands, Pattern pattern)
      : result_(operands.result),
        length_(operands.keys.count),
        adjustments_(std::move(pattern.adjustments)),
        softmax_(builder.kernels<kernels::RowKernels>().softmax),
        beta_(builder.as<ops::Softmax>(pattern.softmax)->beta),
        stage_(output_stage({DType::float32}, Activation::none)),
        scoring_(product(builder, operands.queries, operands.keys)),
        mixing_(product(builder, weights(), operands.values)),
        scores_at_(scratch_.reserve(MatrixProduct::kBlockRows * length_ * sizeof(float))),
        row_blocks_(divide_up(result_.count, MatrixProduct::kBlockRows)) {
    const size_t heads = result_.batch_count();
    const double cycles = scoring_.cycles() + mixing_.cycles() +
                          2.0 * static_cast<double>(heads * result_.count * length_);
    const size_t busy_workers = std::min<size_t>(task_count(cycles, builder.workers()),
                                                 static_cast<size_t>(builder.workers()));
    grid_ = TaskGrid(heads, row_blocks_, divide_up(busy_workers, heads), 1, cycles,
                     builder.workers(), scratch_);
  }

  size_t scratch_bytes() const { return scratch_.size(); }

  Status run(const StepContext& context) const noexcept override {
    grid_.run(context, [&](const TaskGrid::Task& task) {
      if (!task.holds_region) {
        scoring_.pack(context.inputs[1], task.region, 0, task.scratch);
        mixing_.pack(context.inputs[2], task.region, 0, task.scratch);
      }
      for (size_t block = task.slices.begin; block < task.slices.end; ++block) {
        attend(context, task.region, part_of(result_.count, row_blocks_, block), task.scratch);
      }
    });
    return {};
  }

 private:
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

  MatrixProduct product(const StepBuilder& builder, const Matrices& left, const Matrices& right) {
    return {builder.kernels<kernels::FloatGemmKernels>().f32,
            builder.lanes(),
            left,
            right,
            std::vector<std::byte>(builder.lanes() * sizeof(float)),
            std::numeric_limits<size_t>::max(),
            scratch_};
  }

  void attend(const StepContext& context, size_t head, IndexRange rows,
              std::byte* scratch) const noexcept {
    std::byte* const scores = scratch + scores_at_;
    const size_t stride = length_ * sizeof(float);
    scoring_.multiply(context.inputs[0], head, rows, 0,
                      {.output = scores, .output_stride = stride, .stage = stage_}, scratch);
    size_t input = 3;
    for (const auto& [node, map, other_is_left, other] : adjustments_) {
      const kernels::BinaryOperand own{scores, stride};
      const kernels::BinaryOperand given{
          context.inputs[input++] + other.offset(head, rows.begin) * sizeof(float),
          static_cast<size_t>(other.vector_stride) * sizeof(float), other.depth_stride == 0};
      map({other_is_left ? given : own, other_is_left ? own : given, scores, stride, rows.size(),
           length_});
    }
    softmax_({scores, scores, rows.size(), length_, beta_});
    mixing_.multiply(
        scores, head, {0, rows.size()}, 0,
        {.output = context.outputs[0] + result_.offset(head, rows.begin) * sizeof(float),
         .output_stride = static_cast<size_t>(result_.vector_stride) * sizeof(float),
         .stage = stage_},
        scratch);
  }

  Matrices result_;
  size_t length_;
  std::vector<Adjustment> adjustments_;
  kernels::RowFunction softmax_;
  float beta_;
  kernels::OutputStage stage_;
  ScratchLayout scratch_;
  MatrixProduct scoring_;
  MatrixProduct mixing_;
  size_t scores_at_;
  size_t row_blocks_;
  TaskGrid grid_;
};

}  // namespace

std::optional<Step> make_attention_step(StepBuilder& builder, NodeId id) {
  std::optional<Pattern> pattern = match(builder, id);
  if (!pattern) return {};
  Step step{.name = "attention"};
  const Operands operands{claim_operand(builder, step, id, 0), claim_operand(builder, step, id, 1),
                          claim_operand(builder, step, pattern->second_product, 1),
                          claim_result(builder, step, pattern->second_product)};
  step.inputs = {operands.queries.tensor, operands.keys.tensor, operands.values.tensor};
  step.outputs = {operands.result.tensor};
  builder.claim(step, id);
  builder.claim(step, pattern->softmax);
  for (const Adjustment& adjustment : pattern->adjustments) {
    builder.claim(step, adjustment.node);
    add_input(step, adjustment.other.tensor);
    step.name += fmt::format(" + {}", adjustment.map.name);
  }
  auto kernel = std::make_shared<AttentionKernel>(builder, operands, std::move(*pattern));
  step.worker_scratch_bytes = kernel->scratch_bytes();
  step.kernel = std::move(kernel);
  return step;
}

}  // namespace ferrule::cpu
