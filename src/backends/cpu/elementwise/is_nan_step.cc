// x != x, as importers write IsNaN. It is mostly a part of an attention, which fuses it.
#include <algorithm>
#include <cmath>

#include "backends/cpu/core/step_maker.h"
#include "ops/elementwise/compare.h"

namespace ferrule::cpu {
namespace {

class IsNanKernel final : public Kernel {
 public:
  IsNanKernel(const Target& /*target*/, const Shapes& shapes, TensorId input)
      : count_(shapes.element_count(input)) {}

  Status run(const StepContext& context) const noexcept override {
    const auto* values = reinterpret_cast<const float*>(context.inputs[0]);
    std::transform(values, values + count_, context.outputs[0],
                   [](float value) { return static_cast<std::byte>(std::isnan(value)); });
    return {};
  }

 private:
  size_t count_;
};

bool covers_is_nan(const Graph& graph, const Node& node) {
  const auto* compare = node.op.as<ops::Compare>();
  return compare != nullptr && compare->relation == ops::Relation::not_equal &&
         node.inputs[0] == node.inputs[1] && graph.info(node.inputs[0]).dtype == DType::float32;
}

Step make_is_nan_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "is-nan", .inputs = {builder.node(id).inputs[0]}};
  step.outputs = {builder.claim(step, id)};
  builder.finish<IsNanKernel>(step, step.inputs[0]);
  return step;
}

}  // namespace

extern const StepMaker is_nan_step = {.covers = covers_is_nan, .make = make_is_nan_step};

}  // namespace ferrule::cpu
