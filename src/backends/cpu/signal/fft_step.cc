// A real 2-D Fourier transform: first along each row, then along each column of the spectrum.
// Neighbouring rows, or columns, are copied into the lanes of vectors and transformed together.
//
// It works in float64, as LiteRT does. In float32 a quiet bin would hold the rounding noise of the
// loud ones, which the logarithm of a spectrogram brings out.
#include "ops/sequence/real_fft_2d.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "kernels/signal/fft.h"

namespace ferrule::cpu {
namespace {

/// Limits the scratch, in which each worker holds a vector for every value of a transform.
constexpr int64_t kLongestTransform = 1 << 16;

std::vector<double> make_roots(size_t period) {
  std::vector<double> roots;
  for (size_t k = 0; k < period / 2; ++k) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(period);
    roots.push_back(4 * k == period ? 0 : std::cos(angle));
    roots.push_back(std::sin(angle));
  }
  return roots;
}

size_t from_end(const Shape& shape, int axis) {
  return static_cast<size_t>(shape[shape.rank() - axis]);
}

class FftKernel final : public Kernel {
 public:
  FftKernel(const Target& target, const Shapes& shapes, const Node& node)
      : FftKernel(target, shapes[node.inputs[0]], shapes[node.outputs[0]]) {}
  FftKernel(const Target& target, const Shape& input, const Shape& output)
      : kernels_(target.kernels<kernels::FftKernels>()),
        lanes_(kernels_.lanes),
        planes_(static_cast<size_t>(input.product(0, input.rank() - 2))),
        input_height_(from_end(input, 2)),
        input_width_(from_end(input, 1)),
        height_(from_end(output, 2)),
        bins_(from_end(output, 1)),
        width_(2 * (bins_ - 1)),
        roots_(make_roots(std::max(height_, width_))),
        tasks_(task_count(static_cast<double>(output.element_count()) *
                              (4 + 4 * std::log2(height_ * width_) / static_cast<double>(lanes_)),
                          target.workers())) {}

  ScratchSize scratch() const noexcept override {
    return {.shared = height_ > 1 ? 2 * planes_ * height_ * bins_ * sizeof(double) : 0,
            .worker = 2 * std::max(height_, bins_) * lanes_ * sizeof(double)};
  }

  Status run(const StepContext& context) const noexcept override {
    const auto* input = reinterpret_cast<const float*>(context.inputs[0]);
    auto* output = reinterpret_cast<float*>(context.outputs[0]);
    auto* halfway = reinterpret_cast<double*>(context.shared_scratch);
    share(context, planes_ * height_, [&](IndexRange rows, double* values) {
      transform_rows(input, rows, values);
      height_ == 1 ? store_rows(values, rows, output) : store_rows(values, rows, halfway);
    });
    if (height_ == 1) return {};
    share(context, planes_ * bins_, [&](IndexRange columns, double* values) {
      for_each_part(columns, [&](size_t in_lanes, size_t at) { values[in_lanes] = halfway[at]; });
      kernels_.complex({values, height_, roots_.data(), roots_.size()});
      for_each_part(columns, [&](size_t in_lanes, size_t at) {
        output[at] = static_cast<float>(values[in_lanes]);
      });
    });
    return {};
  }

 private:
  /// Calls `work(group, scratch)` on each group of as many transforms as there are lanes.
  template <typename Work>
  void share(const StepContext& context, size_t count, const Work& work) const noexcept {
    const size_t tasks = std::min(tasks_, divide_up(count, lanes_));
    parallel_for(*context.scheduler, tasks, [&](size_t task, int worker) {
      const IndexRange part = part_of(count, tasks, task, lanes_);
      for (size_t first = part.begin; first < part.end; first += lanes_) {
        work(IndexRange{first, std::min(first + lanes_, part.end)},
             reinterpret_cast<double*>(context.scratch(worker)));
      }
    });
  }

  /// `rows` are rows of the output, numbered through all the planes.
  void transform_rows(const float* input, IndexRange rows, double* values) const noexcept {
    std::fill_n(values, width_ * lanes_, 0);
    const size_t count = std::min(input_width_, width_);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      if (row % height_ >= input_height_) continue;
      const float* from = input + (row / height_ * input_height_ + row % height_) * input_width_;
      for (size_t i = 0; i < count; ++i) values[i * lanes_ + row - rows.begin] = from[i];
    }
    kernels_.real({values, width_, roots_.data(), roots_.size()});
  }

  template <typename T>
  void store_rows(const double* values, IndexRange rows, T* spectrum) const noexcept {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      for (size_t i = 0; i < 2 * bins_; ++i) {
        spectrum[row * 2 * bins_ + i] = static_cast<T>(values[i * lanes_ + row - rows.begin]);
      }
    }
  }

  /// Gives the position in the lanes, and in the spectrum, of each real and imaginary part of
  /// `columns`, which count through all the planes.
  template <typename Visit>
  void for_each_part(IndexRange columns, const Visit& visit) const noexcept {
    for (size_t lane = 0; lane < columns.size(); ++lane) {
      const size_t column = columns.begin + lane;
      size_t at = 2 * (column / bins_ * height_ * bins_ + column % bins_);
      for (size_t row = 0; row < height_; ++row, at += 2 * bins_) {
        visit(2 * row * lanes_ + lane, at);
        visit((2 * row + 1) * lanes_ + lane, at + 1);
      }
    }
  }

  kernels::FftKernels kernels_;
  size_t lanes_;
  /// The number of 2-D arrays (planes) to transform.
  size_t planes_;
  size_t input_height_;
  size_t input_width_;
  size_t height_;
  size_t bins_;
  size_t width_;
  /// As many numbers as the longer of the two lengths.
  std::vector<double> roots_;
  size_t tasks_;
};

bool covers_fft(const Graph& /*graph*/, const Node& node) { return node.op.is<ops::RealFft2d>(); }

Refusal refuse_fft(const Graph& graph, const Node& node) {
  const Dims output = graph.dims(node.outputs[0]);
  if (output.back() == 1) return "its Fourier transform needs rows of at least 2 values";
  if (!guard_less(kLongestTransform, max(output[output.rank() - 2], output.back()))) return {};
  return "its transform is too long for the kernel's scratch";
}

Step make_fft_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "fft", .inputs = {builder.node(id).inputs[0]}};
  step.outputs = {builder.claim(step, id)};
  builder.finish<FftKernel>(step, std::cref(builder.node(id)));
  return step;
}

}  // namespace

extern const StepMaker fft_step = {
    .covers = covers_fft, .refuse = refuse_fft, .make = make_fft_step};

}  // namespace ferrule::cpu
