#include "formats/onnx/subgraphs.h"

#include <algorithm>
#include <utility>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/contents.h"
#include "formats/onnx/tensor_lists.h"
#include "ops/control/subgraphs.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// Positions in a loop's state. It starts with the iteration number, the limit on iterations and
/// the condition. Then come the values that the body changes (carried), the tensors of which it
/// reads one row in each iteration (scanned), and the captures.
constexpr size_t kIteration = 0;
constexpr size_t kLimit = 1;
constexpr size_t kCondition = 2;
constexpr size_t kCarried = 3;

/// The body was lowered for `info`, so the value for the next iteration must match it too.
Term keep_dimensions(Term value, const PartialInfo& info) {
  if (!info.dimensions || value.builder().is_guessed(value)) return value;
  if (value.info().dimensions == info.dimensions) return value;
  // Listing the dimensions one by one makes the run fail if there are more or fewer.
  IntList shape;
  for (const int64_t fixed : *info.dimensions) {
    shape.push_back(fixed == kFree ? ListPart(dimension(value, std::ssize(shape)))
                                   : ListPart(fixed));
  }
  const bool is_free = std::ranges::count(*info.dimensions, kFree) == info.dimensions->rank();
  return is_free && value.has_rank() ? value : reshape(value, shape);
}

/// The next value of what a loop carries. `info` then holds for the loop's result too.
Term next_value(Term value, PartialInfo& info) {
  if (value.builder().is_guessed(value)) return value;
  if (info.contents && info.contents->type.kind == ValueType::Kind::optional_tensor &&
      !is_list(value)) {
    value = make_list(value.builder(), value.dtype(), value);
  }
  info.contents = common_value(info, value.info()).contents;
  return keep_dimensions(value, info);
}

/// Adds to `loop` the output that stacks such rows, and returns what is known of it.
PartialInfo stack_rows(const PartialInfo& row, ops::While& loop) {
  if (row.contents)
    fail(ErrorCode::unsupported, "a value that it stacks {}", describe_contents(*row.contents));
  Index none = {0};
  Index some = {kFree};
  check_rank(row.dimensions.value_or(Index()).rank() + 1);
  for (const int64_t dimension : row.dimensions.value_or(Index())) {
    none.push_back(std::max<int64_t>(dimension, 0));
    some.push_back(dimension);
  }
  loop.stacked.push_back({row.dtype, Shape(none)});
  return row.dimensions ? row.with(some) : row;
}

}  // namespace

Captures::Captures(const Source& node, const NameScope& scope) {
  for (const std::string_view name : node.captured_names()) {
    const Term term = scope.find(name);
    const bool is_stored =
        !term || (scope.builder().stored(term) && !scope.builder().is_guessed(term));
    (is_stored ? stored_ : computed_).push_back({name, term});
  }
}

void Captures::append_to(std::vector<Term>& arguments) const {
  for (const Capture& capture : computed_) arguments.push_back(capture.term);
}

Terms Captures::define_in(NameScope& scope) const {
  Builder& builder = scope.builder();
  for (const auto& [name, term] : stored_) {
    scope.define(name,
                 term ? builder.constant(term.builder().stored(term), term.info().contents) : term);
  }
  Terms inputs;
  for (const auto& [name, term] : computed_) {
    scope.define(name,
                 inputs.emplace_back(builder.add_input_like(std::string(name), term, term.info())));
  }
  return inputs;
}

Terms add_body(const NameScope& around, GraphMessage graph, const Terms& arguments) {
  if (graph.inputs.size() != arguments.size()) {
    fail(ErrorCode::invalid_model, "its subgraph has {} inputs and is given {}",
         graph.inputs.size(), arguments.size());
  }
  NameScope scope = around.inner_scope();
  for (size_t i = 0; i < arguments.size(); ++i) {
    scope.define(parse_value_info(graph.inputs[i]).name, arguments[i]);
  }
  scope.add_weights(graph);
  return scope.add_nodes(std::move(graph));
}

void add_output_as(Term result, DType dtype) {
  Builder& builder = result.builder();
  builder.add_output(builder.is_guessed(result) ? cast(result, dtype) : result);
}

void expect_results(const Terms& results, size_t count) {
  if (results.size() == count) return;
  fail(ErrorCode::invalid_model, "its subgraph has {} outputs and must have {}", results.size(),
       count);
}

LoopWriter::LoopWriter(const Source& node, const NameScope& scope, Term limit, Term condition)
    : scope_(scope), captures_(node, scope), state_{scope.builder().integer(0), limit, condition} {
  for (const Term term : state_) infos_.push_back(term.info());
}

void LoopWriter::carry(Term initial, PartialInfo info) {
  state_.push_back(initial);
  infos_.push_back(std::move(info));
  ++carried_;
}

void LoopWriter::scan(Term rows) {
  state_.push_back(rows);
  infos_.push_back(rows.info());
}

Terms LoopWriter::finish(const Body& body) {
  Builder& builder = scope_.builder();
  ops::While loop{.condition_graph = add_condition(), .joined = extended_.size()};
  loop.body_graph = add_body_graph(body);
  std::vector<Term> inputs = state_;
  captures_.append_to(inputs);
  std::vector<PartialInfo> infos = infos_;
  for (size_t i = infos.size(); i < inputs.size(); ++i) infos.push_back(inputs[i].info());
  for (size_t i = 0; i < rows_.size(); ++i) {
    const bool is_joined = i + extended_.size() >= rows_.size();
    infos.push_back(stack_rows(is_joined ? PartialInfo::of_rank(DType::int64, 0) : rows_[i], loop));
  }
  const Terms all = builder.add_several(std::move(loop), inputs, std::move(infos));
  Terms results(all.begin() + kCarried, all.begin() + static_cast<ptrdiff_t>(kCarried + carried_));
  results.insert(results.end(), all.begin() + std::ssize(inputs), all.end());
  for (size_t back = extended_.size(); back > 0; --back) {
    const Contents& added = *rows_[rows_.size() - back].contents;
    const Term initial = extended_[extended_.size() - back];
    Term& result = results[results.size() - back];
    result = append_records(initial ? initial : make_list(builder, added.type.element, {}), result,
                            added);
  }
  return results;
}

Terms LoopWriter::add_state(NameScope& scope) const {
  Terms state;
  for (size_t i = 0; i < state_.size(); ++i) {
    state.push_back(
        scope.builder().add_input_like(fmt::format("state {}", i), state_[i], infos_[i]));
  }
  const Terms captured = captures_.define_in(scope);
  state.insert(state.end(), captured.begin(), captured.end());
  return state;
}

size_t LoopWriter::add_condition() const {
  Builder builder(scope_.builder(), "condition");
  NameScope scope = scope_.for_subgraph(builder);
  const Terms state = add_state(scope);
  builder.add_output((state[kIteration] < state[kLimit]) & state[kCondition]);
  return builder.finish();
}

Terms LoopWriter::arguments_for(const Terms& state) const {
  Terms arguments = {state[kIteration], state[kCondition]};
  for (size_t i = kCarried; i < state_.size(); ++i) {
    arguments.push_back(i < kCarried + carried_ ? state[i]
                                                : gather(state[i], state[kIteration], 0));
  }
  return arguments;
}

void LoopWriter::check_ranks(const Terms& results) const {
  const bool has_any_rank =
      !std::all_of(infos_.begin() + kCarried, infos_.end(),
                   [](const PartialInfo& info) { return info.dimensions.has_value(); });
  std::vector<size_t> changed;
  for (size_t i = 0; i < carried_; ++i) {
    const Term value = results[1 + i];
    const PartialInfo& info = infos_[kCarried + i];
    if (!info.dimensions || info.contents || value.builder().is_guessed(value)) continue;
    // A rank that only the run can tell is checked there, unless others are known to change.
    if (value.has_rank() ? value.rank() != info.dimensions->rank() : has_any_rank)
      changed.push_back(i);
  }
  if (!changed.empty()) throw RankChange(std::move(changed));
}

size_t LoopWriter::add_body_graph(const Body& body) {
  Builder builder(scope_.builder(), "body");
  NameScope scope = scope_.for_subgraph(builder);
  Terms state = add_state(scope);
  const Terms results = body(scope, arguments_for(state));
  state[kIteration] = state[kIteration] + 1;
  state[kCondition] = reshape(results[0], {});
  check_ranks(results);
  size_t next = 1;
  for (size_t i = kCarried; i < kCarried + carried_; ++i)
    state[i] = next_value(results[next++], infos_[i]);
  for (size_t i = 0; i < state.size(); ++i) {
    add_output_as(state[i], i < infos_.size() ? infos_[i].dtype : state[i].dtype());
  }
  for (; next < results.size(); ++next) {
    Term result = results[next];
    const bool is_appended = next + extended_.size() >= results.size();
    // Only an operator that was refused, and is reported, gives no such list.
    if (is_appended && builder.elements(result) == nullptr)
      fail(ErrorCode::unsupported, "its body cannot be run");
    rows_.push_back(result.info());
    if (is_appended) result = records_of(builder, *builder.elements(result));
    builder.add_output(result);
  }
  return builder.finish();
}

}  // namespace ferrule::onnx
