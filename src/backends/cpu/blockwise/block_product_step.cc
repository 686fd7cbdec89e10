// A fully connected layer with block-quantized weights. Its rows are first staged for all workers,
// as floats or as int8, and each task then multiplies some of them by some slices of the weights.
#include <algorithm>
#include <numeric>

#include "backends/cpu/blockwise/strips.h"
#include "backends/cpu/core/tasks.h"
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/gemm/vector_quantizer.h"
#include "base/fail.h"
#include "ops/quantization/requantize.h"

namespace ferrule::cpu {
namespace {

using ops::BlockInput;
using BlockLayer = ops::BlockwiseFullyConnected;

struct BlockProduct {
  BlockLayer op;
  TensorId input = TensorId::none;
  std::shared_ptr<const Strips> strips;
  /// For rows that have a zero point.
  std::shared_ptr<const std::vector<float>> weight_sums;
  bool has_bias = false;
  Chain chain;
};

std::vector<float> sum_columns(const Strips& strips, size_t depth) {
  std::vector<float> sums(round_up(strips.columns, strips.lanes));
  std::vector<float> weights(depth);
  for (size_t column = 0; column < strips.columns; ++column) {
    strips.dequantize(column, depth, weights.data());
    sums[column] = static_cast<float>(std::accumulate(weights.begin(), weights.end(), 0.0));
  }
  return sums;
}

/// The step's inputs are the rows, any bias, and the operands of the chain.
class BlockProductKernel final : public Kernel {
 public:
  BlockProductKernel(const Target& target, const Shapes& shapes, const BlockProduct& layer)
      : layer_(layer),
        layout_(layer.strips->layout),
        kernels_(target.kernels<kernels::BlockwiseKernels>()),
        quantizer_(target.isa()),
        depth_(static_cast<size_t>(layer.op.format.depth)),
        rows_(static_cast<size_t>(shapes[layer.input].element_count()) / depth_),
        slices_(divide_up(layer.strips->columns, layer.strips->slice_columns())) {
    // Staged rows stay in the second-level cache while the weights go by.
    constexpr size_t kMostStagedBytes = 256 << 10;
    layer_.chain = layer.chain.bound(shapes);
    const size_t headers = layout_.depth() / kernels::kRunLength * sizeof(kernels::RunHeader);
    // An odd number of lines keeps the rows of a tile in different sets of the cache.
    row_stride_ =
        round_up(takes_floats() ? layout_.depth() * sizeof(float) : layout_.depth() + headers,
                 kAlignment) |
        kAlignment;
    row_parts_ =
        std::min(divide_up(rows_, kRowUnit), divide_up(rows_ * row_stride_, kMostStagedBytes));
    const auto vectors =
        static_cast<double>(divide_up(layer.strips->columns, target.lanes()) * depth_);
    const double cycles = vectors * (1 + static_cast<double>(rows_) / (takes_floats() ? 2 : 6));
    const size_t tasks = task_count(cycles, target.workers());
    slice_parts_ = balanced_parts(1, divide_up(tasks, row_parts_), target.workers(), slices_);
    staging_tasks_ =
        std::min(rows_, task_count(static_cast<double>(rows_ * depth_) / 2, target.workers()));
  }

  ScratchSize scratch() const noexcept override {
    return {rows_ * (row_stride_ + sizeof(float)), layout_.depth() * sizeof(float)};
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, staging_tasks_, [&](size_t task, int worker) {
      const IndexRange rows = part_of(rows_, staging_tasks_, task);
      for (size_t row = rows.begin; row < rows.end; ++row)
        stage(context, row, context.scratch(worker));
    });
    parallel_for(*context.scheduler, row_parts_ * slice_parts_, [&](size_t task, int /*worker*/) {
      const IndexRange slices = part_of(slices_, slice_parts_, task % slice_parts_);
      multiply(context, part_of(rows_, row_parts_, task / slice_parts_, kRowUnit), slices);
    });
    return {};
  }

 private:
  /// A multiple of every tile's height.
  static constexpr size_t kRowUnit = 24;

  bool takes_floats() const noexcept { return layer_.op.input == BlockInput::float32; }
  float* row_offsets(const StepContext& context) const noexcept {
    return reinterpret_cast<float*>(context.shared_scratch + rows_ * row_stride_);
  }

  void stage(const StepContext& context, size_t row, std::byte* scratch) const noexcept {
    const float* values = reinterpret_cast<const float*>(context.inputs[0]) + row * depth_;
    std::byte* const staged = context.shared_scratch + row * row_stride_;
    if (layer_.op.input == BlockInput::by_row) {
      row_offsets(context)[row] = quantize_whole_row({values, depth_}, staged);
      return;
    }
    if (takes_floats() || depth_ < layout_.depth()) {
      auto* const padded = reinterpret_cast<float*>(takes_floats() ? staged : scratch);
      std::fill(std::copy_n(values, depth_, padded), padded + layout_.depth(), 0.0F);
      values = padded;
    }
    if (!takes_floats()) kernels_.quantize(values, layout_, BlockLayer::kSmallestPeak, staged);
  }

  /// Returns the value for which a stored 0 stands.
  float quantize_whole_row(std::span<const float> values, std::byte* staged) const noexcept {
    const auto [scale, zero_point] = quantizer_.quantize(
        quantizer_.prepare(ops::InputRange::asymmetric, values), values, staged);
    std::fill(staged + depth_, staged + layout_.depth(), std::byte{0});
    auto* header = reinterpret_cast<kernels::RunHeader*>(staged + layout_.depth());
    for (size_t k = 0; k < layout_.depth(); k += kernels::kRunLength) {
      const auto* const run = reinterpret_cast<const int8_t*>(staged + k);
      const int32_t sum = std::accumulate(run, run + kernels::kRunLength, 0);
      *header++ = {scale, -sum * (layout_.has_zero_points ? 1 : layout_.zero_point)};
    }
    return -static_cast<float>(zero_point) * scale;
  }

  void multiply(const StepContext& context, IndexRange rows, IndexRange slices) const noexcept {
    constexpr size_t kChainValues = 4096;
    const Strips& strips = *layer_.strips;
    const size_t width = strips.slice_columns();
    const ops::Range<float> range = ops::activation_range(layer_.op.activation);
    kernels::BlockProductArgs args{
        .layout = layout_,
        .rows = context.shared_scratch + rows.begin * row_stride_,
        .row_stride = row_stride_,
        .row_count = rows.size(),
        .row_offsets = layer_.weight_sums ? row_offsets(context) + rows.begin : nullptr,
        .min = range.min,
        .max = range.max,
        .output_stride = strips.columns * sizeof(float)};
    std::byte* const output = context.outputs[0] + rows.begin * args.output_stride;
    const auto product =
        (takes_floats() ? kernels_.float_rows : kernels_.int8_rows)[layout_.bits / 4];
    IndexRange unfinished{slices.begin * width, 0};
    for (size_t slice = slices.begin; slice < slices.end; ++slice) {
      const size_t column = slice * width;
      args.slice = strips.data.data() + column / strips.lanes * layout_.bytes;
      args.columns = std::min(width, strips.columns - column);
      args.output = output + column * sizeof(float);
      if (layer_.has_bias) args.biases = reinterpret_cast<const float*>(context.inputs[1]) + column;
      if (layer_.weight_sums) args.weight_sums = layer_.weight_sums->data() + column;
      product(args);
      unfinished.end = column + args.columns;
      if (slice + 1 < slices.end && unfinished.size() * rows.size() < kChainValues) continue;
      layer_.chain.apply(context, {output + unfinished.begin * sizeof(float), args.output_stride,
                                   rows, unfinished});
      unfinished.begin = unfinished.end;
    }
  }

  BlockProduct layer_;
  kernels::StripLayout layout_;
  const kernels::BlockwiseKernels& kernels_;
  VectorQuantizer quantizer_;
  size_t depth_;
  size_t rows_;
  size_t slices_;
  size_t row_stride_ = 0;
  size_t row_parts_ = 1;
  size_t slice_parts_ = 1;
  size_t staging_tasks_ = 1;
};

bool covers_block_product(const Graph& /*graph*/, const Node& node) {
  return node.op.is<BlockLayer>();
}

Refusal refuse_block_product(const Graph& graph, const Node& node) {
  const auto& op = node.op.get<BlockLayer>();
  if (op.input != BlockInput::float32 && op.format.block % kernels::kRunLength != 0) {
    return fmt::format("its blocks are no multiple of {}", kernels::kRunLength);
  }
  return refuse_strips(graph, node, op.format);
}

Step make_block_product_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  BlockProduct layer{node.op.get<BlockLayer>(), node.inputs[0]};
  layer.strips = strips_of(builder, node, layer.op.format);
  if (layer.op.input == BlockInput::by_row) {
    layer.weight_sums = std::make_shared<const std::vector<float>>(
        sum_columns(*layer.strips, static_cast<size_t>(layer.op.format.depth)));
  }
  Step step{.inputs = {layer.input}, .packed_bytes = layer.strips->data.size};
  layer.has_bias =
      node.inputs.size() > BlockLayer::kBias && node.inputs[BlockLayer::kBias] != TensorId::none;
  if (layer.has_bias) step.inputs.push_back(node.inputs[BlockLayer::kBias]);
  step.outputs = {layer.chain.claim_followers(builder, step, builder.claim(step, id))};
  step.name =
      fmt::format("blockwise {}-bit by {}{}", layer.strips->layout.bits,
                  layer.op.input == BlockInput::float32 ? "f32" : "q8", layer.chain.suffix());
  builder.finish<BlockProductKernel>(step, std::move(layer));
  return step;
}

}  // namespace

extern const StepMaker block_product_step = {.covers = covers_block_product,
                                             .refuse = refuse_block_product,
                                             .make = make_block_product_step};

}  // namespace ferrule::cpu
