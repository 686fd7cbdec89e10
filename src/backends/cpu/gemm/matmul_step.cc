// The step for a BatchMatMul node that is not part of an attention.

#include "ops/linear/matmul.h"

#include <algorithm>

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/task_grid.h"
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/gemm/matrix_product.h"
#include "base/fail.h"
#include "graph/node_operands.h"
#include "kernels/elementwise/convert.h"

namespace ferrule::cpu {
namespace {

/// Packed columns are read once per block of rows, from the second-level cache.
constexpr size_t kPackedBytes = size_t{192} << 10;
/// Limits the columns, because the list of their panels is allocated before the memory limit is
/// checked.
constexpr int64_t kMostColumns = 1 << 20;

ops::FixedMultiplier multiplier_of(const Graph& graph, const Node& node) {
  const NodeOperands operands(graph, node);
  return ops::FixedMultiplier::from(
      node.op.get<ops::BatchMatMul>().accumulator_scale(operands.view(), 0));
}

/// What precedes each vector of packed columns: biases of zero for floats, and for integers a
/// scale block with the multiplier, if any, that all columns share.
std::vector<std::byte> header_of(const Graph& graph, const Node& node, size_t lanes) {
  const TensorInfo& output = graph.info(node.outputs[0]);
  if (output.dtype == DType::float32) return std::vector<std::byte>(lanes * sizeof(float));
  std::vector<std::byte> header(kernels::scale_block_bytes(lanes));
  if (is_bytes(output)) ScaleBlock(header.data(), lanes).set_all(multiplier_of(graph, node));
  return header;
}

/// An 8-bit operand is first widened, whole, into the shared scratch.
struct Widening {
  kernels::ByteInput byte_format;
  size_t count = 0;
  size_t at = 0;
};

class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(const Target& target, const Shapes& shapes, const Node& node,
               const MatrixOperand& left, const MatrixOperand& right, const MatrixOperand& result,
               const Chain& chain)
      : result_(result.bound(shapes)),
        dtype_(shapes.graph().info(result.stored).dtype),
        element_bytes_(dtype_size(dtype_)),
        stage_(output_stage(shapes.graph().info(node.outputs[0]), Activation::none)),
        chain_(chain.bound(shapes)),
        widen_(target.kernels<kernels::ConvertKernels>().widen_to_i16),
        product_(dtype_ != DType::float32 ? target.kernels<kernels::IntegerGemmKernels>().i16
                                          : target.kernels<kernels::FloatGemmKernels>().f32,
                 target.lanes(), left.bound(shapes), right.bound(shapes),
                 header_of(shapes.graph(), node, target.lanes()), kPackedBytes, scratch_),
        row_blocks_(divide_up(result_.count, MatrixProduct::kBlockRows)) {
    for (size_t side = 0; element_bytes_ == 1 && side < 2; ++side) {
      const size_t count = shapes.element_count(node.inputs[side]);
      widenings_.push_back({byte_input(shapes.graph().info(node.inputs[side])), count,
                            shared_.reserve(count * sizeof(int16_t))});
    }
    const size_t regions = result_.batch_count() * product_.column_blocks();
    const size_t busy_workers = std::min<size_t>(task_count(product_.cycles(), target.workers()),
                                                 static_cast<size_t>(target.workers()));
    grid_ = TaskGrid(regions, row_blocks_, divide_up(busy_workers, regions), 1, product_.cycles(),
                     target.workers(), scratch_);
  }

  std::string name() const {
    const char* const integers = element_bytes_ == 1 ? "q8" : "q16";
    return fmt::format("matmul-{} tile {}{}", dtype_ == DType::float32 ? "f32" : integers,
                       product_.tile_name(), chain_.suffix());
  }

  ScratchSize scratch() const noexcept override { return {shared_.size(), scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    const std::byte* const left = prepare(context, 0);
    const std::byte* const right = prepare(context, 1);
    grid_.run(context, [&](const TaskGrid::Task& task) {
      const size_t batch = task.region / product_.column_blocks();
      const size_t block = task.region % product_.column_blocks();
      if (!task.holds_region) product_.pack(right, batch, block, task.scratch);
      for (size_t slice = task.slices.begin; slice < task.slices.end; ++slice) {
        multiply(context, left, batch, part_of(result_.count, row_blocks_, slice), block,
                 task.scratch);
      }
    });
    return {};
  }

 private:
  const std::byte* prepare(const StepContext& context, size_t side) const noexcept {
    if (widenings_.empty()) return context.inputs[side];
    const auto [byte_format, count, at] = widenings_[side];
    widen_({.input = context.inputs[side],
            .output = context.shared_scratch + at,
            .rows = 1,
            .count = count,
            .byte_format = byte_format});
    return context.shared_scratch + at;
  }

  void multiply(const StepContext& context, const std::byte* left, size_t batch, IndexRange rows,
                size_t block, std::byte* scratch) const noexcept {
    std::byte* const output =
        context.outputs[0] + result_.offset(batch, rows.begin) * element_bytes_;
    const size_t stride = static_cast<size_t>(result_.vector_stride) * element_bytes_;
    product_.multiply(left, batch, rows, block,
                      {.output = output,
                       .output_stride = stride,
                       .stage = stage_,
                       .stores_sums = dtype_ == DType::int32},
                      scratch);
    const IndexRange columns = product_.columns_of(block);
    const size_t first = batch * result_.count;
    chain_.apply(context, {output + columns.begin * element_bytes_,
                           stride,
                           {first + rows.begin, first + rows.end},
                           columns});
  }

  Matrices result_;
  DType dtype_;
  size_t element_bytes_;
  kernels::OutputStage stage_;
  Chain chain_;
  kernels::WidenFunction widen_;
  std::vector<Widening> widenings_;
  ScratchLayout shared_;
  ScratchLayout scratch_;
  MatrixProduct product_;
  size_t row_blocks_;
  TaskGrid grid_;
};

bool covers_matmul(const Graph& /*graph*/, const Node& node) {
  return node.op.is<ops::BatchMatMul>();
}

Refusal refuse_matmul(const Graph& graph, const Node& node) {
  const TensorInfo& left = graph.info(node.inputs[0]);
  const TensorInfo& right = graph.info(node.inputs[1]);
  const DType output = graph.info(node.outputs[0]).dtype;
  // ONNX's integer product gives its sums as they are.
  const bool suits = left.dtype == DType::int16 ? output == DType::int32 : output == left.dtype;
  if (!suits || right.dtype != left.dtype || (is_float(output) && output != DType::float32)) {
    return fmt::format("it has no kernel that multiplies {} by {} into {}", to_string(left.dtype),
                       to_string(right.dtype), to_string(output));
  }
  if (guard_less(kMostColumns, graph.dims(node.outputs[0]).back())) {
    return fmt::format("its matrix product has at most {} columns", kMostColumns);
  }
  if (!is_bytes(left)) return {};
  const auto& op = node.op.get<ops::BatchMatMul>();
  if (op.rounding != ops::Rounding::twice)
    return "its 8-bit matrix product scales only in fixed point, with two roundings";
  constexpr int64_t kUsualDepth = 4096;
  const int depth_axis = left.shape.rank() - (op.transpose_left ? 2 : 1);
  const int64_t depth = guard_upper_bound(graph.dims(node.inputs[0])[depth_axis], kUsualDepth);
  if (fits_kernels(multiplier_of(graph, node), static_cast<double>(depth) * 255 * 255)) return {};
  return "its scaled sums could overflow 32 bits";
}

Step make_matmul_step(StepBuilder& builder, NodeId id) {
  if (std::optional<Step> attention = make_attention_step(builder, id))
    return std::move(*attention);
  const Node& node = builder.node(id);
  Step step;
  const MatrixOperand left = claim_operand(builder, step, id, 0);
  const MatrixOperand right = claim_operand(builder, step, id, 1);
  const MatrixOperand result = claim_result(builder, step, id);
  step.inputs = {left.stored, right.stored};
  // A chain needs the rows in their original order, so none follows a fused transpose.
  Chain chain;
  const bool is_transposed = result.stored != node.outputs[0];
  step.outputs = {is_transposed ? result.stored
                                : chain.claim_followers(builder, step, result.stored)};
  step.name =
      builder.finish<MatMulKernel>(step, std::cref(node), left, right, result, std::move(chain))
          .name();
  return step;
}

}  // namespace

extern const StepMaker matmul_step = {
    .covers = covers_matmul, .refuse = refuse_matmul, .make = make_matmul_step};

}  // namespace ferrule::cpu
