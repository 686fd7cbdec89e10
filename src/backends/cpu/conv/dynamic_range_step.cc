// A Conv or FullyConnected node with int8 weights and float inputs. The results equal the reference
// backend's bit for bit.
//
// First each image is quantized, with a scale of its own, into a padded copy in the form that the
// integer GEMM reads. Then the GEMM makes plain sums, which are scaled while they are in the cache.
// Each row of a FullyConnected node counts as an image of one pixel.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/conv/geometry.h"
#include "backends/cpu/conv/layer.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/task_grid.h"
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/gemm/packed_filter.h"
#include "backends/cpu/gemm/vector_quantizer.h"
#include "base/fail.h"
#include "graph/node_operands.h"
#include "kernels/elementwise/convert.h"
#include "ops/linear/matmul.h"
#include "ops/spatial/conv.h"

namespace ferrule::cpu {
namespace {

using kernels::RowFormat;

/// With regions of this many pixels, the sums of one region and one panel fit the first-level
/// cache.
constexpr size_t kRegionPixels = 72;

struct Weights {
  FilterFormat format;
  PackedFilter filter;
  /// One per output channel.
  AlignedBuffer sums;
  AlignedBuffer scales;
  AlignedBuffer biases;
};

bool fits_int8(const Tensor& weights) {
  const std::vector<int32_t>& zeros = weights.quantization().zero_points;
  const size_t length = weights.element_count() / zeros.size();
  for (size_t i = 0; i < zeros.size(); ++i) {
    if (zeros[i] == 0) continue;
    const auto [low, high] =
        std::ranges::minmax(weights.values<int8_t>().subspan(i * length, length));
    if (low - zeros[i] < INT8_MIN || high - zeros[i] > INT8_MAX) return false;
  }
  return true;
}

/// Packs for the fastest method that suits the weights, to which it sets `format`.
PackedFilter pack_fastest(const StepBuilder& builder, const Tensor& stored, FilterFormat& format,
                          WeightMemory& memory) {
  const auto& gemm = builder.kernels<kernels::IntegerGemmKernels>();
  if (gemm.runs.wide_row.run != nullptr) {
    format.method = &gemm.runs;
    if (auto packed = pack_in_runs(stored, format, memory)) return std::move(*packed);
  }
  format.method = builder.packs_bytes(format.one_row) && fits_int8(stored) ? &gemm.i8 : &gemm.i16;
  return pack_matrix(stored, format, memory);
}

Weights pack(const StepBuilder& builder, const Node& node, FilterFormat format,
             WeightMemory& memory) {
  const Graph& graph = builder.graph();
  const std::shared_ptr<const Tensor> loaded = graph.tensor(node.inputs[1]).constant.load();
  const Tensor& stored = *loaded;
  const auto channels = static_cast<size_t>(stored.shape()[0]);
  const size_t depth = stored.element_count() / channels;
  const size_t bytes = channels * sizeof(float);
  PackedFilter filter = pack_fastest(builder, stored, format, memory);
  Weights weights{format, std::move(filter), AlignedBuffer(bytes), AlignedBuffer(bytes),
                  AlignedBuffer(bytes)};
  for (size_t channel = 0; channel < channels; ++channel) {
    const int64_t zero_sum = -stored.quantization().zero_point(static_cast<int64_t>(channel)) *
                             static_cast<int64_t>(depth);
    const auto row = stored.values<int8_t>().subspan(channel * depth, depth);
    weights.sums.as<int32_t>()[channel] =
        static_cast<int32_t>(std::accumulate(row.begin(), row.end(), zero_sum));
    weights.scales.as<float>()[channel] =
        stored.quantization().scale(static_cast<int64_t>(channel));
  }
  if (const Tensor* bias = bias_of(graph, node)) {
    std::ranges::copy(bias->bytes(), weights.biases.data());
  }
  return weights;
}

Geometry images_of(const Shapes& shapes, const Node& node) {
  Geometry geometry = geometry_of(shapes, node);
  if (node.op.is<ops::FullyConnected>()) {
    geometry.images = geometry.output_width();
    geometry.x = {1, 1};
  }
  return geometry;
}

/// The method is chosen when the weights are read.
FilterFormat choose_format(const StepBuilder& builder, const Geometry& geometry) {
  return {.lanes = builder.lanes(),
          .segments =
              geometry.x.dilation == 1 ? static_cast<size_t>(geometry.y.kernel) : geometry.taps(),
          .one_row = builder.packs_for_one_row(geometry.output_pixels())};
}

ops::DynamicRange rule_of(const Shapes& shapes, const Node& node) {
  const NodeOperands operands(shapes, node);
  if (const auto* conv = node.op.as<ops::Conv>()) return conv->dynamic_range(operands.view());
  return node.op.get<ops::FullyConnected>().dynamic_range(operands.view());
}

size_t padded_dimension(const kernels::WindowAxis& axis) {
  return static_cast<size_t>(std::max(axis.pad + axis.input, reach(axis, axis.output)));
}

class DynamicRangeKernel final : public Kernel {
 public:
  DynamicRangeKernel(const Target& target, const Shapes& shapes, const Node& node,
                     std::shared_ptr<const Weights> weights, const ops::DynamicRange& rule,
                     const kernels::OutputStage& stage, const Chain& chain)
      : quantizer_(target.isa()),
        convert_(target.kernels<kernels::ConvertKernels>()),
        scale_sums_(target.kernels<kernels::DynamicRangeKernels>().scale_sums),
        lanes_(target.lanes()),
        geometry_(images_of(shapes, node)),
        format_(weights->format),
        rule_(rule),
        stage_(stage),
        chain_(chain.bound(shapes)),
        weights_(std::move(weights)),
        value_bytes_(row_format() == RowFormat::int16 ? sizeof(int16_t) : 1),
        pixel_bytes_(geometry_.input_channels * value_bytes_),
        row_bytes_(padded_dimension(geometry_.x) * pixel_bytes_),
        // The slack also takes what widening writes past the end.
        image_bytes_(
            round_up(padded_dimension(geometry_.y) * row_bytes_ + kReadSlack, kAlignment)) {
    const kernels::WindowAxis& y = geometry_.y;
    const kernels::WindowAxis& x = geometry_.x;
    const ptrdiff_t across = static_cast<ptrdiff_t>(format_.segments) / y.kernel;
    for (ptrdiff_t tap = 0; tap < y.kernel * across; ++tap) {
      segment_offsets_.push_back(static_cast<size_t>(tap / across * y.dilation) * row_bytes_ +
                                 static_cast<size_t>(tap % across * x.dilation) * pixel_bytes_);
    }
    plan_tasks(target.workers());
  }

  std::string name() const {
    const kernels::GemmTile& tile = panels().front().tile;
    return fmt::format("conv{}x{}-dynamic tile {}x{}{}", geometry_.y.kernel, geometry_.x.kernel,
                       tile.rows, tile.vectors * lanes_, chain_.suffix());
  }

  ScratchSize scratch() const noexcept override {
    const size_t offset_bytes =
        rule_.floors_bias ? 2 * geometry_.output_channels * sizeof(int32_t) : 0;
    return {geometry_.images * (image_bytes_ + sizeof(ops::RowQuantization)) + offset_bytes +
                kReadSlack,
            scratch_.size()};
  }

  Status run(const StepContext& context) const noexcept override {
    const std::optional<ops::RowQuantizer> shared = shared_quantizer(context);
    parallel_for(*context.scheduler, staging_tasks_, [&](size_t task, int worker) {
      const IndexRange images = part_of(geometry_.images, staging_tasks_, task);
      for (size_t image = images.begin; image < images.end; ++image) {
        stage_image(context, image, shared, context.scratch(worker) + stored_at_);
      }
    });
    if (rule_.floors_bias) fold_biases(context);
    grid_.run(context, [&](const TaskGrid::Task& task) {
      const IndexRange pixels = part_of(geometry_.output_pixels(), regions_, task.region);
      if (!task.holds_region) point_at(context, pixels, task.scratch);
      const auto chosen = panels().subspan(task.slices.begin, task.slices.size());
      for (const Panel& panel : chosen) multiply(context, pixels, panel, task.scratch);
      const IndexRange channels{chosen.front().columns.begin, chosen.back().columns.end};
      chain_.apply(context, {output_at(context, pixels.begin, channels.begin), output_stride(),
                             pixels, channels});
    });
    return {};
  }

 private:
  RowFormat row_format() const noexcept { return format_.method->row_format; }
  std::span<const Panel> panels() const noexcept { return weights_->filter.panels; }
  size_t image_values() const noexcept {
    return static_cast<size_t>(geometry_.y.input * geometry_.x.input) * geometry_.input_channels;
  }
  size_t output_stride() const noexcept { return geometry_.output_channels * sizeof(float); }
  std::byte* output_at(const StepContext& context, size_t pixel, size_t channel) const noexcept {
    return context.outputs[0] + pixel * output_stride() + channel * sizeof(float);
  }
  /// One per image, after the images in the shared scratch.
  ops::RowQuantization* quantizations(const StepContext& context) const noexcept {
    return reinterpret_cast<ops::RowQuantization*>(context.shared_scratch +
                                                   geometry_.images * image_bytes_);
  }
  /// After those, what to take off the sums of each channel, and then biases of 0.
  int32_t* offsets(const StepContext& context) const noexcept {
    return reinterpret_cast<int32_t*>(quantizations(context) + geometry_.images);
  }
  /// What a staged image holds where the input is 0.
  int32_t origin(const ops::RowQuantization& quantization) const noexcept {
    if (row_format() == RowFormat::int16) return 0;
    return quantization.zero_point + (row_format() == RowFormat::uint8 ? 128 : 0);
  }

  void plan_tasks(int workers) {
    const size_t pixels = geometry_.output_pixels();
    const auto lanes = static_cast<double>(lanes_);
    const double vectors = static_cast<double>(pixels * geometry_.output_channels) / lanes;
    const double steps = static_cast<double>(geometry_.taps() * geometry_.input_channels) /
                         static_cast<double>(format_.method->group);
    const double cycles =
        vectors * (steps * (pixels == 1 ? 2 : 0.5) + 4 + chain_.cycles_per_vector());
    const double staging_cycles =
        6 * static_cast<double>(geometry_.images * image_values()) / lanes;
    staging_tasks_ = std::min(geometry_.images, task_count(staging_cycles, workers));
    regions_ = divide_up(pixels, kRegionPixels);
    // One thread stages an image. Moving a small one to other cores' caches and its results back
    // takes longer than the products.
    constexpr double kCyclesWorthMoving = 12'000;
    if (staging_tasks_ == 1 && pixels > 1 && cycles < kCyclesWorthMoving) workers = 1;

    const Panel& widest = *std::ranges::max_element(
        panels(), {}, [](const Panel& panel) { return panel.tile.vectors; });
    const size_t panel_bytes = widest.tile.vectors * lanes_ * sizeof(int32_t);
    const size_t busy_workers = std::min(task_count(cycles, workers), static_cast<size_t>(workers));
    grid_ = TaskGrid(regions_, panels().size(), divide_up(busy_workers, regions_),
                     TaskGrid::least_slices(panel_bytes), cycles, workers, scratch_);
    const size_t region_pixels = divide_up(pixels, regions_);
    stored_at_ = scratch_.reserve(image_values());
    pointers_at_ = scratch_.reserve(region_pixels * sizeof(std::byte*));
    sums_at_ = scratch_.reserve(region_pixels * panel_bytes);
    if (const PackedFilter& filter = weights_->filter; filter.run_groups > 0) {
      const size_t runs =
          divide_up(filter.segment_length, filter.run_groups * format_.method->group);
      runs_at_ = scratch_.reserve((1 + format_.segments * runs) * panel_bytes);
    }
  }

  /// The quantizer for all the images; nothing if each image has its own.
  std::optional<ops::RowQuantizer> shared_quantizer(const StepContext& context) const noexcept {
    if (rule_.range != ops::InputRange::whole_tensor) return {};
    return quantizer_.prepare(rule_.range, {reinterpret_cast<const float*>(context.inputs[0]),
                                            geometry_.images * image_values()});
  }

  /// Writes in the order of memory, since widening spills past the end of what it was asked for.
  void stage_image(const StepContext& context, size_t image,
                   const std::optional<ops::RowQuantizer>& shared,
                   std::byte* stored) const noexcept {
    const std::span values(
        reinterpret_cast<const float*>(context.inputs[0]) + image * image_values(), image_values());
    const ops::RowQuantization quantization = quantizer_.quantize(
        shared ? *shared : quantizer_.prepare(rule_.range, values), values, stored);
    quantizations(context)[image] = quantization;

    const auto convert =
        row_format() == RowFormat::int16 ? convert_.widen_to_i16 : convert_.flip_bytes;
    const kernels::ByteInput byte_format{
        static_cast<uint8_t>(row_format() == RowFormat::int8 ? 0 : 0x80),
        static_cast<uint8_t>(quantization.zero_point + 128)};
    const auto padding = static_cast<std::byte>(origin(quantization));
    const size_t count = static_cast<size_t>(geometry_.x.input) * geometry_.input_channels;
    std::byte* const start = context.shared_scratch + image * image_bytes_;
    std::byte* written = start;
    for (ptrdiff_t y = 0; y < geometry_.y.input; ++y, stored += count) {
      std::byte* row = start + static_cast<size_t>(geometry_.y.pad + y) * row_bytes_ +
                       static_cast<size_t>(geometry_.x.pad) * pixel_bytes_;
      std::fill(written, row, padding);
      convert(
          {.input = stored, .output = row, .rows = 1, .count = count, .byte_format = byte_format});
      written = row + count * value_bytes_;
    }
    std::fill(written, start + padded_dimension(geometry_.y) * row_bytes_, padding);
  }

  void fold_biases(const StepContext& context) const noexcept {
    const ops::RowQuantization quantization = quantizations(context)[0];
    const size_t channels = geometry_.output_channels;
    for (size_t c = 0; c < channels; ++c) {
      const float step = weights_->scales.as<float>()[c] * quantization.scale;
      offsets(context)[c] =
          static_cast<int32_t>(int64_t{origin(quantization)} * weights_->sums.as<int32_t>()[c] -
                               ops::bias_in_steps(weights_->biases.as<float>()[c], step));
    }
    std::memset(offsets(context) + channels, 0, channels * sizeof(float));
  }

  void point_at(const StepContext& context, IndexRange pixels, std::byte* scratch) const noexcept {
    auto* pointer = reinterpret_cast<const std::byte**>(scratch + pointers_at_);
    const size_t width = geometry_.output_width();
    const size_t step_down = static_cast<size_t>(geometry_.y.stride) * row_bytes_;
    const size_t step_across = static_cast<size_t>(geometry_.x.stride) * pixel_bytes_;
    for (size_t pixel = pixels.begin; pixel < pixels.end;) {
      const size_t row = pixel / width;
      const std::byte* start = context.shared_scratch +
                               row / geometry_.output_height() * image_bytes_ +
                               row % geometry_.output_height() * step_down;
      for (const size_t end = std::min(pixels.end, (row + 1) * width); pixel < end; ++pixel) {
        *pointer++ = start + (pixel - row * width) * step_across;
      }
    }
  }

  void multiply(const StepContext& context, IndexRange pixels, const Panel& panel,
                std::byte* scratch) const noexcept {
    const size_t sums_stride = panel.tile.vectors * lanes_ * sizeof(int32_t);
    const PackedFilter& filter = weights_->filter;
    kernels::GemmRuns runs{.groups = filter.run_groups, .scratch = scratch + runs_at_};
    if (runs.groups > 0) runs.spills = filter.spills[static_cast<size_t>(&panel - panels().data())];
    panel.tile.run({.rows = reinterpret_cast<const std::byte* const*>(scratch + pointers_at_),
                    .row_count = pixels.size(),
                    .segment_offsets = segment_offsets_.data(),
                    .segment_count = segment_offsets_.size(),
                    .segment_bytes = filter.segment_length * value_bytes_,
                    .panel = filter.data.data() + panel.offset,
                    .columns = panel.columns.size(),
                    .runs = &runs,
                    .output = scratch + sums_at_,
                    .output_stride = sums_stride,
                    .stores_sums = true});
    // Images that share a quantization are scaled as one.
    const size_t image_pixels = rule_.range == ops::InputRange::whole_tensor
                                    ? geometry_.output_pixels()
                                    : geometry_.output_height() * geometry_.output_width();
    const size_t column = panel.columns.begin;
    for (size_t pixel = pixels.begin, image = pixel / image_pixels; pixel < pixels.end; ++image) {
      const size_t end = std::min(pixels.end, (image + 1) * image_pixels);
      const ops::RowQuantization quantization = quantizations(context)[image];
      kernels::ScaleSumsArgs args{.sums = scratch + sums_at_ + (pixel - pixels.begin) * sums_stride,
                                  .sums_stride = sums_stride,
                                  .output = output_at(context, pixel, column),
                                  .output_stride = output_stride(),
                                  .rows = end - pixel,
                                  .columns = panel.columns.size(),
                                  .weight_sums = weights_->sums.as<int32_t>() + column,
                                  .weight_scales = weights_->scales.as<float>() + column,
                                  .biases = weights_->biases.as<float>() + column,
                                  .origin = origin(quantization),
                                  .inner_scale = rule_.scales_twice ? 1 : quantization.scale,
                                  .outer_scale = rule_.scales_twice ? quantization.scale : 1,
                                  .min = stage_.min,
                                  .max = stage_.max};
      if (rule_.floors_bias) {
        args.weight_sums = offsets(context) + column;
        args.biases = reinterpret_cast<const float*>(offsets(context) + geometry_.output_channels);
        args.origin = 1;
      }
      scale_sums_(args);
      pixel = end;
    }
  }

  VectorQuantizer quantizer_;
  const kernels::ConvertKernels& convert_;
  kernels::ScaleSumsFunction scale_sums_;
  size_t lanes_;
  Geometry geometry_;
  FilterFormat format_;
  /// Its row length is that of the example.
  ops::DynamicRange rule_;
  kernels::OutputStage stage_;
  Chain chain_;
  std::shared_ptr<const Weights> weights_;

  /// The sizes of the parts of a staged (quantized and padded) image.
  size_t value_bytes_;
  size_t pixel_bytes_;
  size_t row_bytes_;
  size_t image_bytes_;
  std::vector<size_t> segment_offsets_;

  size_t staging_tasks_ = 1;
  size_t regions_ = 1;
  TaskGrid grid_;
  ScratchLayout scratch_;
  size_t stored_at_ = 0;
  size_t pointers_at_ = 0;
  size_t sums_at_ = 0;
  size_t runs_at_ = 0;
};

bool covers_dynamic_range(const Graph& graph, const Node& node) {
  return arithmetic_of(graph, node) == LayerArithmetic::dynamic_range;
}

Refusal refuse_dynamic_range(const Graph& graph, const Node& node) {
  if (Refusal reason = refuse_computed_weights(graph, node)) return reason;
  if (node.op.is<ops::Conv>() &&
      graph.info(node.inputs[0]).shape[3] != graph.info(node.inputs[1]).shape[3]) {
    return "it has no grouped dynamic-range convolution";
  }
  return refuse_wide_window(graph, node);
}

Step make_dynamic_range_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const auto* conv = node.op.as<ops::Conv>();
  kernels::OutputStage stage = output_stage(
      builder.info(node.outputs[0]),
      conv != nullptr ? conv->activation : node.op.get<ops::FullyConnected>().activation);
  Step step{.inputs = {node.inputs[0]}};
  const TensorId clamped = claim_clamps(builder, step, builder.claim(step, id), stage);
  Chain chain;
  step.outputs = {chain.claim_followers(builder, step, clamped)};
  const Graph& graph = builder.graph();
  const FilterFormat format = choose_format(builder, images_of(graph, node));
  const auto weights = builder.weights().get<Weights>(
      graph, node,
      fmt::format("dynamic {} in {}", format.one_row ? "gemv" : "gemm",
                  builder.packs_bytes(format.one_row) ? 1 : 2),
      [&](WeightMemory& memory) { return pack(builder, node, format, memory); });
  step.packed_bytes = weights->filter.data.size;
  step.name = builder
                  .finish<DynamicRangeKernel>(step, std::cref(node), weights, rule_of(graph, node),
                                              stage, std::move(chain))
                  .name();
  return step;
}

}  // namespace

extern const StepMaker dynamic_range_step = {.covers = covers_dynamic_range,
                                             .refuse = refuse_dynamic_range,
                                             .make = make_dynamic_range_step};

}  // namespace ferrule::cpu
