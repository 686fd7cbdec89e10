#include "runtime/host_step.h"

#include <algorithm>
#include <utility>

#include "graph/run_node.h"

namespace ferrule {

HostStep::HostStep(const Plan& plan, const Node& node)
    : node_(node),
      views_(node.inputs.size()),
      inputs_(node.inputs.size()),
      outputs_(node.outputs.size()) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (node.inputs[i] == TensorId::none) continue;
    inputs_[i] = is_computed(*plan.graph, node.inputs[i]) ? view_of(&views_[i])
                                                          : plan.constants.at(node.inputs[i]);
  }
}

void HostStep::run(Host& host, const Shapes& shapes, const StepContext& context,
                   std::span<Value> dynamic) {
  view_inputs(shapes, context);
  run_host_node(shapes, node_, {host, inputs_, outputs_});
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Value result = std::move(outputs_[i]);
    std::byte* target = context.outputs[i];
    if (shapes.graph().tensor(node_.outputs[i]).dynamic) {
      Value& stored = dynamic[index_of(node_.outputs[i])];
      // A view does not own its memory, which later steps may overwrite, so it is copied.
      if (!is_view(result)) {
        stored = std::move(result);
        continue;
      }
      const std::shared_ptr<Tensor> copy = host.allocate(result->info());
      target = copy->mutable_bytes().data();
      stored = copy;
    }
    // GCC 12 compiles std::copy_n to memmove, but std::ranges::copy to a loop over bytes.
    std::copy_n(result->bytes().data(), result->bytes().size(), target);
  }
}

void HostStep::view_inputs(const Shapes& shapes, const StepContext& context) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].get() != &views_[i]) continue;
    const TensorId id = node_.inputs[i];
    const bool is_in_place = views_[i].bytes().data() == context.inputs[i];
    if (is_in_place && !shapes.graph().tensor(id).is_symbolic()) continue;
    const Shape shape = shapes[id];
    if (is_in_place && views_[i].shape() == shape) continue;
    const TensorInfo& info = shapes.graph().info(id);
    views_[i] = Tensor::borrow({info.dtype, shape, info.quantization},
                               {context.inputs[i], shapes.byte_size(id)});
  }
}

}  // namespace ferrule
