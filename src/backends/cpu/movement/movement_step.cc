// Steps for the nodes that only move values, such as Concat, Slice and Reshape.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "backends/cpu/movement/transpose.h"
#include "backends/reference/reference_backend.h"
#include "graph/node_operands.h"
#include "ops/movement/blocks.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/generate.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/reverse.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::cpu {
namespace {

/// Joins tensors, or splits one, along an axis: each row of the whole is one row of each piece, end
/// to end. With a single row, a piece that the planner has already put in its place costs nothing.
class PiecesKernel final : public Kernel {
 public:
  PiecesKernel(std::vector<size_t> row_bytes, size_t rows, bool joins, int workers)
      : row_bytes_(std::move(row_bytes)),
        whole_row_bytes_(std::reduce(row_bytes_.begin(), row_bytes_.end())),
        rows_(rows),
        tasks_(
            std::min(rows, task_count(static_cast<double>(rows * whole_row_bytes_) / 16, workers))),
        joins_(joins) {}

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      for (size_t row = rows.begin; row < rows.end; ++row) copy_row(context, row);
    });
    return {};
  }

 private:
  void copy_row(const StepContext& context, size_t row) const noexcept {
    size_t in_whole = row * whole_row_bytes_;
    for (size_t i = 0; i < row_bytes_.size(); in_whole += row_bytes_[i++]) {
      const size_t in_piece = row * row_bytes_[i];
      const std::byte* from = joins_ ? context.inputs[i] + in_piece : context.inputs[0] + in_whole;
      std::byte* to = joins_ ? context.outputs[0] + in_whole : context.outputs[i] + in_piece;
      if (from != to && row_bytes_[i] > 0) std::memcpy(to, from, row_bytes_[i]);
    }
  }

  std::vector<size_t> row_bytes_;
  size_t whole_row_bytes_;
  size_t rows_;
  size_t tasks_;
  bool joins_;
};

/// A slice that is one run of memory, as when a stream drops its oldest frames.
class RunKernel final : public Kernel {
 public:
  explicit RunKernel(IndexRange bytes) : bytes_(bytes) {}

  Status run(const StepContext& context) const noexcept override {
    std::memcpy(context.outputs[0], context.inputs[0] + bytes_.begin, bytes_.size());
    return {};
  }

 private:
  IndexRange bytes_;
};

/// The bytes of its input that node `id` takes, if it is a slice with constant bounds and those
/// bytes are contiguous.
std::optional<IndexRange> sliced_run(const StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const size_t size = builder.info(node.outputs[0]).byte_size();
  if (!node.op.is<ops::Slice, ops::StridedSlice>() || size == 0) return {};
  std::vector<const std::byte*> data = {nullptr};
  for (const TensorId input : std::span(node.inputs).subspan(1)) {
    if (input == TensorId::none || builder.constant(input) == nullptr) return {};
    data.push_back(builder.constant(input)->bytes().data());
  }
  const NodeOperands operands(builder.graph(), node);
  const EvalContext context{operands.view(), data};
  ops::SliceRegion region;
  const auto* plain = node.op.as<ops::Slice>();
  const Status status = plain != nullptr
                            ? plain->resolve(context, region)
                            : node.op.get<ops::StridedSlice>().resolve(context, region);
  if (!status.ok()) return {};
  const TensorInfo& input = builder.info(node.inputs[0]);
  int64_t first = 0;
  int64_t stride = 1;
  int64_t taken = 1;
  for (int axis = input.shape.rank(); axis-- > 0; stride *= input.shape[axis]) {
    const auto [begin, step, count] = region[static_cast<size_t>(axis)];
    if (count > 1 && (step != 1 || taken != stride)) return {};
    first += begin * stride;
    taken *= count;
  }
  const size_t start = static_cast<size_t>(first) * dtype_size(input.dtype);
  return IndexRange{start, start + size};
}

int64_t rows_before(const Shape& whole, int64_t axis) {
  return whole.product(0, static_cast<int>(axis < 0 ? axis + whole.rank() : axis));
}

/// The rows that a PiecesKernel would copy for node `id`; 0 when it cannot run that node.
int64_t count_rows(const StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const Shape& input = builder.info(node.inputs[0]).shape;
  const TensorInfo& output = builder.info(node.outputs[0]);
  if (const auto* concat = builder.as<ops::Concat>(id)) {
    const bool rescales = std::ranges::any_of(node.inputs, [&](TensorId piece) {
      return builder.info(piece).quantization != output.quantization;
    });
    return rescales ? 0 : rows_before(output.shape, concat->axis);
  }
  if (const auto* split = builder.as<ops::Split>(id); split != nullptr && node.outputs.size() > 1) {
    if (split->drop_axis) return node.inputs.size() == 1 ? rows_before(input, split->axis) : 0;
    // The axis is the first on which a piece differs from the whole.
    return rows_before(input, std::ranges::mismatch(input, output.shape).in1 - input.begin());
  }
  const bool reshapes = builder.as<ops::Reshape>(id) != nullptr ||
                        builder.as<ops::Squeeze>(id) != nullptr ||
                        builder.as<ops::ExpandDims>(id) != nullptr;
  return reshapes ? 1 : 0;
}

bool covers_movement(const Graph& /*graph*/, const Node& node) {
  if (const auto* resize = node.op.as<ops::ResizeImage>())
    return resize->kind == ops::ResizeKind::nearest;
  return node.op.is<ops::Concat, ops::ExpandDims, ops::Gather, ops::GatherNd, ops::Pad,
                    ops::Reshape, ops::ShapeOf, ops::Slice, ops::Split, ops::Squeeze,
                    ops::StridedSlice, ops::Transpose, ops::MirrorPad, ops::SpaceToDepth,
                    ops::SpaceToBatch, ops::Tile, ops::BroadcastTo, ops::Reverse, ops::Fill>();
}

Step make_movement_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!permutation_of(builder, id).empty() && builder.info(node.outputs[0]).byte_size() > 0) {
    return make_transpose_step(builder, id);
  }
  const auto rows = static_cast<size_t>(count_rows(builder, id));
  Step step{.name = rows == 1 ? "view" : "copy", .inputs = node.inputs, .outputs = node.outputs};
  builder.claim(step, id);
  if (const std::optional<IndexRange> run = sliced_run(builder, id)) {
    step.inputs.resize(1);
    step.kernel = std::make_shared<RunKernel>(*run);
    return step;
  }
  if (rows == 0 || builder.info(node.outputs[0]).shape.element_count() == 0) {
    // The op's reference code copies whole runs, which is all that a kernel could do.
    const Step plain = make_reference_step(builder.graph(), id);
    step.kernel = plain.kernel;
    step.shared_scratch_bytes = plain.shared_scratch_bytes;
    return step;
  }
  const bool joins = builder.as<ops::Concat>(id) != nullptr;
  if (!joins) step.inputs.resize(1);
  std::vector<size_t> row_bytes;
  size_t offset = 0;
  for (const TensorId piece : joins ? node.inputs : node.outputs) {
    if (rows == 1) {
      step.aliases.push_back(
          joins ? MemoryAlias{MemoryAlias::Kind::input_in_output, piece, node.outputs[0], offset}
                : MemoryAlias{MemoryAlias::Kind::output_in_input, node.inputs[0], piece, offset});
    }
    offset += row_bytes.emplace_back(builder.info(piece).byte_size() / rows);
  }
  step.kernel =
      std::make_shared<PiecesKernel>(std::move(row_bytes), rows, joins, builder.workers());
  return step;
}

}  // namespace

extern const StepMaker movement_step = {.covers = covers_movement,
                                        .make = make_movement_step,
                                        .is_made_last = true,
                                        .takes_empty_operands = true};

}  // namespace ferrule::cpu
