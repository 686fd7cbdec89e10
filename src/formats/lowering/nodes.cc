// The part of Builder that adds nodes and constants, and works out what is known of them.
#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "formats/limits.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/builder_state.h"
#include "graph/node_operands.h"
#include "graph/shape_inference.h"
#include "ops/core/unsupported.h"
#include "tensor/convert.h"

namespace ferrule::lowering {
namespace {

/// The limit on multiply-accumulates spent on constants while loading: about a second.
constexpr uint64_t kMaxLoadingMacs = uint64_t{1} << 30;

}  // namespace

Builder::TensorState& Builder::state_of(TensorId id) const noexcept {
  return *states_[index_of(id)];
}

void Builder::charge(uint64_t bytes) {
  if (bytes > shared_->byte_limit - shared_->bytes) {
    fail(ErrorCode::over_limit,
         "what the model expands to is over the limit of {} bytes for its size",
         shared_->byte_limit);
  }
  shared_->bytes += bytes;
}

void Builder::set_dimensions(TensorId id, const Index& dimensions) {
  PartialInfo& info = state_of(id).info;
  TensorDef& tensor = graph_.tensor(id);
  Index guess = dimensions;
  tensor.free_axes = 0;
  for (int axis = 0; axis < guess.rank(); ++axis) {
    if (guess[axis] != kFree) continue;
    const bool has_scales = info.quantization.is_per_channel() && info.quantization.axis == axis;
    guess[axis] = has_scales ? std::ssize(info.quantization.scales) : 1;
    tensor.free_axes |= 1U << axis;
  }
  tensor.info.shape = Shape(guess);
  info.dimensions = dimensions;
}

Term Builder::add_tensor(PartialInfo info) {
  check_count(++shared_->tensors, kMaxTensors, "tensors");
  charge(info.quantization.scales.size() * 2 * sizeof(float));
  const auto id = static_cast<TensorId>(graph_.tensors.size());
  graph_.tensors.push_back({.info = {info.dtype, {}, info.quantization}});
  const std::optional<Index> dimensions = info.dimensions;
  states_.push_back(std::make_unique<TensorState>(TensorState{
      .info = std::move(info), .last_operator = static_cast<int>(graph_.operators.size()) - 1}));
  if (dimensions) set_dimensions(id, *dimensions);
  return {*this, id};
}

Term Builder::constant(ConstantValue value, std::shared_ptr<const Contents> contents) {
  const TensorInfo& info = value.info();
  const Term term =
      add_tensor({info.dtype, info.shape.extents(), info.quantization, std::move(contents)});
  graph_.tensor(term.id()).constant = value;
  state_of(term.id()).is_constant = true;
  state_of(term.id()).value = std::move(value);
  return term;
}

Term Builder::constant(Tensor value) {
  return constant(std::make_shared<const Tensor>(std::move(value)));
}

Term Builder::scalar(double value, DType dtype) {
  return constant(convert(Tensor::from_values<double>({}, {value}), dtype));
}

Term Builder::integer(int64_t value) { return constant(Tensor::from_values<int64_t>({}, {value})); }

Term Builder::integers(const std::vector<int64_t>& values, DType dtype) {
  charge(values.size() * sizeof(int64_t));
  return constant(convert(Tensor::from_values<int64_t>({std::ssize(values)}, values), dtype));
}

const Node* Builder::producer(Term term) const {
  const std::optional<size_t>& position = state_of(term.id()).producer;
  return position ? &graph_.nodes[*position] : nullptr;
}

const ConstantValue& Builder::stored(Term term) const { return graph_.tensor(term.id()).constant; }

bool Builder::is_guessed(Term term) const { return state_of(term.id()).is_guessed; }

Term Builder::add(Op op, const std::vector<Term>& inputs, PartialInfo result) {
  return add_several(std::move(op), inputs, {std::move(result)})[0];
}

Terms Builder::add_several(Op op, const std::vector<Term>& inputs,
                           std::vector<PartialInfo> results) {
  charge(inputs.size() * sizeof(TensorId));
  // What a subgraph does before its first operator counts as a part of that operator.
  Node node{std::move(op), {}, {}, std::max(static_cast<int>(graph_.operators.size()) - 1, 0)};
  bool is_fixed = !node.op.needs_host();
  bool is_literal = true;
  bool has_guess = false;
  for (const Term input : inputs) {
    node.inputs.push_back(input.id());
    if (!input) continue;
    is_fixed &= input.fixed_shape().has_value();
    has_guess |= is_guessed(input);
    if (stored(input) && graph_.tensor(input.id()).source_id < 0) continue;
    is_literal = false;
    // A run that stops before this operator must keep every tensor that the operator's nodes read,
    // so each is listed among its inputs.
    if (!graph_.operators.empty() &&
        std::exchange(state_of(input.id()).last_operator, node.source_op) != node.source_op) {
      graph_.operators.back().inputs.push_back(input.id());
    }
  }
  Terms terms;
  for (PartialInfo& info : results) {
    node.outputs.push_back(terms.emplace_back(add_tensor(std::move(info))).id());
    state_of(node.outputs.back()).is_guessed = has_guess;
  }
  // A node with guessed input types becomes Unsupported without a reason, so that errors about
  // those types are not reported. A node that calls subgraphs stays, since they may have more
  // unsupported operators to report.
  if (has_guess && !node.op.needs_host()) node.op = ops::Unsupported{};
  if (is_fixed && !has_guess) infer_results(node);

  if (is_literal && !terms.empty() && state_of(node.outputs[0]).value) {
    for (const TensorId id : node.outputs) graph_.tensor(id).constant = state_of(id).value;
    return terms;
  }
  for (const TensorId id : node.outputs) state_of(id).producer = graph_.nodes.size();
  graph_.nodes.push_back(std::move(node));
  return terms;
}

void Builder::infer_results(const Node& node) {
  std::vector<const Tensor*> values;
  bool is_constant = true;
  bool can_compute_now = true;
  for (const TensorId id : node.inputs) {
    values.push_back(id == TensorId::none ? nullptr : state_of(id).value.peek());
    if (id == TensorId::none) continue;
    is_constant &= state_of(id).is_constant;
    can_compute_now &= values.back() != nullptr && is_small(graph_.info(id));
  }
  std::vector<Shape> shapes(node.outputs.size());
  const NodeOperands operands(graph_, node);
  InferContext context{operands.view(), values, shapes};
  try {
    infer(node.op, context);
    for (size_t i = 0; i < shapes.size(); ++i) {
      set_dimensions(node.outputs[i], shapes[i].extents());
      check_result(graph_.info(node.outputs[i]));
      can_compute_now &= is_small(graph_.info(node.outputs[i]));
    }
    if (can_compute_now) compute(node);
    for (const TensorId id : node.outputs) state_of(id).is_constant = is_constant;
  } catch (const ValueNeeded&) {
    return;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unsupported || error.code() == ErrorCode::over_limit) throw;
    if (!must_fit_) return;
    fail(error.code(), "{}; {}", error.what(), describe_inputs(operands.view().inputs));
  }
}

void Builder::compute(const Node& node) {
  const NodeOperands operands(graph_, node);
  shared_->macs += std::min<uint64_t>(macs(node.op, operands.view()), kMaxLoadingMacs + 1);
  if (shared_->macs > kMaxLoadingMacs) {
    fail(ErrorCode::over_limit,
         "the constants that decide its attributes take too long to compute");
  }
  charge(scratch_bytes(node.op, operands.view()));
  for (const TensorId id : node.outputs) charge(graph_.info(id).byte_size());
  std::vector<const Tensor*> inputs;
  for (const TensorId id : node.inputs) {
    inputs.push_back(id == TensorId::none ? nullptr : state_of(id).value.get());
    if (id != TensorId::none) shared_->macs += inputs.back()->element_count();
  }
  std::vector<Tensor> results;
  if (const Status status = evaluate_op(node.op, operands.view(), inputs, results); !status.ok()) {
    // A subgraph can have nodes before it has an operator.
    throw graph_.operators.empty() ? data_error(graph_.name, node.source_op, status)
                                   : data_error(graph_, node.source_op, status);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    state_of(node.outputs[i]).value = std::make_shared<const Tensor>(std::move(results[i]));
  }
}

const Tensor* Builder::value(TensorId id) {
  if (!state_of(id).is_constant) return nullptr;
  // An explicit stack in place of recursion, since a chain of constants can be as long as the file.
  std::vector<TensorId> wanted = {id};
  while (!wanted.empty()) {
    const TensorState& next = state_of(wanted.back());
    if (next.value || !next.producer) {
      wanted.pop_back();
      continue;
    }
    const Node& node = graph_.nodes[*next.producer];
    const size_t before = wanted.size();
    for (const TensorId input : node.inputs) {
      if (input != TensorId::none && !state_of(input).value) wanted.push_back(input);
    }
    if (wanted.size() == before) compute(node);
  }
  return state_of(id).value.get();
}

}  // namespace ferrule::lowering
