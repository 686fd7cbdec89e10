#include <algorithm>

#include "backends/cpu/families.h"
#include "backends/cpu/scaling.h"
#include "backends/cpu/tasks.h"
#include "ops/softmax.h"

namespace ferrule::cpu {
namespace {

/// Calls `row(input, output, length)` on each row.
template <typename T, typename Row>
class RowKernel final : public Kernel {
 public:
  RowKernel(Row row, const Shape& shape, int workers)
      : row_(std::move(row)),
        length_(static_cast<size_t>(shape.back())),
        rows_(static_cast<size_t>(shape.element_count()) / length_),
        tasks_(std::min(rows_, task_count(2.0 * static_cast<double>(rows_ * length_), workers))) {}

  Status run(const StepContext& context) const noexcept override {
    const auto* input = reinterpret_cast<const T*>(context.inputs[0]);
    auto* output = reinterpret_cast<T*>(context.outputs[0]);
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const Span rows = part_of(rows_, tasks_, task);
      for (size_t r = rows.begin; r < rows.end; ++r) {
        row_(input + r * length_, output + r * length_, length_);
      }
    });
    return {};
  }

 private:
  Row row_;
  size_t length_;
  size_t rows_;
  size_t tasks_;
};

template <typename T, typename Row>
std::shared_ptr<const Kernel> make_kernel(const Shape& shape, int workers, Row row) {
  return std::make_shared<RowKernel<T, Row>>(std::move(row), shape, workers);
}

template <typename T>
std::shared_ptr<const Kernel> make_byte_kernel(const TensorInfo& input, float beta, int workers) {
  const ops::QuantizedSoftmax softmax(beta, input.quantization.scale());
  return make_kernel<T>(input.shape, workers, [softmax](const T* from, T* to, size_t length) {
    softmax.row(from, to, static_cast<int64_t>(length));
  });
}

}  // namespace

Refusal refuse_softmax(const Graph& graph, const Node& node) {
  const TensorInfo& input = graph.info(node.inputs[0]);
  if ((input.dtype != DType::float32 && !is_bytes(input)) ||
      graph.info(node.outputs[0]).dtype != input.dtype) {
    return "it has no softmax for these types";
  }
  if (node.op.get<ops::Softmax>().beta > 0) return {};
  return "its softmax needs a positive beta";
}

Step lower_softmax(Lowering& lowering, NodeId id) {
  Step step{.name = "softmax", .inputs = lowering.node(id).inputs};
  step.outputs = {lowering.claim(step, id)};
  const TensorInfo& input = lowering.info(step.inputs[0]);
  const float beta = lowering.as<ops::Softmax>(id)->beta;
  if (input.dtype == DType::int8) {
    step.kernel = make_byte_kernel<int8_t>(input, beta, lowering.workers());
  } else if (input.dtype == DType::uint8) {
    step.kernel = make_byte_kernel<uint8_t>(input, beta, lowering.workers());
  } else {
    const kernels::UnaryFunction softmax = lowering.kernels().softmax;
    step.kernel = make_kernel<float>(
        input.shape, lowering.workers(), [=](const float* from, float* to, size_t length) {
          softmax(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to),
                  length, {.scale = beta});
        });
  }
  return step;
}

}  // namespace ferrule::cpu
