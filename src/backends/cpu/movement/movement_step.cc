// Steps for the nodes that only move values, such as Concat, Slice and Reshape.

#include <algorithm>
#include <cstring>
#include <optional>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "backends/cpu/movement/transpose.h"
#include "backends/reference/reference_backend.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "graph/symbolic/shape_values.h"
#include "kernels/movement/strided_copy.h"
#include "ops/movement/blocks.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/generate.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/reverse.h"
#include "ops/movement/scatter.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"

namespace ferrule::cpu {
namespace {

/// Joins tensors, or splits one, along an axis: each row of the whole is one row of each piece, end
/// to end. With a single row, a piece that the planner has already put in its place costs nothing.
class PiecesKernel final : public Kernel {
 public:
  PiecesKernel(const Target& target, const Shapes& shapes, const Node& node, Dim rows)
      : rows_(shapes[rows]), joins_(node.op.is<ops::Concat>()) {
    for (const TensorId piece : joins_ ? node.inputs : node.outputs) {
      whole_row_bytes_ += row_bytes_.emplace_back(shapes.byte_size(piece) / rows_);
    }
    const auto bytes = static_cast<double>(rows_ * whole_row_bytes_);
    tasks_ = std::min(rows_, task_count(bytes / 16, target.workers()));
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      // The rows of a band of the whole stay in the first-level cache from one piece to the next.
      const size_t band = divide_up(size_t{8192}, whole_row_bytes_);
      for (size_t row = rows.begin; row < rows.end; row += band)
        copy_rows(context, row, std::min(band, rows.end - row));
    });
    return {};
  }

 private:
  void copy_rows(const StepContext& context, size_t row, size_t count) const noexcept {
    size_t in_whole = row * whole_row_bytes_;
    for (size_t i = 0; i < row_bytes_.size(); in_whole += row_bytes_[i++]) {
      const size_t in_piece = row * row_bytes_[i];
      const std::byte* from = joins_ ? context.inputs[i] + in_piece : context.inputs[0] + in_whole;
      std::byte* to = joins_ ? context.outputs[0] + in_whole : context.outputs[i] + in_piece;
      if (from == to) continue;
      const auto run = static_cast<int64_t>(row_bytes_[i]);
      const auto whole = static_cast<int64_t>(whole_row_bytes_);
      const kernels::CopyLoop loop{static_cast<int64_t>(count), joins_ ? whole : run,
                                   joins_ ? run : whole};
      if (run > 0) kernels::copy_loops(to, from, {&loop, 1}, run);
    }
  }

  std::vector<size_t> row_bytes_;
  size_t whole_row_bytes_ = 0;
  size_t rows_;
  size_t tasks_ = 1;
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

/// The bytes of its input that `node` takes, if it is a slice with constant bounds and those bytes
/// are contiguous.
std::optional<IndexRange> sliced_run(const Shapes& shapes, const Node& node) {
  const size_t size = shapes.byte_size(node.outputs[0]);
  if (!node.op.is<ops::Slice, ops::StridedSlice>() || size == 0) return {};
  std::vector<const std::byte*> data = {nullptr};
  for (const TensorId input : std::span(node.inputs).subspan(1)) {
    if (input == TensorId::none || is_computed(shapes.graph(), input)) return {};
    data.push_back(shapes.graph().tensor(input).constant->bytes().data());
  }
  const NodeOperands operands(shapes, node);
  const EvalContext context{operands.view(), data};
  ops::SliceRegion region;
  const auto* plain = node.op.as<ops::Slice>();
  const Status status = plain != nullptr
                            ? plain->resolve(context, region)
                            : node.op.get<ops::StridedSlice>().resolve(context, region);
  if (!status.ok()) return {};
  const TensorInfo& input = context.input(0);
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

Dim rows_before(const Dims& whole, int64_t axis) {
  return whole.product(0, static_cast<int>(axis < 0 ? axis + whole.rank() : axis));
}

/// The rows that a PiecesKernel would copy for node `id`; 0 when it cannot run that node.
Dim count_rows(const StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const Shape& input = builder.info(node.inputs[0]).shape;
  const TensorInfo& output = builder.info(node.outputs[0]);
  if (const auto* concat = builder.as<ops::Concat>(id)) {
    const bool rescales = std::ranges::any_of(node.inputs, [&](TensorId piece) {
      return builder.info(piece).quantization != output.quantization;
    });
    return rescales ? 0 : rows_before(builder.dims(node.outputs[0]), concat->axis);
  }
  if (const auto* split = builder.as<ops::Split>(id); split != nullptr && node.outputs.size() > 1) {
    const Dims whole = builder.dims(node.inputs[0]);
    if (split->drop_axis) return node.inputs.size() == 1 ? rows_before(whole, split->axis) : 0;
    // The axis is the first on which a piece differs from the whole.
    return rows_before(whole, std::ranges::mismatch(input, output.shape).in1 - input.begin());
  }
  const bool reshapes = builder.as<ops::Reshape>(id) != nullptr ||
                        builder.as<ops::Squeeze>(id) != nullptr ||
                        builder.as<ops::ExpandDims>(id) != nullptr;
  return reshapes ? 1 : 0;
}

/// Offers to keep each piece of a single row in its place in the whole.
std::vector<MemoryAlias> place_pieces(const Graph& graph, const Node& node) {
  const bool joins = node.op.is<ops::Concat>();
  std::vector<MemoryAlias> aliases;
  Dim offset = 0;
  for (const TensorId piece : joins ? node.inputs : node.outputs) {
    aliases.push_back(
        joins ? MemoryAlias{MemoryAlias::Kind::input_in_output, piece, node.outputs[0], offset}
              : MemoryAlias{MemoryAlias::Kind::output_in_input, node.inputs[0], piece, offset});
    offset = offset + graph.tensor(piece).byte_size();
  }
  return aliases;
}

bool covers_movement(const Graph& /*graph*/, const Node& node) {
  return node.op
      .is<ops::Concat, ops::ExpandDims, ops::Gather, ops::GatherNd, ops::Pad, ops::Reshape,
          ops::ShapeOf, ops::ShapeValues, ops::Slice, ops::Split, ops::Squeeze, ops::StridedSlice,
          ops::Transpose, ops::MirrorPad, ops::SpaceToDepth, ops::SpaceToBatch, ops::Tile,
          ops::BroadcastTo, ops::Reverse, ops::Fill, ops::UpdateSlice>();
}

Step make_movement_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (node.op.is<ops::ShapeValues>()) return make_reference_step(builder.graph(), id);
  if (!permutation_of(builder, id).empty() && builder.info(node.outputs[0]).byte_size() > 0) {
    return make_transpose_step(builder, id);
  }
  const Dim rows = count_rows(builder, id);
  Step step{.name = rows == 1 ? "view" : "copy", .inputs = node.inputs, .outputs = node.outputs};
  builder.claim(step, id);
  if (node.op.is<ops::UpdateSlice>() && std::ranges::count(node.inputs, node.inputs[0]) == 1) {
    step.name = "update";
    step.aliases = {{MemoryAlias::Kind::overwrite, node.inputs[0], node.outputs[0]}};
    step.updates = {{node.inputs[0], node.outputs[0]}};
  }
  if (rows == 0 || builder.info(node.outputs[0]).shape.element_count() == 0) {
    set_kernel(step, builder.graph(), [&node](const Shapes& shapes) {
      const std::optional<IndexRange> run = sliced_run(shapes, node);
      // The op's reference code copies whole runs, which is all that a kernel could do.
      return run ? std::make_shared<const RunKernel>(*run) : make_reference_kernel(shapes, node);
    });
    return step;
  }
  if (!node.op.is<ops::Concat>()) step.inputs.resize(1);
  if (rows == 1) step.aliases = place_pieces(builder.graph(), node);
  builder.finish<PiecesKernel>(step, std::cref(node), rows);
  return step;
}

}  // namespace

extern const StepMaker movement_step = {.covers = covers_movement,
                                        .make = make_movement_step,
                                        .is_made_last = true,
                                        .takes_empty_operands = true};

}  // namespace ferrule::cpu
