#include "ops/control.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"

namespace ferrule::ops {
namespace {

bool holds(const Tensor& condition) {
  if (condition.dtype() != DType::boolean || condition.element_count() != 1) {
    fail(ErrorCode::invalid_model, "its condition is {} and must be one bool",
         to_string(condition.info()));
  }
  return condition.bytes()[0] != std::byte{0};
}

}  // namespace

void Call::infer(InferContext& /*context*/) const { throw ValueNeeded{}; }

void Call::run(HostContext& context) const {
  std::ranges::move(context.host.call(graph, context.inputs), context.outputs.begin());
}

void CallOnce::infer(InferContext& context) const { context.expect_operands(0, 0, 0); }

void CallOnce::run(HostContext& context) const {
  if (context.host.variables().initialized.contains(graph)) return;
  context.host.call(graph, {});
  context.host.variables().initialized.insert(graph);
}

void If::infer(InferContext& /*context*/) const { throw ValueNeeded{}; }

void If::run(HostContext& context) const {
  const size_t branch = holds(*context.inputs[0]) ? then_graph : else_graph;
  std::ranges::move(context.host.call(branch, context.inputs.subspan(1)), context.outputs.begin());
}

void While::infer(InferContext& /*context*/) const { throw ValueNeeded{}; }

void While::run(HostContext& context) const {
  std::vector<Value> state(context.inputs.begin(), context.inputs.end());
  while (holds(*context.host.call(condition_graph, state).front())) {
    state = context.host.call(body_graph, state);
  }
  std::ranges::move(state, context.outputs.begin());
}

}  // namespace ferrule::ops
