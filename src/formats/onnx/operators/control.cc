// Branches and loops.
#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/name_scope.h"
#include "formats/onnx/source.h"
#include "ops/control/subgraphs.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// The tensors that an operator's subgraphs take from the enclosing graphs. Constants are copied
/// in; the rest become inputs.
class Captures {
 public:
  Captures(const Source& node, const NameScope& scope) {
    for (const std::string_view name : node.captured_names()) {
      const Term term = scope.find(name);
      const bool is_stored =
          !term || (scope.builder().stored(term) && !scope.builder().is_guessed(term));
      (is_stored ? stored_ : computed_).push_back({name, term});
    }
  }

  void append_to(std::vector<Term>& arguments) const {
    for (const Capture& capture : computed_) arguments.push_back(capture.term);
  }

  /// Defines all the captured names in `scope`, and returns the terms that it adds as inputs.
  Terms define_in(NameScope& scope) const {
    Builder& builder = scope.builder();
    for (const auto& [name, term] : stored_) {
      scope.define(name, term ? builder.constant(term.builder().stored(term)) : term);
    }
    Terms inputs;
    for (const auto& [name, term] : computed_) {
      scope.define(
          name, inputs.emplace_back(builder.add_input_like(std::string(name), term, term.info())));
    }
    return inputs;
  }

 private:
  struct Capture {
    std::string_view name;
    Term term;
  };

  std::vector<Capture> stored_;
  std::vector<Capture> computed_;
};

/// Lowers a subgraph, whose own names hide those around it.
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

/// Gives a result the type that its caller expects, if its own is only a guess.
void add_output_as(Term result, DType dtype) {
  Builder& builder = result.builder();
  builder.add_output(builder.is_guessed(result) ? cast(result, dtype) : result);
}

void expect_results(const Terms& results, size_t count) {
  if (results.size() == count) return;
  fail(ErrorCode::invalid_model, "its subgraph has {} outputs and must have {}", results.size(),
       count);
}

Terms branch(Source& node) {
  const Term condition = node.input(0);
  const std::array graphs = {node.graph("then_branch"), node.graph("else_branch")};
  if (const std::optional<double> known = condition.number()) {
    Terms results =
        add_body(node.scope().for_inlined_subgraph(), parse_graph(graphs[*known != 0 ? 0 : 1]), {});
    expect_results(results, node.output_count());
    return results;
  }
  const Captures captures(node, node.scope());
  std::vector<PartialInfo> infos;
  std::array<size_t, 2> numbers{};
  for (size_t side = 0; side < 2; ++side) {
    Builder builder(node.builder(), side == 0 ? "then_branch" : "else_branch");
    NameScope scope = node.scope().for_subgraph(builder);
    captures.define_in(scope);
    const Terms results = add_body(scope, parse_graph(graphs[side]), {});
    expect_results(results, node.output_count());
    for (size_t i = 0; i < results.size(); ++i) {
      if (side == 0) infos.push_back(results[i].info());
      infos[i] = common_info(infos[i], results[i].info());
      add_output_as(results[i], infos[i].dtype);
    }
    numbers[side] = builder.finish();
  }
  std::vector<Term> inputs = {condition};
  captures.append_to(inputs);
  return node.builder().add_several(ops::If{numbers[0], numbers[1]}, inputs, std::move(infos));
}

/// Positions in a loop's state. It starts with the iteration number, the limit on iterations and
/// the condition. Then come the values that the body changes (carried), the tensors of which it
/// reads one row in each iteration (scanned), and the captures.
constexpr size_t kIteration = 0;
constexpr size_t kLimit = 1;
constexpr size_t kCondition = 2;
constexpr size_t kCarried = 3;

/// Loop and Scan, as an ops::While.
class LoopWriter {
 public:
  /// Lowers one iteration in `scope`. Its arguments are the iteration number, the condition, the
  /// carried values and the scanned rows. It returns the next condition, the next carried values
  /// and the rows to stack.
  using Body = std::function<Terms(const NameScope& scope, Terms arguments)>;

  /// The loop goes into the graph of `scope`, which defines the names that `node` captures.
  LoopWriter(const Source& node, const NameScope& scope, Term limit, Term condition)
      : scope_(scope),
        captures_(node, scope),
        state_{scope.builder().integer(0), limit, condition} {
    for (const Term term : state_) infos_.push_back(term.info());
  }

  /// `info` must hold in every iteration.
  void carry(Term initial, PartialInfo info) {
    state_.push_back(initial);
    infos_.push_back(std::move(info));
    ++carried_;
  }
  /// Adds a tensor of which the body gets one row in each iteration. Call it after every carry().
  void scan(Term rows) {
    state_.push_back(rows);
    infos_.push_back(rows.info());
  }

  /// Returns the final carried values, then the body's other results, stacked.
  Terms finish(const Body& body) {
    ops::While loop{add_condition()};
    std::vector<PartialInfo> stacked;
    loop.body_graph = add_body_graph(body, stacked);
    std::vector<Term> inputs = state_;
    captures_.append_to(inputs);
    std::vector<PartialInfo> infos = infos_;
    for (size_t i = infos.size(); i < inputs.size(); ++i) infos.push_back(inputs[i].info());
    for (const PartialInfo& row : stacked) {
      Index none = {0};
      Index some = {kFree};
      check_rank(row.dimensions.value_or(Index()).rank() + 1);
      for (const int64_t dimension : row.dimensions.value_or(Index())) {
        none.push_back(std::max<int64_t>(dimension, 0));
        some.push_back(dimension);
      }
      loop.stacked.push_back({row.dtype, Shape(none)});
      infos.push_back(row.dimensions ? row.with(some) : row);
    }
    const Terms all = scope_.builder().add_several(std::move(loop), inputs, std::move(infos));
    Terms results(all.begin() + kCarried,
                  all.begin() + static_cast<ptrdiff_t>(kCarried + carried_));
    results.insert(results.end(), all.begin() + std::ssize(inputs), all.end());
    return results;
  }

 private:
  Terms add_state(NameScope& scope) const {
    Terms state;
    for (size_t i = 0; i < state_.size(); ++i) {
      state.push_back(
          scope.builder().add_input_like(fmt::format("state {}", i), state_[i], infos_[i]));
    }
    const Terms captured = captures_.define_in(scope);
    state.insert(state.end(), captured.begin(), captured.end());
    return state;
  }

  size_t add_condition() const {
    Builder builder(scope_.builder(), "condition");
    NameScope scope = scope_.for_subgraph(builder);
    const Terms state = add_state(scope);
    builder.add_output((state[kIteration] < state[kLimit]) & state[kCondition]);
    return builder.finish();
  }

  Terms arguments_for(const Terms& state) const {
    Terms arguments = {state[kIteration], state[kCondition]};
    for (size_t i = kCarried; i < state_.size(); ++i) {
      arguments.push_back(i < kCarried + carried_ ? state[i]
                                                  : gather(state[i], state[kIteration], 0));
    }
    return arguments;
  }

  size_t add_body_graph(const Body& body, std::vector<PartialInfo>& stacked) const {
    Builder builder(scope_.builder(), "body");
    NameScope scope = scope_.for_subgraph(builder);
    Terms state = add_state(scope);
    const Terms results = body(scope, arguments_for(state));
    state[kIteration] = state[kIteration] + 1;
    state[kCondition] = reshape(results[0], {});
    size_t next = 1;
    for (size_t i = kCarried; i < kCarried + carried_; ++i)
      state[i] = keep_dimensions(results[next++], infos_[i]);
    for (size_t i = 0; i < state.size(); ++i) {
      add_output_as(state[i], i < infos_.size() ? infos_[i].dtype : state[i].dtype());
    }
    for (; next < results.size(); ++next) {
      builder.add_output(results[next]);
      stacked.push_back(results[next].info());
    }
    return builder.finish();
  }

  /// The body was lowered for `info`, so the value for the next iteration must match it too.
  static Term keep_dimensions(Term value, const PartialInfo& info) {
    if (!info.dimensions || value.builder().is_guessed(value)) return value;
    if (value.has_rank() && value.rank() != info.dimensions->rank()) {
      fail(ErrorCode::unsupported, "its body changes the rank of a value that it carries");
    }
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

  const NameScope& scope_;
  Captures captures_;
  std::vector<Term> state_;
  std::vector<PartialInfo> infos_;
  size_t carried_ = 0;
};

Terms loop(Source& node) {
  Builder& builder = node.builder();
  const Term limit = node.optional_input(0);
  const Term condition = node.optional_input(1);
  LoopWriter writer(node, node.scope(), limit ? reshape(limit, {}) : builder.integer(kToEnd),
                    condition ? reshape(condition, {}) : builder.scalar(1, DType::boolean));
  const std::vector<Term> carried = node.inputs(2);
  for (const Term initial : carried) {
    writer.carry(initial, initial.has_rank() ? PartialInfo::of_rank(initial.dtype(), initial.rank())
                                             : initial.info());
  }
  return writer.finish([&](const NameScope& scope, Terms arguments) {
    GraphMessage body = parse_graph(node.graph("body"));
    // Some exporters declare the iteration number and the condition as lists of one element.
    for (size_t i = 0; i < std::min<size_t>(2, body.inputs.size()); ++i) {
      const std::optional<PartialInfo> info = parse_value_info(body.inputs[i]).info;
      if (info && info->dimensions && info->dimensions->rank() == 1)
        arguments[i] = reshape(arguments[i], {1});
    }
    Terms results = add_body(scope, std::move(body), arguments);
    expect_results(results, 1 + std::max(node.output_count(), carried.size()));
    return results;
  });
}

/// One of Scan's lists, which has an entry for each of `count` tensors.
std::vector<int64_t> settings(Source& node, std::string_view name, size_t count) {
  std::vector<int64_t> values = node.integers(name, std::vector<int64_t>(count, 0));
  if (values.size() == count) return values;
  fail(ErrorCode::invalid_model, "its {} has {} entries and must have {}", name, values.size(),
       count);
}

/// How many of Scan's `count` operands are carried. The rest are scanned.
size_t carried_count(Source& node, size_t count) {
  const int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || std::cmp_greater(scanned, count) || count - scanned > node.output_count()) {
    fail(ErrorCode::invalid_model, "it cannot scan {} of its {} inputs", scanned, count);
  }
  return count - static_cast<size_t>(scanned);
}

/// Runs Scan's body along the first axis of the `operands` after the `carried` ones. `directions`
/// names the attribute that says which of them are read backwards.
Terms scan_rows(Source& node, const NameScope& scope, const Terms& operands, size_t carried,
                std::string_view directions) {
  const std::vector<int64_t> is_reversed = settings(node, directions, operands.size() - carried);
  LoopWriter writer(node, scope, dimension(operands[carried], 0),
                    scope.builder().scalar(1, DType::boolean));
  for (size_t i = 0; i < carried; ++i) writer.carry(operands[i], operands[i].info());
  for (size_t i = carried; i < operands.size(); ++i) {
    writer.scan(is_reversed[i - carried] == 0 ? operands[i] : reverse(operands[i], {0}));
  }
  return writer.finish([&](const NameScope& inner, const Terms& arguments) {
    Terms results = add_body(inner, parse_graph(node.graph("body")),
                             Terms(arguments.begin() + 2, arguments.end()));
    expect_results(results, node.output_count());
    results.insert(results.begin(), arguments[1]);
    return results;
  });
}

/// In opset 8 every operand starts with a batch axis, and input 0 may give each sequence a length
/// of its own. The results of a shorter one are padded with zeros.
Terms scan_batch(Source& node) {
  const std::vector<Term> inputs = node.inputs(1);
  const size_t carried = carried_count(node, inputs.size());
  const Term batch = dimension(inputs[carried], 0);
  const Term lengths = node.optional_input(0);
  LoopWriter writer(node, node.scope(), batch, node.builder().scalar(1, DType::boolean));
  for (const Term input : inputs) writer.scan(input);
  if (lengths) writer.scan(lengths);
  return writer.finish([&](const NameScope& scope, const Terms& arguments) {
    Terms operands(arguments.begin() + 2, arguments.begin() + 2 + std::ssize(inputs));
    const Term longest = dimension(operands[carried], 0);
    for (size_t i = carried; lengths && i < operands.size(); ++i) {
      operands[i] = gather(operands[i], iota(arguments.back()), 0);
    }
    Terms results = scan_rows(node, scope, operands, carried, "directions");
    for (size_t i = carried; lengths && i < results.size(); ++i) {
      const std::vector<int64_t> other_axes(2 * static_cast<size_t>(results[i].rank() - 1), 0);
      results[i] = pad(results[i], {0, longest - arguments.back(), other_axes});
    }
    results.insert(results.begin(), arguments[1]);
    return results;
  });
}

Terms scan(Source& node) {
  if (node.opset() < 9) return scan_batch(node);
  Terms operands = node.inputs();
  const size_t carried = carried_count(node, operands.size());
  const std::vector<int64_t> axes = settings(node, "scan_input_axes", operands.size() - carried);
  for (size_t i = 0; i < axes.size(); ++i)
    operands[carried + i] = move_axis(operands[carried + i], axes[i], 0);
  Terms results = scan_rows(node, node.scope(), operands, carried, "scan_input_directions");
  const size_t stacked = results.size() - carried;
  const std::vector<int64_t> result_axes = settings(node, "scan_output_axes", stacked);
  const std::vector<int64_t> result_directions = settings(node, "scan_output_directions", stacked);
  for (size_t i = 0; i < stacked; ++i) {
    Term& rows = results[carried + i];
    rows = move_axis(result_directions[i] == 0 ? rows : reverse(rows, {0}), 0, result_axes[i]);
  }
  return results;
}

constexpr std::array kControlOperators = {
    LoweringRule{"If", branch},
    LoweringRule{"Loop", loop},
    LoweringRule{"Scan", scan},
};

}  // namespace

std::span<const LoweringRule> control_operators() { return kControlOperators; }

}  // namespace ferrule::onnx
