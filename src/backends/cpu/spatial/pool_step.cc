#include <algorithm>
#include <cmath>

#include "backends/cpu/conv/geometry.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/reduction/axes.h"
#include "base/fail.h"
#include "kernels/spatial/pool.h"
#include "ops/quantization/requantize.h"
#include "ops/reduction/reduce.h"
#include "ops/spatial/pool.h"

namespace ferrule::cpu {
namespace {

using kernels::PoolFunction;

/// The most 8-bit values that the kernel's float division averages exactly.
constexpr size_t kMostAveragedBytes = size_t{1} << 15;
/// Tasks cut the channels at multiples of this.
constexpr size_t kChannelUnit = 32;

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Target& target, PoolFunction function, const Geometry& geometry,
             const kernels::PoolArgs& constants, AlignedBuffer scale = {})
      : function_(function), geometry_(geometry), constants_(constants), scale_(std::move(scale)) {
    constants_.scale = scale_.data();
    const size_t channels = geometry.output_channels;
    const auto vectors = geometry.output_pixels() * divide_up(channels, target.lanes());
    const size_t tasks = task_count(
        static_cast<double>(vectors) * static_cast<double>(geometry.taps() + 2), target.workers());
    row_parts_ = std::min(tasks, geometry.images * geometry.output_height());
    channel_parts_ = std::min(tasks / row_parts_, divide_up(channels, kChannelUnit));
  }

  Status run(const StepContext& context) const noexcept override {
    const size_t height = geometry_.output_height();
    parallel_for(*context.scheduler, row_parts_ * channel_parts_, [&](size_t task, int /*worker*/) {
      const IndexRange rows = part_of(geometry_.images * height, row_parts_, task / channel_parts_);
      const IndexRange channels =
          part_of(geometry_.output_channels, channel_parts_, task % channel_parts_, kChannelUnit);
      for (size_t row = rows.begin; row < rows.end;) {
        const IndexRange band{row % height, std::min(height, row % height + rows.end - row)};
        pool(context, row / height, band, channels);
        row += band.size();
      }
    });
    return {};
  }

 private:
  void pool(const StepContext& context, size_t image, IndexRange band,
            IndexRange channels) const noexcept {
    const size_t offset = channels.begin * geometry_.element_bytes;
    kernels::PoolArgs args = constants_;
    args.input = geometry_.input_image(context.inputs[0] + offset, image);
    args.output = geometry_.output_image(context.outputs[0] + offset, image);
    args.output.data = args.output.at(static_cast<ptrdiff_t>(band.begin), 0);
    args.y = restrict_axis(geometry_.y, {0, static_cast<size_t>(geometry_.y.input)}, band);
    args.x = geometry_.x;
    args.channels = channels.size();
    function_(args);
  }

  PoolFunction function_;
  Geometry geometry_;
  kernels::PoolArgs constants_;
  AlignedBuffer scale_;
  size_t row_parts_ = 1;
  size_t channel_parts_ = 1;
};

/// A reduction over neighbouring axes is a pool with one window: the axes before them count the
/// images, and those after them the channels.
Geometry reduction_geometry(const Shape& input, AxisRange axes, DType dtype) {
  const auto height = static_cast<ptrdiff_t>(input.product(axes.first, axes.last - 1));
  const auto width = static_cast<ptrdiff_t>(input[axes.last - 1]);
  const auto channels = static_cast<size_t>(input.product(axes.last, input.rank()));
  return {.images = static_cast<size_t>(input.product(0, axes.first)),
          .y = {height, 1, height},
          .x = {width, 1, width},
          .input_channels = channels,
          .output_channels = channels,
          .element_bytes = dtype_size(dtype)};
}

/// Whether the kernel can scale a sum of `count` bytes, whatever value that has in a call.
bool sums_fit(const Graph& graph, const Node& node, Dim count) {
  constexpr int64_t kUsualCount = 1 << 18;
  const double largest_sum = 255.0 * static_cast<double>(guard_upper_bound(count, kUsualCount));
  // A mean's multiplier is largest for the fewest values.
  const int64_t fewest = count.is_constant() ? count.example() : 2;
  return largest_sum < 0x1p31 &&
         fits_kernels(reduction_multiplier(graph, node, fewest), largest_sum);
}

std::shared_ptr<const Kernel> bind_reduction(const Target& target, const Shapes& shapes,
                                             const Node& node, AxisRange axes) {
  const Graph& graph = shapes.graph();
  const auto& pools = target.kernels<kernels::PoolKernels>();
  const ops::ReduceKind kind = node.op.get<ops::Reduce>().kind;
  const TensorInfo& input = graph.info(node.inputs[0]);
  const Geometry geometry = reduction_geometry(shapes[node.inputs[0]], axes, input.dtype);
  kernels::PoolArgs constants;
  constants.stage = output_stage(graph.info(node.outputs[0]), Activation::none);

  PoolFunction function = kind == ops::ReduceKind::mean ? pools.average_f32 : pools.sum_f32;
  AlignedBuffer scale;
  if (kind == ops::ReduceKind::max) {
    function = is_bytes(input) ? pools.max_q8 : pools.max_f32;
  } else if (kind == ops::ReduceKind::min) {
    function = pools.min_f32;
  } else if (is_bytes(input)) {
    function = pools.sum_q8;
    const auto count = static_cast<int64_t>(geometry.taps());
    scale = AlignedBuffer(kernels::scale_block_bytes(target.lanes()));
    ScaleBlock(scale.data(), target.lanes())
        .set_all(reduction_multiplier(graph, node, count),
                 static_cast<int32_t>(-count * byte_input(input).zero_point));
  }
  return std::make_shared<PoolKernel>(target, function, geometry, constants, std::move(scale));
}

Step make_reduction_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.name = "reduce", .inputs = {node.inputs[0]}};
  step.outputs = {builder.claim(step, id)};
  set_kernel(step, builder.graph(),
             [target = Target(builder), &node, axes = reduced_range(builder.graph(), node).value()](
                 const Shapes& shapes) { return bind_reduction(target, shapes, node, axes); });
  return step;
}

/// Whether a pool adds padding of its own, at any size that the plan serves.
bool pads_itself(const Graph& graph, const Node& node) {
  const Geometry geometry = geometry_of(graph, node);
  const auto pads = [&](const kernels::WindowAxis& axis, int number) {
    const Dim covered = (graph.dims(node.outputs[0])[number] - 1) * axis.stride + reach(axis, 1);
    return guard_less(graph.dims(node.inputs[0])[number], covered) || axis.pad > 0;
  };
  return pads(geometry.y, 1) || pads(geometry.x, 2);
}

bool covers_pool(const Graph& graph, const Node& node) {
  if (const auto* pool = node.op.as<ops::Pool>()) return pool->kind != ops::PoolKind::l2;
  return reduces_as_pool(graph, node);
}

Refusal refuse_pool(const Graph& graph, const Node& node) {
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (input.dtype != DType::float32 && !is_bytes(input)) {
    return fmt::format("it has no kernel to pool {}", to_string(input.dtype));
  }
  if (const auto* pool = node.op.as<ops::Pool>()) {
    if (is_bytes(input) && pool->kind == ops::PoolKind::average &&
        geometry_of(graph, node).taps() > kMostAveragedBytes) {
      return fmt::format("it averages at most {} 8-bit values", kMostAveragedBytes);
    }
    return {};
  }
  const AxisRange axes = reduced_range(graph, node).value();
  if (is_bytes(input) &&
      !sums_fit(graph, node, graph.dims(node.inputs[0]).product(axes.first, axes.last))) {
    return "its scaled sum could overflow 32 bits";
  }
  return {};
}

Step make_pool_step(StepBuilder& builder, NodeId id) {
  const auto* pool = builder.as<ops::Pool>(id);
  if (pool == nullptr) return make_reduction_step(builder, id);
  const Node& node = builder.node(id);
  const auto& pools = builder.kernels<kernels::PoolKernels>();
  const TensorInfo& output = builder.info(node.outputs[0]);
  const bool is_max = pool->kind == ops::PoolKind::max;
  Step step{.name = is_max ? "max-pool" : "average-pool", .inputs = {node.inputs[0]}};
  kernels::PoolArgs constants;
  constants.stage = output_stage(output, pool->activation);

  // The pool's own padding takes no part in a maximum, and a Pad node's does, so a Pad node is
  // fused only into a pool without padding.
  std::optional<PadAmounts> pad = image_pad_before(builder, node.inputs[0]);
  if (pad && (!is_max || std::isnan(pad->value) || pads_itself(builder.graph(), node))) pad.reset();
  if (pad) {
    builder.claim(step, pad->node);
    step.inputs[0] = pad->input;
    constants.padding_counts = true;
    constants.padding_value = pad->value + static_cast<float>(constants.stage.bytes.flip);
  }
  step.outputs = {builder.claim(step, id)};
  const PoolFunction for_bytes = is_max ? pools.max_q8 : pools.average_q8;
  const PoolFunction for_floats = is_max ? pools.max_f32 : pools.average_f32;
  const PoolFunction function = is_bytes(output) ? for_bytes : for_floats;
  set_kernel(step, builder.graph(), [=, &node, target = Target(builder)](const Shapes& shapes) {
    return std::make_shared<PoolKernel>(target, function, geometry_of(shapes, node, pad),
                                        constants);
  });
  return step;
}

}  // namespace

extern const StepMaker pool_step = {
    .covers = covers_pool, .refuse = refuse_pool, .make = make_pool_step};

}  // namespace ferrule::cpu
