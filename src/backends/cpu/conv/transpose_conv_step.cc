// With a stride of s, every s-th output of a transpose convolution along an axis meets the same
// taps. So each such phase is an ordinary convolution of the image, with a part of the filter,
// whose results lie s pixels apart. No product with an inserted zero is computed.
#include <algorithm>
#include <array>

#include "backends/cpu/conv/gemm_convolution.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "graph/node_operands.h"
#include "ops/movement/common.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::cpu {
namespace {

/// Each phase sets up a convolution of its own, which costs too much when the stride is large.
constexpr int64_t kMostPhases = 256;

/// The outputs along one axis that meet the taps `first_tap`, `first_tap` + stride, and so on.
struct Phase {
  int64_t taps;
  int64_t first_output;
  /// Their positions in the convolution of the image, padded by taps - 1.
  IndexRange windows;

  /// `axis` is that of the forward convolution, whose input is the output here.
  Phase(const ops::WindowAxis& axis, int64_t first_tap)
      : taps(divide_up(axis.kernel - first_tap, axis.stride)),
        first_output(((first_tap - axis.pad_before) % axis.stride + axis.stride) % axis.stride) {
    const int64_t first = (first_output + axis.pad_before - first_tap) / axis.stride;
    const int64_t count = divide_up(std::max<int64_t>(axis.input - first_output, 0), axis.stride);
    windows = {static_cast<size_t>(first), static_cast<size_t>(first + count)};
  }

  kernels::WindowAxis window_axis(const ops::WindowAxis& forward) const {
    return {.input = forward.output,
            .output = static_cast<ptrdiff_t>(windows.end),
            .kernel = taps,
            .pad = taps - 1};
  }
};

/// A Conv node with the operands of a TransposeConv node. The bias replaces input 2, the output's
/// shape.
Node as_convolution(const Node& node) {
  const TensorId bias = node.inputs.size() > 3 ? node.inputs[3] : TensorId::none;
  return {.op = ops::Conv{.rounding = node.op.get<ops::TransposeConv>().rounding},
          .inputs = {node.inputs[0], node.inputs[1], bias},
          .outputs = node.outputs};
}

ops::WindowGeometry forward_of(const Graph& graph, const Node& node) {
  return node.op.get<ops::TransposeConv>().geometry(NodeOperands(graph, node).view());
}

/// A Conv node for each phase, row by row, with its taps in reverse. Only the operands' types and
/// the filters' shapes matter, so it serves every size of image.
Graph split_filter(const Graph& graph, const Node& node) {
  const auto [y, x] = forward_of(graph, node);
  Graph phases;
  const auto add = [&](TensorDef tensor) {
    tensor.original = TensorId::none;  // It would name a tensor of `graph`.
    phases.tensors.push_back(std::move(tensor));
    return static_cast<TensorId>(phases.tensors.size() - 1);
  };
  Node convolution = as_convolution(node);
  const Tensor& filter = *graph.tensor(node.inputs[1]).constant;
  for (TensorId* id : {&convolution.inputs[0], &convolution.inputs[2], &convolution.outputs[0]}) {
    if (*id != TensorId::none) *id = add(graph.tensor(*id));
  }
  const Index from = filter.shape().strides();
  for (int64_t phase = 0; phase < y.stride * x.stride; ++phase) {
    const int64_t top = phase / x.stride;
    const int64_t left = phase % x.stride;
    const Shape shape{filter.shape()[0], Phase(y, top).taps, Phase(x, left).taps,
                      filter.shape()[3]};
    auto part = std::make_shared<Tensor>(TensorInfo{filter.dtype(), shape, filter.quantization()});
    const Index to = shape.strides();
    const std::array<ops::movement::CopyAxis, 4> loops = {{{shape[0], to[0], from[0]},
                                                           {shape[1], to[1], -y.stride * from[1]},
                                                           {shape[2], to[2], -x.stride * from[2]},
                                                           {shape[3], 1, 1}}};
    const int64_t last =
        (top + (shape[1] - 1) * y.stride) * from[1] + (left + (shape[2] - 1) * x.stride) * from[2];
    ops::movement::copy_strided(
        part->mutable_bytes().data(),
        ops::movement::element_at(filter.bytes().data(), last, filter.dtype()), loops,
        filter.dtype());
    convolution.inputs[1] = add({.info = part->info(), .constant = part});
    phases.nodes.push_back(convolution);
  }
  return phases;
}

class TransposeConvolutionKernel final : public Kernel {
 public:
  TransposeConvolutionKernel(StepBuilder& builder, const Node& node,
                             const kernels::OutputStage& stage, Chain chain)
      : forward_(forward_of(builder.graph(), node)),
        chain_(std::move(chain)),
        filters_(builder.weights().get<Graph>(
            builder.graph(), as_convolution(node), "phases",
            [&](WeightMemory& /*memory*/) { return split_filter(builder.graph(), node); })) {
    const TensorInfo& image = builder.info(node.inputs[0]);
    const auto& [y, x] = forward_;
    Geometry geometry{
        .images = static_cast<size_t>(image.shape[0]),
        .input_channels = static_cast<size_t>(image.shape[3]),
        .output_channels = static_cast<size_t>(builder.info(node.outputs[0]).shape[3]),
        .element_bytes = dtype_size(image.dtype)};
    const Partition partition{*filters_, {}, {}, false, builder.workers()};
    StepBuilder own(partition, builder.isa(), builder.weights());
    double cycles = 0;
    for (int64_t phase = 0; phase < y.stride * x.stride; ++phase) {
      const Phase rows(y, phase / x.stride);
      const Phase columns(x, phase % x.stride);
      geometry.y = rows.window_axis(y);
      geometry.x = columns.window_axis(x);
      const Layer layer{.node = &filters_->nodes[static_cast<size_t>(phase)],
                        .geometry = geometry,
                        .stage = stage};
      Part& part = parts_.emplace_back(Part{columns, GemmConvolution(own, layer)});
      // The phases run one after another, so they share one scratch.
      ScratchLayout scratch;
      part.convolution.reserve(scratch, 1, std::max<size_t>(columns.windows.size(), 1));
      scratch_bytes_ = std::max(scratch_bytes_, scratch.size());
      cycles += part.convolution.cycles();
    }
    rows_ = geometry.images * static_cast<size_t>(y.input);
    tasks_ = std::min(rows_, task_count(cycles, builder.workers()));
  }

  void describe(Step& step) const {
    step.name = "transpose " + parts_.front().convolution.name() + chain_.suffix();
    step.worker_scratch_bytes = scratch_bytes_;
    for (const Part& part : parts_) step.packed_bytes += part.convolution.packed_bytes();
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int worker) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      for (size_t row = rows.begin; row < rows.end; ++row) {
        compute_row(context, row, context.scratch(worker));
      }
    });
    return {};
  }

 private:
  struct Part {
    Phase columns;
    GemmConvolution convolution;
  };

  /// `row` counts through all the images.
  void compute_row(const StepContext& context, size_t row, std::byte* scratch) const noexcept {
    const Geometry& geometry = parts_.front().convolution.layer().geometry;
    const auto height = static_cast<size_t>(forward_.y.input);
    const auto width = static_cast<size_t>(forward_.x.input);
    const auto down = static_cast<size_t>(forward_.y.stride);
    const auto across = static_cast<size_t>(forward_.x.stride);
    const size_t padded = row % height + static_cast<size_t>(forward_.y.pad_before);
    const size_t pixel_bytes = geometry.output_channels * geometry.element_bytes;
    std::byte* const output = context.outputs[0] + row * width * pixel_bytes;
    for (const auto& [columns, convolution] :
         std::span(parts_).subspan(padded % down * across, across)) {
      if (columns.windows.size() == 0) continue;
      const Region region{row / height, {padded / down, padded / down + 1}, columns.windows};
      std::byte* const first = output + static_cast<size_t>(columns.first_output) * pixel_bytes;
      convolution.load(context, region, scratch);
      for (const Panel& panel : convolution.panels()) {
        convolution.multiply(context, region, scratch, panel,
                             first + panel.columns.begin * geometry.element_bytes,
                             across * pixel_bytes);
      }
    }
    chain_.apply(
        context,
        {output, pixel_bytes, {row * width, (row + 1) * width}, {0, geometry.output_channels}});
  }

  ops::WindowGeometry forward_;
  Chain chain_;
  std::shared_ptr<const Graph> filters_;
  std::vector<Part> parts_;
  size_t rows_ = 0;
  size_t tasks_ = 1;
  size_t scratch_bytes_ = 0;
};

bool covers_transpose_conv(const Graph& /*graph*/, const Node& node) {
  return node.op.is<ops::TransposeConv>();
}

Refusal refuse_transpose_conv(const Graph& graph, const Node& node) {
  if (Refusal reason = refuse_weights(graph, as_convolution(node))) return reason;
  const auto [y, x] = forward_of(graph, node);
  for (const ops::WindowAxis& axis : {y, x}) {
    if (axis.dilation != 1 || axis.kernel < axis.stride || axis.pad_before < 0) {
      return "its transpose convolution takes no dilation, negative padding or stride above the "
             "filter's size";
    }
  }
  if (y.stride * x.stride > kMostPhases) return "its stride is too large";
  return {};
}

Step make_transpose_conv_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  kernels::OutputStage stage =
      output_stage(builder.info(node.outputs[0]), node.op.get<ops::TransposeConv>().activation);
  Step step{.inputs = {node.inputs[0]}};
  const TensorId clamped = claim_clamps(builder, step, builder.claim(step, id), stage);
  Chain chain;
  step.outputs = {chain.claim_followers(builder, step, clamped)};
  auto kernel =
      std::make_shared<TransposeConvolutionKernel>(builder, node, stage, std::move(chain));
  kernel->describe(step);
  step.kernel = std::move(kernel);
  return step;
}

}  // namespace

extern const StepMaker transpose_conv_step = {.covers = covers_transpose_conv,
                                              .refuse = refuse_transpose_conv,
                                              .make = make_transpose_conv_step};

}  // namespace ferrule::cpu
