// A DynamicQuantize node that no layer has taken in, as before a product of two activations.
#include <algorithm>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "backends/cpu/gemm/vector_quantizer.h"
#include "kernels/elementwise/convert.h"
#include "ops/quantization/explicit_scales.h"

namespace ferrule::cpu {
namespace {

class DynamicQuantizeKernel final : public Kernel {
 public:
  DynamicQuantizeKernel(const Target& target, const Shapes& shapes, const Node& node)
      : quantizer_(target.isa()),
        quantize_(target.kernels<kernels::ConvertKernels>().quantize_to_even),
        count_(shapes.element_count(node.inputs[0])),
        tasks_(std::min(task_count(4.0 * static_cast<double>(divide_up(count_, target.lanes())),
                                   target.workers()),
                        divide_up(count_, kAlignment))) {}

  Status run(const StepContext& context) const noexcept override {
    const std::span values(reinterpret_cast<const float*>(context.inputs[0]), count_);
    const ops::RowQuantizer rule = quantizer_.prepare(ops::InputRange::whole_tensor, values);
    auto zero_point = static_cast<uint8_t>(rule.quantization.zero_point + 128);
    if (rule.divides) {
      quantize(context, {.scale = rule.quantization.scale, .output = {.zero_point = zero_point}});
    } else {
      // The values have no range, or no finite one. Zeros get the zero point 0.
      if (std::ranges::all_of(values, [](float value) { return value == 0; })) zero_point = 0;
      std::fill_n(context.outputs[0], count_, std::byte{zero_point});
    }
    *reinterpret_cast<float*>(context.outputs[1]) = rule.quantization.scale;
    *context.outputs[2] = std::byte{zero_point};
    return {};
  }

 private:
  void quantize(const StepContext& context, const kernels::UnaryParams& params) const noexcept {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      const IndexRange part = part_of(count_, tasks_, task, kAlignment);
      quantize_(context.inputs[0] + part.begin * sizeof(float), context.outputs[0] + part.begin,
                part.size(), params);
    });
  }

  VectorQuantizer quantizer_;
  kernels::UnaryFunction quantize_;
  size_t count_;
  size_t tasks_;
};

bool covers_dynamic_quantize(const Graph& /*graph*/, const Node& node) {
  return node.op.is<ops::DynamicQuantize>();
}

Step make_dynamic_quantize_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.name = "dynamic-quantize", .inputs = node.inputs, .outputs = node.outputs};
  builder.claim(step, id);
  builder.finish<DynamicQuantizeKernel>(step, std::cref(node));
  return step;
}

}  // namespace

extern const StepMaker dynamic_quantize_step = {.covers = covers_dynamic_quantize,
                                                .make = make_dynamic_quantize_step};

}  // namespace ferrule::cpu
