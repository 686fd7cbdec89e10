// Steps for the Unary, Binary, Compare and Convert nodes that no other step has fused.

#include <algorithm>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/elementwise/byte_table.h"
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/elementwise/estimate.h"
#include "backends/cpu/elementwise/wide_table.h"
#include "base/fail.h"
#include "ops/core/broadcast.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/quantization/convert.h"

namespace ferrule::cpu {
namespace {

/// A chain works through pieces of about this size, which stay in the first-level cache between
/// links.
constexpr size_t kPieceBytes = 8192;

size_t count_tasks(const Target& target, size_t elements, double cycles_per_vector) {
  const size_t vectors = elements / target.lanes();
  return task_count(static_cast<double>(vectors) * cycles_per_vector, target.workers());
}

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Target& target, const Shapes& shapes, const Chain& chain, TensorId output)
      : chain_(chain.bound(shapes)),
        columns_(static_cast<size_t>(shapes[output].back())),
        rows_(shapes.element_count(output) / columns_),
        row_bytes_(shapes.byte_size(output) / rows_),
        piece_rows_(round_up(divide_up(kPieceBytes, row_bytes_), row_bytes_ < 256 ? 32 : 1)),
        tasks_(std::min(count_tasks(target, rows_ * columns_, chain.cycles_per_vector()),
                        divide_up(rows_, piece_rows_))) {}

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange rows = part_of(rows_, tasks_, task, piece_rows_);
      for (size_t row = rows.begin; row < rows.end; row += piece_rows_) {
        const IndexRange piece{row, std::min(row + piece_rows_, rows.end)};
        chain_.apply(context, context.inputs[0] + row * row_bytes_,
                     {context.outputs[0] + row * row_bytes_, row_bytes_, piece, {0, columns_}});
      }
    });
    return {};
  }

 private:
  Chain chain_;
  size_t columns_;
  size_t rows_;
  size_t row_bytes_;
  size_t piece_rows_;
  size_t tasks_;
};

/// Runs a function of one element that no chain takes, as when it changes the elements' size.
class ConversionKernel final : public Kernel {
 public:
  ConversionKernel(const Target& target, const Shapes& shapes, UnaryMap map, const Node& node)
      : map_(std::move(map)),
        count_(shapes.element_count(node.outputs[0])),
        input_bytes_(dtype_size(shapes.graph().info(node.inputs[0]).dtype)),
        output_bytes_(dtype_size(shapes.graph().info(node.outputs[0]).dtype)),
        tasks_(std::min(count_tasks(target, count_, map_.cycles_per_vector),
                        divide_up(count_, kAlignment))) {}

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange part = part_of(count_, tasks_, task, kAlignment);
      map_(context.inputs[0] + part.begin * input_bytes_,
           context.outputs[0] + part.begin * output_bytes_, part.size());
    });
    return {};
  }

 private:
  UnaryMap map_;
  size_t count_;
  size_t input_bytes_;
  size_t output_bytes_;
  size_t tasks_;
};

/// Runs a binary kernel with any broadcast: the last two axes go to the kernel, and the others are
/// a loop.
class BroadcastKernel final : public Kernel {
 public:
  BroadcastKernel(const Target& target, const Shapes& shapes, BinaryMap map, const Node& node)
      : map_(std::move(map)),
        input_bytes_(dtype_size(shapes.graph().info(node.inputs[0]).dtype)),
        output_bytes_(dtype_size(shapes.graph().info(node.outputs[0]).dtype)) {
    const Shape output = shapes[node.outputs[0]];
    const int rank = output.rank();
    const Index left_strides = ops::broadcast_strides(shapes[node.inputs[0]].extents(), rank);
    const Index right_strides = ops::broadcast_strides(shapes[node.inputs[1]].extents(), rank);
    for (int axis = rank - 1; axis >= 0; --axis) {
      add_axis({static_cast<size_t>(output[axis]), static_cast<size_t>(left_strides[axis]),
                static_cast<size_t>(right_strides[axis])});
    }
    if (axes_.empty()) axes_.push_back({1, 1, 1});
    if (axes_.size() == 1) axes_.push_back({1, 0, 0});
    const auto count = static_cast<size_t>(output.element_count());
    rows_ = count / axes_[0].dimension;
    tasks_ = std::min(count_tasks(target, count, map_.cycles_per_vector), rows_);
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      for (size_t row = rows.begin; row < rows.end;) {
        const size_t count =
            std::min(rows.end - row, axes_[1].dimension - row % axes_[1].dimension);
        const size_t row_bytes = axes_[0].dimension * output_bytes_;
        map_({operand(context.inputs[0], &Axis::left_stride, row),
              operand(context.inputs[1], &Axis::right_stride, row),
              context.outputs[0] + row * row_bytes, row_bytes, count, axes_[0].dimension});
        row += count;
      }
    });
    return {};
  }

 private:
  struct Axis {
    size_t dimension;
    size_t left_stride;
    size_t right_stride;
  };

  /// Merges an axis into the one inside it where both operands are contiguous across the two.
  void add_axis(const Axis& axis) {
    if (axis.dimension == 1) return;
    if (!axes_.empty() && axis.left_stride == axes_.back().left_stride * axes_.back().dimension &&
        axis.right_stride == axes_.back().right_stride * axes_.back().dimension) {
      axes_.back().dimension *= axis.dimension;
    } else {
      axes_.push_back(axis);
    }
  }

  kernels::BinaryOperand operand(const std::byte* data, size_t Axis::* stride, size_t row) const {
    for (size_t i = 1; i < axes_.size(); row /= axes_[i++].dimension) {
      data += row % axes_[i].dimension * axes_[i].*stride * input_bytes_;
    }
    return {data, axes_[1].*stride * input_bytes_, axes_[0].*stride == 0};
  }

  BinaryMap map_;
  size_t input_bytes_;
  size_t output_bytes_;
  /// The innermost axis comes first.
  std::vector<Axis> axes_;
  size_t rows_ = 0;
  size_t tasks_ = 1;
};

std::optional<Step> make_chain_step(StepBuilder& builder, NodeId id, TensorId input) {
  Step step{.inputs = {input}};
  Chain chain;
  TensorId result = input;
  if (!chain.claim(builder, step, id, result, /*exclusive=*/false)) return {};
  result = chain.claim_followers(builder, step, result);
  step.name = "map" + chain.suffix();
  step.outputs = {result};
  // The output may overwrite the input, unless a later link reads the input again.
  if (std::ranges::count(step.inputs, input) == 1) {
    step.aliases.push_back({MemoryAlias::Kind::overwrite, input, result});
  }
  builder.finish<ChainKernel>(step, std::move(chain), result);
  return step;
}

bool covers_elementwise(const Graph& /*graph*/, const Node& node) {
  return node.op.is<ops::Unary, ops::Binary, ops::Compare, ops::Convert>();
}

Refusal refuse_elementwise(const Graph& graph, const Node& node) {
  // Every instruction set has the same kernels.
  const kernels::Isa any = kernels::supported_isas().front();
  if (is_byte_function(graph, node) || unary_map(any, graph, node) ||
      binary_map(any, graph, node) || has_wide_table(graph, node)) {
    return {};
  }
  const TensorInfo& input = graph.info(node.inputs[0]);
  return fmt::format("it has no kernel for the {} op that this needs, from {} to {}{}",
                     node.op.name(), to_string(input.dtype),
                     to_string(graph.info(node.outputs[0]).dtype),
                     input.is_quantized() ? " with these scales" : "");
}

Step make_elementwise_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  for (const TensorId input : node.inputs) {
    if (std::optional<Step> step = make_chain_step(builder, id, input)) return std::move(*step);
  }
  Step step{.inputs = node.inputs};
  step.outputs = {builder.claim(step, id)};
  const Graph& graph = builder.graph();
  if (node.inputs.size() == 1) {
    std::optional<UnaryMap> map = unary_map(builder.isa(), graph, node);
    if (!map) map = int16_table(builder.isa(), graph, node);
    step.name = map->name;
    builder.finish<ConversionKernel>(step, std::move(*map), std::cref(node));
    return step;
  }
  std::optional<BinaryMap> map = binary_map(builder.isa(), graph, node);
  if (!map) map = byte_pair_table(builder.isa(), graph, node);
  prefer_estimate(*map, static_cast<size_t>(builder.info(step.outputs[0]).shape.element_count()));
  step.name = fmt::format("broadcast {}", map->name);
  builder.finish<BroadcastKernel>(step, std::move(*map), std::cref(node));
  return step;
}

}  // namespace

extern const StepMaker elementwise_step = {.covers = covers_elementwise,
                                           .refuse = refuse_elementwise,
                                           .make = make_elementwise_step,
                                           .is_made_last = true};

}  // namespace ferrule::cpu
