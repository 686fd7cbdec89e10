#include "ops/control/subgraphs.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

bool holds(const Tensor& condition) {
  if (condition.dtype() != DType::boolean || condition.element_count() != 1) {
    fail(ErrorCode::invalid_model, "its condition is {} and must be one bool",
         to_string(condition.info()));
  }
  return condition.bytes()[0] != std::byte{0};
}

Value stack(Host& host, const std::vector<Value>& rows) {
  const TensorInfo& row = rows.front()->info();
  const std::shared_ptr<Tensor> all =
      host.allocate({row.dtype, movement::with_axis(row.shape, 0, std::ssize(rows))});
  auto next = all->mutable_bytes().begin();
  for (const Value& value : rows) {
    if (value->shape() != row.shape) {
      fail(ErrorCode::invalid_input,
           "its body gave {} in one iteration and {} in another, which cannot be stacked",
           to_string(row), to_string(value->info()));
    }
    next = std::copy_n(value->bytes().data(), value->bytes().size(), next);
  }
  return all;
}

}  // namespace

void Call::list_attributes(Attributes& list) const { list.add("graph", graph); }

void Call::infer(InferContext& /*context*/) const { throw ValueNeeded{}; }

void Call::run(HostContext& context) const {
  std::ranges::move(context.host.call(graph, context.inputs), context.outputs.begin());
}

void CallOnce::list_attributes(Attributes& list) const { list.add("graph", graph); }

void CallOnce::infer(InferContext& context) const { context.expect_operands(0, 0, 0); }

void CallOnce::run(HostContext& context) const {
  if (context.host.variables().initialized.contains(graph)) return;
  context.host.call(graph, {});
  context.host.variables().initialized.insert(graph);
}

void If::list_attributes(Attributes& list) const {
  list.add("then_graph", then_graph);
  list.add("else_graph", else_graph);
}

void If::infer(InferContext& /*context*/) const { throw ValueNeeded{}; }

void If::run(HostContext& context) const {
  const size_t branch = holds(*context.inputs[0]) ? then_graph : else_graph;
  std::ranges::move(context.host.call(branch, context.inputs.subspan(1)), context.outputs.begin());
}

void While::list_attributes(Attributes& list) const {
  list.add("condition_graph", condition_graph);
  list.add("body_graph", body_graph);
  for (size_t i = 0; i < stacked.size(); ++i) {
    const std::string prefix = fmt::format("stacked_{}_", i);
    list.add(prefix + "dtype", to_string(stacked[i].dtype));
    list.add(prefix + "shape", stacked[i].shape);
  }
}

void While::infer(InferContext& /*context*/) const { throw ValueNeeded{}; }

void While::run(HostContext& context) const {
  std::vector<Value> state(context.inputs.begin(), context.inputs.end());
  const size_t carried = state.size();
  std::vector<std::vector<Value>> rows(stacked.size());
  while (holds(*context.host.call(condition_graph, state).front())) {
    state = context.host.call(body_graph, state);
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(std::move(state[carried + i]));
    state.resize(carried);
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    state.push_back(rows[i].empty() ? context.host.allocate(stacked[i])
                                    : stack(context.host, rows[i]));
  }
  std::ranges::move(state, context.outputs.begin());
}

}  // namespace ferrule::ops
