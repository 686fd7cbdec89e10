// A real 2-D Fourier transform: first along each row, then along each column of the spectrum.
// Neighbouring rows, or columns, are copied into the lanes of vectors and transformed together.
#include "ops/fourier.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "backends/cpu/families.h"
#include "backends/cpu/tasks.h"
#include "ops/movement.h"

namespace ferrule::cpu {
namespace {

using ops::movement::copy_strided;
using ops::movement::CopyAxis;

/// Each worker holds a vector for every value of a transform.
constexpr int64_t kLongestTransform = 1 << 16;

std::vector<float> make_roots(int64_t period) {
  std::vector<float> roots;
  for (int64_t k = 0; k < period / 2; ++k) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(period);
    roots.push_back(4 * k == period ? 0 : static_cast<float>(std::cos(angle)));
    roots.push_back(static_cast<float>(std::sin(angle)));
  }
  return roots;
}

class FourierKernel final : public Kernel {
 public:
  FourierKernel(const Lowering& lowering, const Shape& input, const Shape& output)
      : kernels_(lowering.kernels().sequence),
        lanes_(static_cast<int64_t>(lowering.kernels().lanes)),
        planes_(input.product(0, input.rank() - 2)),
        input_height_(input[input.rank() - 2]),
        input_width_(input.back()),
        height_(output[output.rank() - 2]),
        bins_(output.back()),
        width_(2 * (bins_ - 1)),
        period_(std::max(height_, width_)),
        roots_(make_roots(period_)),
        tasks_(task_count(static_cast<double>(output.element_count()) *
                              (2 + 4 * std::log2(height_ * width_) / static_cast<double>(lanes_)),
                          lowering.workers())) {}

  size_t scratch_bytes() const {
    return static_cast<size_t>(2 * std::max(height_, bins_) * lanes_) * sizeof(float);
  }

  Status run(const StepContext& context) const noexcept override {
    const int64_t rows = planes_ * height_;
    share(context, divide_up(rows, lanes_), [&](int64_t group, std::byte* scratch) {
      transform_rows(context, group * lanes_, std::min(lanes_, rows - group * lanes_), scratch);
    });
    if (height_ == 1) return {};
    const int64_t groups = divide_up(bins_, lanes_);
    share(context, planes_ * groups, [&](int64_t group, std::byte* scratch) {
      const int64_t bin = group % groups * lanes_;
      transform_columns(at(context.outputs[0], 2 * (group / groups * height_ * bins_ + bin)),
                        std::min(lanes_, bins_ - bin), scratch);
    });
    return {};
  }

 private:
  template <typename Byte>
  static Byte* at(Byte* floats, int64_t position) noexcept {
    return ops::movement::element_at(floats, position, DType::float32);
  }

  template <typename Work>
  void share(const StepContext& context, int64_t groups, const Work& work) const noexcept {
    const size_t tasks = std::min(tasks_, static_cast<size_t>(groups));
    parallel_for(*context.scheduler, tasks, [&](size_t task, int worker) {
      const Span part = part_of(static_cast<size_t>(groups), tasks, task);
      for (size_t group = part.begin; group < part.end; ++group) {
        work(static_cast<int64_t>(group), context.scratch(worker));
      }
    });
  }

  kernels::FourierArgs arguments(std::byte* values, int64_t length) const noexcept {
    return {values, static_cast<size_t>(length), roots_.data(), static_cast<size_t>(period_)};
  }

  /// `first` counts the output's rows, through all the planes.
  void transform_rows(const StepContext& context, int64_t first, int64_t count,
                      std::byte* scratch) const noexcept {
    std::fill(scratch, at(scratch, width_ * lanes_), std::byte{0});
    // Rows are evenly spaced in the input within a plane, and throughout if no plane is cut or
    // padded.
    const int64_t even_rows = input_height_ == height_ ? planes_ * height_ : height_;
    const int64_t stored_rows = input_height_ == height_ ? even_rows : input_height_;
    for (int64_t lane = 0; lane < count;) {
      const int64_t row = (first + lane) % even_rows;
      const int64_t run = std::min(count - lane, even_rows - row);
      if (row < stored_rows) {
        const std::array<CopyAxis, 2> loops = {
            {{std::min(input_width_, width_), lanes_, 1},
             {std::min(run, stored_rows - row), 1, input_width_}}};
        const int64_t source = (first + lane) / even_rows * stored_rows + row;
        copy_strided(at(scratch, lane), at(context.inputs[0], source * input_width_), loops,
                     DType::float32);
      }
      lane += run;
    }
    kernels_.real_fft(arguments(scratch, width_));
    const std::array<CopyAxis, 2> loops = {{{count, 2 * bins_, 1}, {2 * bins_, 1, lanes_}}};
    copy_strided(at(context.outputs[0], 2 * first * bins_), scratch, loops, DType::float32);
  }

  void transform_columns(std::byte* spectrum, int64_t count, std::byte* scratch) const noexcept {
    if (count < lanes_) std::fill(scratch, at(scratch, 2 * height_ * lanes_), std::byte{0});
    std::array<CopyAxis, 3> loops = {
        {{height_, 2 * lanes_, 2 * bins_}, {2, lanes_, 1}, {count, 1, 2}}};
    copy_strided(scratch, spectrum, loops, DType::float32);
    kernels_.complex_fft(arguments(scratch, height_));
    for (CopyAxis& loop : loops) std::swap(loop.to_stride, loop.from_stride);
    copy_strided(spectrum, scratch, loops, DType::float32);
  }

  kernels::SequenceKernels kernels_;
  int64_t lanes_;
  int64_t planes_;
  int64_t input_height_;
  int64_t input_width_;
  int64_t height_;
  int64_t bins_;
  int64_t width_;
  int64_t period_;
  std::vector<float> roots_;
  size_t tasks_;
};

}  // namespace

Refusal refuse_fourier(const Graph& graph, const Node& node) {
  const Shape& output = graph.info(node.outputs[0]).shape;
  if (output.back() == 1) return "its transforms have rows of at least 2 values";
  if (std::max(output[output.rank() - 2], output.back()) <= kLongestTransform) return {};
  return "its transform is too long for the kernel's scratch";
}

Step lower_fourier(Lowering& lowering, NodeId id) {
  Step step{.name = "fft", .inputs = {lowering.node(id).inputs[0]}};
  step.outputs = {lowering.claim(step, id)};
  auto kernel = std::make_shared<FourierKernel>(lowering, lowering.info(step.inputs[0]).shape,
                                                lowering.info(step.outputs[0]).shape);
  step.worker_scratch_bytes = kernel->scratch_bytes();
  step.kernel = std::move(kernel);
  return step;
}

}  // namespace ferrule::cpu
