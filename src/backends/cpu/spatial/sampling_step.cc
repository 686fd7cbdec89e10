// The ops whose every output pixel is a weighted sum of a few input pixels: GridSample, RoiAlign
// and ResizeAxis. The weights are found once for a pixel, and serve all its channels.
#include <algorithm>
#include <array>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "graph/node_operands.h"
#include "kernels/spatial/resize.h"
#include "ops/spatial/resize_line.h"
#include "ops/spatial/sample_taps.h"

namespace ferrule::cpu {
namespace {

/// Collects the taps of one output pixel for the kernel, in as many batches as they need.
class PixelSum {
 public:
  PixelSum(kernels::SumPixelsFunction function, const kernels::SumPixelsArgs& args) noexcept
      : function_(function), args_(args) {}

  void add(int64_t pixel, double weight) noexcept {
    if (weight == 0) return;  // An infinite neighbour takes no part.
    if (count_ == taps_.size()) flush();
    taps_[count_++] = {static_cast<size_t>(pixel) * args_.channels, static_cast<float>(weight)};
  }

  /// Moves on to the next output pixel.
  void finish() noexcept {
    flush();
    args_.output += args_.channels;
    args_.accumulates = false;
  }

  void finish_with(float value) noexcept {
    for (size_t row = 0; row < args_.rows; ++row)
      std::fill_n(args_.output + row * args_.output_stride, args_.channels, value);
    args_.output += args_.channels;
  }

 private:
  void flush() noexcept {
    args_.taps = {taps_.data(), std::exchange(count_, 0)};
    function_(args_);
    args_.accumulates = true;
  }

  kernels::SumPixelsFunction function_;
  kernels::SumPixelsArgs args_;
  std::array<kernels::PixelTap, 64> taps_;
  size_t count_ = 0;
};

/// The step's inputs are the node's.
class SamplingKernel final : public Kernel {
 public:
  SamplingKernel(const Target& target, const Shapes& shapes, const Node& node)
      : op_(node.op),
        operands_(shapes, node),
        sum_pixels_(target.kernels<kernels::ResizeKernels>().sum_pixels),
        tasks_(task_count(static_cast<double>(shapes.element_count(node.outputs[0])),
                          target.workers())) {}

  Status run(const StepContext& context) const noexcept override {
    const EvalContext node{operands_.view(), context.inputs, context.outputs};
    if (const auto* align = op_.as<ops::RoiAlign>()) return pool(*align, node, *context.scheduler);
    if (const auto* axis = op_.as<ops::ResizeAxis>())
      return resize(*axis, node, *context.scheduler);
    if (const auto* grid = op_.as<ops::GridSample>()) sample(*grid, node, *context.scheduler);
    return {};
  }

 private:
  /// Calls `work(first, end)` on parts of [0, count).
  template <typename Work>
  void share(Scheduler& scheduler, int64_t count, const Work& work) const noexcept {
    const size_t tasks = std::min(tasks_, static_cast<size_t>(count));
    parallel_for(scheduler, tasks, [&](size_t task, int /*worker*/) {
      const IndexRange part = part_of(static_cast<size_t>(count), tasks, task);
      work(static_cast<int64_t>(part.begin), static_cast<int64_t>(part.end));
    });
  }

  PixelSum sums_from(const EvalContext& node, int64_t pixel) const noexcept {
    const int64_t channels = node.output().shape.back();
    return {sum_pixels_,
            {.input = node.in<float>(0),
             .output = node.out<float>() + pixel * channels,
             .channels = static_cast<size_t>(channels)}};
  }

  void sample(const ops::GridSample& op, const EvalContext& node,
              Scheduler& scheduler) const noexcept {
    const Shape& output = node.output().shape;
    const int64_t points = output.product(1, output.rank() - 1);
    share(scheduler, output[0] * points, [&](int64_t first, int64_t end) {
      PixelSum sum = sums_from(node, first);
      for (int64_t point = first; point < end; ++point) {
        ops::GridPoint(op, node.input(0).shape, node.in<float>(1), point / points, point)
            .for_each_tap([&](int64_t pixel, double weight) { sum.add(pixel, weight); });
        sum.finish();
      }
    });
  }

  Status pool(const ops::RoiAlign& op, const EvalContext& node,
              Scheduler& scheduler) const noexcept {
    const int64_t regions = node.output().shape[0];
    for (int64_t number = 0; number < regions; ++number) {
      if (const Status status = ops::AlignedRegion(op, node, number).check(); !status.ok())
        return status;
    }
    const int64_t bins = node.output().shape.product(1, 3);
    share(scheduler, regions, [&](int64_t first, int64_t end) {
      PixelSum sum = sums_from(node, first * bins);
      for (int64_t at = first * bins; at < end * bins; ++at) {
        const ops::AlignedRegion region(op, node, at / bins);
        const double share =
            1 / static_cast<double>(std::max<int64_t>(region.samples_per_bin(), 1));
        region.for_each_sample(at % bins, [&](const auto& for_each_tap) {
          for_each_tap([&](int64_t pixel, double weight) { sum.add(pixel, weight * share); });
        });
        sum.finish();
      }
    });
    return {};
  }

  /// The lines of a band have the same taps, and are few enough to stay in the cache.
  Status resize(const ops::ResizeAxis& op, const EvalContext& node,
                Scheduler& scheduler) const noexcept {
    constexpr int64_t kBandLines = 32;
    const ops::ResizeLine line(op, node);
    if (const Status status = line.check(); !status.ok()) return status;
    const int64_t bands = (line.outer + kBandLines - 1) / kBandLines;
    share(scheduler, bands * line.output, [&](int64_t first, int64_t end) {
      for (int64_t at = first; at < end; ++at) {
        const int64_t top = at / line.output * kBandLines;
        const int64_t position = at % line.output;
        PixelSum sum(sum_pixels_,
                     {.input = node.in<float>(0) + top * line.input * line.inner,
                      .output = node.out<float>() + (top * line.output + position) * line.inner,
                      .channels = static_cast<size_t>(line.inner),
                      .rows = static_cast<size_t>(std::min(kBandLines, line.outer - top)),
                      .input_stride = static_cast<size_t>(line.input * line.inner),
                      .output_stride = static_cast<size_t>(line.output * line.inner)});
        if (const std::optional<float> source = line.source(position)) {
          line.for_each_tap(*source, [&](int64_t pixel, double weight) { sum.add(pixel, weight); });
          sum.finish();
        } else {
          sum.finish_with(op.method.outside_value);
        }
      }
    });
    return {};
  }

  const Op& op_;
  NodeOperands operands_;
  kernels::SumPixelsFunction sum_pixels_;
  size_t tasks_;
};

bool covers_sampling(const Graph& /*graph*/, const Node& node) {
  return node.op.is<ops::GridSample, ops::ResizeAxis, ops::RoiAlign>();
}

Refusal refuse_sampling(const Graph& graph, const Node& node) {
  if (graph.info(node.inputs[0]).dtype != DType::float32) return "it samples only float32";
  const auto* align = node.op.as<ops::RoiAlign>();
  if (align != nullptr && align->takes_largest) return "it pools regions only to their means";
  return {};
}

Step make_sampling_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "sample", .inputs = builder.node(id).inputs};
  step.outputs = {builder.claim(step, id)};
  builder.finish<SamplingKernel>(step, std::cref(builder.node(id)));
  return step;
}

}  // namespace

extern const StepMaker sampling_step = {
    .covers = covers_sampling, .refuse = refuse_sampling, .make = make_sampling_step};

}  // namespace ferrule::cpu
