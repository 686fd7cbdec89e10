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
/// The phases of a piece of a row read the same pixels, and fill each other's gaps, in the cache.
constexpr size_t kWindowsPerPiece = 240;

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
    return {.input = static_cast<ptrdiff_t>(forward.output),
            .output = static_cast<ptrdiff_t>(windows.end),
            .kernel = static_cast<ptrdiff_t>(taps),
            .pad = static_cast<ptrdiff_t>(taps - 1)};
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

ops::WindowGeometry forward_of(const Shapes& shapes, const Node& node) {
  return node.op.get<ops::TransposeConv>().geometry(NodeOperands(shapes, node).view());
}

/// The taps of `filter` from `first` on, `stride` apart and in reverse, as a tensor like `info`.
Tensor pick_taps(const Tensor& filter, const TensorInfo& info, Size2d first, Size2d stride) {
  Tensor part(info);
  const Shape& shape = info.shape;
  const Index from = filter.shape().strides();
  const Index to = shape.strides();
  const std::array<ops::movement::CopyAxis, 4> loops = {
      {{shape[0], to[0], from[0]},
       {shape[1], to[1], -stride.height * from[1]},
       {shape[2], to[2], -stride.width * from[2]},
       {shape[3], 1, 1}}};
  const int64_t last = (first.height + (shape[1] - 1) * stride.height) * from[1] +
                       (first.width + (shape[2] - 1) * stride.width) * from[2];
  ops::movement::copy_strided(
      part.mutable_bytes().data(),
      ops::movement::element_at(filter.bytes().data(), last, filter.dtype()), loops,
      filter.dtype());
  return part;
}

/// A Conv node for each phase, row by row, with its taps in reverse. Only the operands' types and
/// the filters' shapes matter, so it serves every size of image.
Graph split_filter(const Graph& graph, const Node& node) {
  const auto [y, x] = forward_of(graph, node);
  Graph phases;
  const auto add = [&](TensorDef tensor) {
    phases.tensors.push_back(
        {.info = std::move(tensor.info), .constant = std::move(tensor.constant)});
    return static_cast<TensorId>(phases.tensors.size() - 1);
  };
  Node convolution = as_convolution(node);
  const ConstantValue& filter = graph.tensor(node.inputs[1]).constant;
  for (TensorId* id : {&convolution.inputs[0], &convolution.inputs[2], &convolution.outputs[0]}) {
    if (*id != TensorId::none) *id = add(graph.tensor(*id));
  }
  const Size2d stride = node.op.get<ops::TransposeConv>().window.stride;
  for (int64_t phase = 0; phase < y.stride * x.stride; ++phase) {
    const Size2d first{static_cast<int32_t>(phase / x.stride),
                       static_cast<int32_t>(phase % x.stride)};
    TensorInfo info = filter.info();
    info.shape = {info.shape[0], Phase(y, first.height).taps, Phase(x, first.width).taps,
                  info.shape[3]};
    const auto pick = [=](auto sources) { return pick_taps(*sources[0], info, first, stride); };
    convolution.inputs[1] =
        add({.info = info, .constant = ConstantValue::computed(info, {filter}, pick)});
    phases.nodes.push_back(convolution);
  }
  return phases;
}

/// The geometry of the convolution for one phase.
Geometry phase_geometry(const Shapes& shapes, const Node& node, const ops::WindowGeometry& forward,
                        int64_t phase) {
  const Shape image = shapes[node.inputs[0]];
  const auto& [y, x] = forward;
  return {.images = static_cast<size_t>(image[0]),
          .y = Phase(y, phase / x.stride).window_axis(y),
          .x = Phase(x, phase % x.stride).window_axis(x),
          .input_channels = static_cast<size_t>(image[3]),
          .output_channels = static_cast<size_t>(shapes[node.inputs[1]][0]),
          .element_bytes = dtype_size(shapes.graph().info(node.inputs[0]).dtype)};
}

struct Phases {
  /// What the convolutions' layers point into.
  std::shared_ptr<const Graph> filters;
  std::vector<GemmConvolution> convolutions;
};

Phases pack_phases(StepBuilder& builder, const Node& node, const kernels::OutputStage& stage) {
  const Graph& graph = builder.graph();
  // Held while the phases are packed, so that it is read only once.
  std::shared_ptr<const Tensor> loaded;
  Phases phases{
      builder.weights().get<Graph>(graph, as_convolution(node), "phases of " + to_string(node.op),
                                   [&](WeightMemory& /*memory*/) {
                                     loaded = graph.tensor(node.inputs[1]).constant.load();
                                     return split_filter(graph, node);
                                   })};
  // A phase may have one output at some sizes and more at others.
  const Partition partition{
      .graph = *phases.filters, .fuse = false, .workers = builder.workers(), .sizes_vary = true};
  StepBuilder own(partition, builder.isa(), builder.weights());
  const ops::WindowGeometry forward = forward_of(graph, node);
  for (const Node& phase : phases.filters->nodes) {
    const Geometry geometry = phase_geometry(graph, node, forward, std::ssize(phases.convolutions));
    phases.convolutions.emplace_back(own,
                                     Layer{.node = &phase, .geometry = geometry, .stage = stage});
  }
  return phases;
}

class TransposeConvolutionKernel final : public Kernel {
 public:
  TransposeConvolutionKernel(const Target& target, const Shapes& shapes, const Node& node,
                             const Phases& phases, const Chain& chain)
      : forward_(forward_of(shapes, node)), chain_(chain.bound(shapes)), filters_(phases.filters) {
    const auto windows = static_cast<size_t>(divide_up(forward_.x.input, forward_.x.stride));
    row_pieces_ = divide_up(windows, kWindowsPerPiece);
    piece_windows_ = divide_up(windows, row_pieces_);
    double cycles = 0;
    for (const GemmConvolution& convolution : phases.convolutions) {
      const int64_t phase = std::ssize(parts_);
      Part& part = parts_.emplace_back(Part{{forward_.x, phase % forward_.x.stride}, convolution});
      part.convolution.set_geometry(phase_geometry(shapes, node, forward_, phase));
      // The phases run one after another, so they share one scratch.
      ScratchLayout scratch;
      part.convolution.reserve(scratch, 1, piece_windows_);
      scratch_bytes_ = std::max(scratch_bytes_, scratch.size());
      cycles += part.convolution.cycles();
    }
    pieces_ = static_cast<size_t>(shapes[node.outputs[0]].product(0, 2)) * row_pieces_;
    tasks_ = std::min(pieces_, task_count(cycles, target.workers()));
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_bytes_}; }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int worker) {
      const IndexRange pieces = part_of(pieces_, tasks_, task);
      for (size_t piece = pieces.begin; piece < pieces.end; ++piece) {
        compute_piece(context, piece / row_pieces_, piece % row_pieces_ * piece_windows_,
                      context.scratch(worker));
      }
    });
    return {};
  }

 private:
  struct Part {
    Phase columns;
    GemmConvolution convolution;
  };

  /// `row` counts through all the images. Each phase leaves out its first `skipped` windows.
  void compute_piece(const StepContext& context, size_t row, size_t skipped,
                     std::byte* scratch) const noexcept {
    const Geometry& geometry = parts_.front().convolution.layer().geometry;
    const auto height = static_cast<size_t>(forward_.y.input);
    const auto width = static_cast<size_t>(forward_.x.input);
    const auto down = static_cast<size_t>(forward_.y.stride);
    const auto across = static_cast<size_t>(forward_.x.stride);
    const size_t padded = row % height + static_cast<size_t>(forward_.y.pad_before);
    const size_t pixel_bytes = geometry.output_channels * geometry.element_bytes;
    const IndexRange pixels{row * width + std::min(width, skipped * across),
                            row * width + std::min(width, (skipped + piece_windows_) * across)};
    std::byte* const output = context.outputs[0] + pixels.begin * pixel_bytes;
    for (const auto& [columns, convolution] :
         std::span(parts_).subspan(padded % down * across, across)) {
      const size_t start = columns.windows.begin + skipped;
      if (start >= columns.windows.end) continue;
      const Region region{row / height,
                          {padded / down, padded / down + 1},
                          {start, std::min(start + piece_windows_, columns.windows.end)}};
      std::byte* const first = output + static_cast<size_t>(columns.first_output) * pixel_bytes;
      convolution.load(context, region, scratch);
      for (const Panel& panel : convolution.panels()) {
        convolution.multiply(context, region, scratch, panel,
                             first + panel.columns.begin * geometry.element_bytes,
                             across * pixel_bytes);
      }
    }
    chain_.apply(context, {output, pixel_bytes, pixels, {0, geometry.output_channels}});
  }

  ops::WindowGeometry forward_;
  Chain chain_;
  std::shared_ptr<const Graph> filters_;
  std::vector<Part> parts_;
  size_t row_pieces_ = 1;
  size_t piece_windows_ = 1;
  size_t pieces_ = 0;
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
  Phases phases = pack_phases(builder, node, stage);
  step.name = "transpose " + phases.convolutions.front().name() + chain.suffix();
  for (const GemmConvolution& phase : phases.convolutions)
    step.packed_bytes += phase.packed_bytes();
  builder.finish<TransposeConvolutionKernel>(step, std::cref(node), std::move(phases),
                                             std::move(chain));
  return step;
}

}  // namespace

extern const StepMaker transpose_conv_step = {.covers = covers_transpose_conv,
                                              .refuse = refuse_transpose_conv,
                                              .make = make_transpose_conv_step};

}  // namespace ferrule::cpu
