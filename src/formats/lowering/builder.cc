// The part of Builder that adds the file's own tensors and operators. lowering/nodes.cc has the
// rest.
#include "formats/lowering/builder.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "formats/limits.h"
#include "formats/lowering/builder_state.h"
#include "formats/lowering/contents.h"
#include "formats/lowering/movement.h"
#include "graph/calls.h"
#include "graph/validate.h"
#include "ops/core/unsupported.h"

namespace ferrule::lowering {
namespace {

constexpr uint64_t kBaseByteLimit = uint64_t{64} << 20;
constexpr uint64_t kBytesPerFileByte = 32;

/// Most operators keep the type and the rank of their first input.
PartialInfo guess_info(std::span<const Term> inputs) {
  if (inputs.empty() || !inputs[0]) return {};
  const Term first = inputs[0];
  return first.has_rank() ? PartialInfo::of_rank(first.dtype(), first.rank())
                          : PartialInfo{first.dtype()};
}

/// Marks as fixed, for display, the dimensions that the file declares as fixed. No lowering relies
/// on them.
void show_declared(TensorDef& tensor, const Index& declared) {
  if (declared.rank() != tensor.info.shape.rank()) return;
  for (int axis = 0; axis < declared.rank(); ++axis) {
    if (declared[axis] != kFree) tensor.free_axes &= ~(1U << axis);
  }
}

}  // namespace

Builder::Builder(Module& module, uint64_t other_bytes)
    : shared_(std::make_shared<Shared>(Shared{module})), number_(module.graphs.size()) {
  shared_->byte_limit = kBaseByteLimit;
  allow_for(module.file->bytes().size() + other_bytes);
  module.graphs.emplace_back();
}

Builder::Builder(Builder& caller, std::string name, bool must_fit)
    : shared_(caller.shared_),
      number_(shared_->module.graphs.size()),
      depth_(caller.depth_ + 1),
      must_fit_(must_fit) {
  if (depth_ > kMaxNesting) {
    fail(ErrorCode::invalid_model, "its subgraphs are nested more than {} deep", kMaxNesting);
  }
  check_count(number_ + 1, kMaxGraphs, "graphs");
  graph_.name = std::move(name);
  shared_->module.graphs.emplace_back();
}

Builder::~Builder() = default;

void Builder::allow_for(uint64_t file_bytes) {
  shared_->byte_limit += kBytesPerFileByte * file_bytes;
}

void Builder::give_name(Term term, std::string name) {
  charge(name.size());
  TensorDef& tensor = graph_.tensor(term.id());
  tensor.name = std::move(name);
  tensor.source_id = named_++;
  const std::shared_ptr<const Contents>& contents = term.info().contents;
  if (contents && contents->narrow_type == 0) tensor.type = {contents, &contents->type};
}

Term Builder::add_input(std::string name, const PartialInfo& info) {
  const Term input = add_tensor(info);
  if (!info.dimensions) graph_.tensor(input.id()).free_axes = kAnyShape;
  give_name(input, std::move(name));
  graph_.inputs.push_back(input.id());
  return input;
}

Term Builder::add_resizable_input(std::string name, const PartialInfo& declared) {
  const Term input = add_input(std::move(name), declared);
  if (!input.has_rank()) return input;
  state_of(input.id()).info.dimensions = Index::filled(input.rank(), kFree);
  graph_.tensor(input.id()).free_axes |= kResizableInput;
  return input;
}

Term Builder::add_input_like(std::string name, Term outer, const PartialInfo& info) {
  const Term input = add_input(std::move(name), info);
  state_of(input.id()).is_guessed = outer.builder().is_guessed(outer);
  state_of(input.id()).unsupported_reason = outer.builder().state_of(outer.id()).unsupported_reason;
  return input;
}

Term Builder::add_weight(std::string name, ConstantValue value,
                         std::shared_ptr<const Contents> contents) {
  const Term weight = constant(std::move(value), std::move(contents));
  give_name(weight, std::move(name));
  return weight;
}

Term Builder::add_unsupported_tensor(std::string name, std::string problem) {
  const Term term = add_weight(std::move(name), std::make_shared<const Tensor>());
  state_of(term.id()) = {.is_guessed = true, .unsupported_reason = std::move(problem)};
  return term;
}

Terms Builder::refuse(const std::string& reason, std::span<const Term> inputs,
                      std::span<const Output> outputs) {
  charge(reason.size());
  shared_->has_unsupported = true;
  Node node{ops::Unsupported{reason}, {}, {}, static_cast<int>(graph_.operators.size()) - 1};
  Terms results;
  for (const Output& output : outputs) {
    const std::optional<PartialInfo>& declared = output.declared;
    const Term result = results.emplace_back(add_tensor(declared ? *declared : guess_info(inputs)));
    state_of(result.id()).is_guessed = !declared || !declared->dimensions;
    node.outputs.push_back(result.id());
  }
  graph_.nodes.push_back(std::move(node));
  return results;
}

Terms Builder::try_lower(const std::string& prefix, std::span<const Term> inputs,
                         std::span<const Output> outputs, const LowerFunction& lower) {
  check_interrupt();
  check_count(++shared_->operators, kMaxOperators, "operators");
  const size_t first_node = graph_.nodes.size();
  const size_t first_tensor = graph_.tensors.size();
  try {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i] || state_of(inputs[i].id()).unsupported_reason.empty()) continue;
      fail(ErrorCode::unsupported, "input {} {}", i, state_of(inputs[i].id()).unsupported_reason);
    }
    Terms results = lower();
    results.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].name.empty()) continue;
      if (!results[i]) fail(ErrorCode::unsupported, "its output {} is not implemented", i);
      take_declared_rank(results[i], outputs[i]);
    }
    return results;
  } catch (const Error& error) {
    const bool unsupported = error.code() == ErrorCode::unsupported;
    // An input whose type was guessed, after an unsupported operator, can make a valid operator
    // look invalid. That earlier operator is already reported, so this one needs no reason.
    const bool caused_by_guess =
        error.code() == ErrorCode::invalid_model &&
        std::ranges::any_of(inputs, [&](Term t) { return t && is_guessed(t); });
    if (!unsupported && !caused_by_guess) {
      if (prefix.empty()) throw;
      throw Error(error.code(), prefix + error.what());
    }
    graph_.nodes.resize(first_node);
    graph_.tensors.resize(first_tensor);
    states_.resize(first_tensor);
    return refuse(unsupported ? prefix + error.what() : "", inputs, outputs);
  }
}

void Builder::take_declared_rank(Term result, const Output& output) {
  if (result.has_rank() || !output.declared || !output.declared->dimensions) return;
  // An earlier tensor keeps its PartialInfo, on which its readers may have relied.
  if (!state_of(result.id()).producer || graph_.tensor(result.id()).source_id >= 0) return;
  set_dimensions(result.id(), Index::filled(output.declared->dimensions->rank(), kFree));
}

Term Builder::with_contents(Term x, std::shared_ptr<const Contents> contents) {
  const Term copy = stored(x) ? constant(stored(x)) : identity(x);
  state_of(copy.id()).info.contents = std::move(contents);
  state_of(copy.id()).elements = state_of(x.id()).elements;
  return copy;
}

void Builder::set_elements(Term list, Terms elements) {
  charge(elements.size() * sizeof(Term));
  state_of(list.id()).elements = std::make_shared<const Terms>(std::move(elements));
}

const Terms* Builder::elements(Term list) const { return state_of(list.id()).elements.get(); }

/// A stop after the operator must be able to save them.
void Builder::name_elements(Term list) {
  for (size_t i = 0; elements(list) != nullptr && i < elements(list)->size(); ++i) {
    const Term element = (*elements(list))[i];
    if (stored(element) || graph_.tensor(element.id()).source_id >= 0) continue;
    give_name(element, fmt::format("{}.{}", graph_.tensor(list.id()).name, i));
    graph_.operators.back().outputs.push_back(element.id());
  }
}

void Builder::declare(Term term, ValueType type) {
  graph_.tensor(term.id()).type = std::make_shared<const ValueType>(std::move(type));
}

Term Builder::name_result(Term result, const Output& output, size_t first_tensor) {
  if (index_of(result.id()) < first_tensor || graph_.tensor(result.id()).source_id >= 0) {
    result = with_contents(result, result.info().contents);
  }
  give_name(result, output.name);
  if (output.declared && output.declared->dimensions) {
    show_declared(graph_.tensor(result.id()), *output.declared->dimensions);
  }
  graph_.operators.back().outputs.push_back(result.id());
  return result;
}

Terms Builder::add_operator(std::string type, std::span<const Term> inputs,
                            std::span<const Output> outputs, const LowerFunction& lower,
                            std::string_view name) {
  const auto number = static_cast<int>(graph_.operators.size());
  SourceOperator& source = graph_.operators.emplace_back(
      SourceOperator{.type = std::move(type), .name = std::string(name)});
  for (const Term input : inputs) {
    source.inputs.push_back(input.id());
    if (input) state_of(input.id()).last_operator = number;
  }
  const size_t first_tensor = graph_.tensors.size();
  try {
    Terms results = try_lower({}, inputs, outputs, lower);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool wanted = !outputs[i].name.empty();
      results[i] = wanted ? name_result(results[i], outputs[i], first_tensor) : Term();
    }
    for (const Term result : results) {
      if (result) name_elements(result);
    }
    return results;
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    const bool keeps_code =
        code == ErrorCode::io || code == ErrorCode::over_limit || code == ErrorCode::cancelled;
    throw Error(keeps_code ? code : ErrorCode::invalid_model,
                fmt::format("{}: {}", describe_operator(graph_, number), error.what()), number);
  }
}

Terms Builder::add_part(const std::string& type, std::span<const Term> inputs,
                        std::span<const Output> outputs, const LowerFunction& lower) {
  return try_lower(fmt::format("in its {}, ", type), inputs, outputs, lower);
}

void Builder::add_output(Term result) {
  const std::string& unsupported_reason = state_of(result.id()).unsupported_reason;
  if (!unsupported_reason.empty() && !shared_->has_unsupported) {
    fail(ErrorCode::unsupported, "output {} of the graph {}", graph_.outputs.size(),
         unsupported_reason);
  }
  graph_.outputs.push_back(result.id());
}

bool Builder::has_unsupported() const noexcept { return shared_->has_unsupported; }

size_t Builder::finish() {
  if (graph_.operators.empty() && !graph_.nodes.empty()) graph_.operators.push_back({graph_.name});
  graph_.tensors.shrink_to_fit();
  graph_.nodes.shrink_to_fit();
  shared_->module.graphs[number_] = std::move(graph_);
  return number_;
}

}  // namespace ferrule::lowering
