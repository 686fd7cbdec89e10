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

/// Collects one result of a loop's body from all iterations.
class Stack {
 public:
  /// If it `joins`, each element of `value` is a row.
  void push(Host& host, const Tensor& value, bool joins) {
    const Shape shape = joins ? Shape() : value.shape();
    if (count_ == 0) row_ = {value.dtype(), shape};
    if (shape != row_.shape) {
      fail(ErrorCode::invalid_input,
           "its body gave {} in one iteration and {} in another, which cannot be stacked",
           to_string(row_), to_string(value.info()));
    }
    const int64_t needed = count_ + (joins ? value.shape().element_count() : 1);
    if (count_ == 0 || needed > rows_->shape()[0]) rows_ = copy(host, std::max(2 * count_, needed));
    std::copy_n(value.bytes().data(), value.bytes().size(),
                rows_->mutable_bytes().data() + static_cast<size_t>(count_) * row_.byte_size());
    count_ = needed;
  }

  /// `empty` describes the result of no iteration.
  Value finish(Host& host, const TensorInfo& empty) const {
    if (count_ == 0) return host.allocate(empty);
    return count_ == rows_->shape()[0] ? rows_ : copy(host, count_);
  }

 private:
  std::shared_ptr<Tensor> copy(Host& host, int64_t capacity) const {
    std::shared_ptr<Tensor> rows =
        host.allocate({row_.dtype, movement::with_axis(row_.shape, 0, capacity)});
    if (count_ > 0) {
      std::copy_n(rows_->bytes().data(), static_cast<size_t>(count_) * row_.byte_size(),
                  rows->mutable_bytes().data());
    }
    return rows;
  }

  TensorInfo row_;
  int64_t count_ = 0;
  /// Has room for at least `count_` rows.
  std::shared_ptr<Tensor> rows_;
};

void call(size_t graph, std::span<const Value> inputs, HostContext& context) {
  std::vector<Value> outputs;
  context.host.call(graph, inputs, outputs);
  std::ranges::move(outputs, context.outputs.begin());
}

}  // namespace

void Call::list_attributes(Attributes& list) const { list.add("graph", graph); }

void Call::infer(InferContext& /*context*/) const { throw ValueNeeded{}; }

void Call::run(HostContext& context) const { call(graph, context.inputs, context); }

void CallOnce::list_attributes(Attributes& list) const { list.add("graph", graph); }

void CallOnce::infer(InferContext& context) const { context.expect_operands(0, 0, 0); }

void CallOnce::run(HostContext& context) const {
  if (context.host.variables().initialized.contains(graph)) return;
  call(graph, {}, context);
  context.host.variables().initialized.insert(graph);
}

void If::list_attributes(Attributes& list) const {
  list.add("then_graph", then_graph);
  list.add("else_graph", else_graph);
}

void If::infer(InferContext& /*context*/) const { throw ValueNeeded{}; }

void If::run(HostContext& context) const {
  const size_t branch = holds(*context.inputs[0]) ? then_graph : else_graph;
  call(branch, context.inputs.subspan(1), context);
}

void While::list_attributes(Attributes& list) const {
  list.add("condition_graph", condition_graph);
  list.add("body_graph", body_graph);
  if (joined > 0) list.add("joined", joined);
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
  std::vector<Stack> stacks(stacked.size());
  std::vector<Value> results;
  const auto goes_on = [&] {
    context.host.call(condition_graph, state, results);
    return holds(*results.front());
  };
  while (goes_on()) {
    context.host.call(body_graph, state, results);
    for (size_t i = 0; i < stacks.size(); ++i) {
      stacks[i].push(context.host, *results[carried + i], i + joined >= stacks.size());
    }
    std::move(results.begin(), results.begin() + static_cast<ptrdiff_t>(carried), state.begin());
    results.clear();
  }
  for (size_t i = 0; i < stacks.size(); ++i)
    state.push_back(stacks[i].finish(context.host, stacked[i]));
  std::ranges::move(state, context.outputs.begin());
}

}  // namespace ferrule::ops
