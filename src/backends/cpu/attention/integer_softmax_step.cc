#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "backends/cpu/attention/rows_step.h"
#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "kernels/attention/byte_softmax.h"
#include "ops/reduction/softmax.h"

namespace ferrule::cpu {
namespace {

/// A softmax of 8-bit rows. The reference's own code takes those that are too long or too flat for
/// the kernel, and fills the table for rows of two classes.
template <typename T>
class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const Target& target, const Shapes& shapes, TensorId input,
                std::shared_ptr<const ops::QuantizedSoftmax> softmax)
      : kernels_(target.kernels<kernels::ByteSoftmaxKernels>()),
        softmax_(std::move(softmax)),
        length_(static_cast<size_t>(shapes[input].back())),
        rows_(shapes.element_count(input) / length_),
        tasks_(std::min(
            rows_, task_count(static_cast<double>(rows_ * (2 * length_ + 8)), target.workers()))) {
    if (length_ != 2 || rows_ < kDistances) return;
    for (int distance = 0; distance < kDistances; ++distance) {
      constexpr T kLargest = std::numeric_limits<T>::max();
      const std::array<T, 2> pair = {kLargest, static_cast<T>(kLargest - distance)};
      softmax_->row(pair.data(), pairs_.emplace_back().data(), 2);
    }
  }

  ScratchSize scratch() const noexcept override {
    return {.worker = (kLongestRow + kReadSlack) * sizeof(int32_t)};
  }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int worker) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      const size_t together = std::clamp<size_t>(kLongestRow / length_, 1, kMostRows);
      for (size_t row = rows.begin; row < rows.end; row += together) {
        compute(reinterpret_cast<const T*>(context.inputs[0]) + row * length_,
                reinterpret_cast<T*>(context.outputs[0]) + row * length_,
                std::min(together, rows.end - row), context.scratch(worker));
      }
    });
    return {};
  }

 private:
  static constexpr size_t kLongestRow = kernels::ByteSoftmaxKernels::kLongestRow;
  static constexpr size_t kMostRows = 64;
  static constexpr int kDistances = 256;

  void compute(const T* input, T* output, size_t count, std::byte* scratch) const noexcept {
    const auto by_reference = [&](size_t row) {
      softmax_->row(input + row * length_, output + row * length_, static_cast<int64_t>(length_));
    };
    if (!pairs_.empty()) return look_up_pairs(input, output, count);
    if (length_ > kLongestRow) return by_reference(0);
    std::array<kernels::SoftmaxRow, kMostRows> rows;
    const kernels::ByteSoftmaxArgs args{reinterpret_cast<const std::byte*>(input),
                                        reinterpret_cast<std::byte*>(output),
                                        count,
                                        length_,
                                        std::is_signed_v<T> ? 0x80 : 0,
                                        softmax_->exponentials(),
                                        reinterpret_cast<int32_t*>(scratch),
                                        rows.data()};
    kernels_.exponentiate(args);
    for (kernels::SoftmaxRow& row : std::span(rows).first(count)) {
      if (const auto factors = ops::QuantizedSoftmax::normalizer(row.total, 8))
        row = {row.total, factors->reciprocal, factors->shift};
    }
    kernels_.normalize(args);
    for (size_t row = 0; row < count; ++row) {
      if (rows[row].reciprocal == 0) by_reference(row);
    }
  }

  void look_up_pairs(const T* input, T* output, size_t count) const noexcept {
    const std::array<T, 2>* const pairs = pairs_.data();
    for (size_t i = 0; i < 2 * count; i += 2) {
      const int difference = input[i] - input[i + 1];
      const auto larger = static_cast<size_t>(difference < 0);
      const std::array<T, 2> shares = pairs[std::abs(difference)];
      output[i + larger] = shares[0];
      output[i + 1 - larger] = shares[1];
    }
  }

  const kernels::ByteSoftmaxKernels& kernels_;
  std::shared_ptr<const ops::QuantizedSoftmax> softmax_;
  size_t length_;
  size_t rows_;
  size_t tasks_;
  /// Empty, or the results of the larger and the smaller of two values, by their distance.
  std::vector<std::array<T, 2>> pairs_;
};

bool covers_integer_softmax(const Graph& graph, const Node& node) {
  return node.op.is<ops::Softmax>() && !works_on_rows(graph, node);
}

Refusal refuse_integer_softmax(const Graph& graph, const Node& node) {
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (!(node.op.get<ops::Softmax>().beta > 0)) return "its softmax needs a positive beta";
  if (is_bytes(input) && graph.info(node.outputs[0]).dtype == input.dtype) return {};
  return "it has no softmax for these types";
}

Step make_integer_softmax_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "softmax", .inputs = builder.node(id).inputs};
  step.outputs = {builder.claim(step, id)};
  const TensorInfo& input = builder.info(step.inputs[0]);
  const auto softmax = std::make_shared<const ops::QuantizedSoftmax>(
      builder.node(id).op.get<ops::Softmax>().beta, input.quantization.scale());
  if (input.dtype == DType::int8) {
    builder.finish<SoftmaxKernel<int8_t>>(step, step.inputs[0], softmax);
  } else {
    builder.finish<SoftmaxKernel<uint8_t>>(step, step.inputs[0], softmax);
  }
  return step;
}

}  // namespace

extern const StepMaker integer_softmax_step = {.covers = covers_integer_softmax,
                                               .refuse = refuse_integer_softmax,
                                               .make = make_integer_softmax_step};

}  // namespace ferrule::cpu
