// Branches and loops.
#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/contents.h"
#include "formats/onnx/name_scope.h"
#include "formats/onnx/source.h"
#include "formats/onnx/subgraphs.h"
#include "formats/onnx/tensor_lists.h"
#include "ops/control/subgraphs.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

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
      const bool has_guess = builder.has_unsupported();
      infos[i] = (has_guess ? common_info : common_value)(infos[i], results[i].info());
      add_output_as(results[i], infos[i].dtype);
    }
    numbers[side] = builder.finish();
  }
  std::vector<Term> inputs = {condition};
  captures.append_to(inputs);
  return node.builder().add_several(ops::If{numbers[0], numbers[1]}, inputs, std::move(infos));
}

/// Which of a Loop's `count` carried values are sequences that its body appends to, and otherwise
/// never reads.
std::vector<bool> find_appended(const GraphMessage& body, size_t count,
                                Dependencies& dependencies) {
  std::map<std::string_view, int> uses;
  std::map<std::string_view, const NodeMessage*> appenders;
  for (const NodeMessage& node : body.nodes) {
    for (const std::string_view name : node.inputs) ++uses[name];
    for (const std::string_view name : dependencies.captured_by(node)) ++uses[name];
    const bool appends = node.type == "SequenceInsert" && node.inputs.size() >= 2 &&
                         (node.inputs.size() == 2 || node.inputs[2].empty());
    if (node.domain.empty() && node.outputs.size() == 1 &&
        (appends || (node.type == "Identity" && node.inputs.size() == 1))) {
      appenders[node.inputs[0]] = &node;
    }
  }
  for (const std::string_view output : body.outputs) ++uses[parse_value_info(output).name];
  std::vector<bool> is_appended(count);
  for (size_t i = 0; i < count && i + 2 < body.inputs.size() && i + 1 < body.outputs.size(); ++i) {
    std::string_view name = parse_value_info(body.inputs[i + 2]).name;
    while (uses[name] == 1 && appenders.contains(name))
      name = appenders.extract(name).mapped()->outputs[0];
    is_appended[i] = uses[name] == 1 && name == parse_value_info(body.outputs[i + 1]).name;
  }
  return is_appended;
}

/// What is known of a carried value in every iteration.
PartialInfo carried_info(Term initial) {
  if (is_list(initial)) {
    Contents contents = *initial.contents();
    contents.is_empty = false;
    return list_info(std::move(contents));
  }
  PartialInfo info = initial.info();
  if (initial.has_rank()) info.dimensions = Index::filled(initial.rank(), kFree);
  return info;
}

/// The arguments of a Loop's body, from those of its writer. It appends to lists that start empty.
Terms loop_arguments(const GraphMessage& body, Terms given, const Terms& initial,
                     const std::vector<bool>& is_appended) {
  // Some exporters declare the iteration number and the condition as lists of one element.
  for (size_t i = 0; i < std::min<size_t>(2, body.inputs.size()); ++i) {
    const std::optional<PartialInfo> info = parse_value_info(body.inputs[i]).info;
    if (info && info->dimensions && info->dimensions->rank() == 1)
      given[i] = reshape(given[i], {1});
  }
  Terms arguments = {given[0], given[1]};
  for (size_t i = 0, next = 2; i < initial.size(); ++i) {
    arguments.push_back(is_appended[i]
                            ? make_list(given[0].builder(), initial[i].contents()->type.element, {})
                            : given[next++]);
  }
  return arguments;
}

/// `has_any_rank` counts the carried values for which the body is lowered without a rank.
Terms write_loop(Source& node, const std::set<size_t>& has_any_rank) {
  Builder& builder = node.builder();
  const Term limit = node.optional_input(0);
  const Term condition = node.optional_input(1);
  LoopWriter writer(node, node.scope(), limit ? reshape(limit, {}) : builder.integer(kToEnd),
                    condition ? reshape(condition, {}) : builder.scalar(1, DType::boolean));
  const Terms initial = node.inputs(2);
  const GraphMessage body = parse_graph(node.graph("body"));
  std::vector<bool> is_appended =
      find_appended(body, initial.size(), node.scope().library().dependencies);
  for (size_t i = 0, carried = 0; i < initial.size(); ++i) {
    is_appended[i] = is_appended[i] && is_list(initial[i]) &&
                     initial[i].contents()->type.kind == ValueType::Kind::sequence;
    if (is_appended[i]) {
      writer.extend(initial[i]);
      continue;
    }
    const PartialInfo info = carried_info(initial[i]);
    writer.carry(initial[i], has_any_rank.contains(carried++) ? info.with({}) : info);
  }
  // The operator's outputs, in the order of the writer's results.
  std::vector<size_t> order(std::max(node.output_count(), initial.size()));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order,
                                [&](size_t i) { return i >= initial.size() || !is_appended[i]; });
  const Terms finished = writer.finish([&](const NameScope& scope, const Terms& arguments) {
    const Terms given =
        add_body(scope, body, loop_arguments(body, arguments, initial, is_appended));
    expect_results(given, 1 + order.size());
    Terms results = given[0];
    for (const size_t i : order) results.push_back(given[1 + i]);
    return results;
  });
  Terms outputs(order.size());
  for (size_t i = 0; i < order.size(); ++i) outputs[order[i]] = finished[i];
  return outputs;
}

Terms loop(Source& node) {
  for (std::set<size_t> has_any_rank;;) {
    try {
      return write_loop(node, has_any_rank);
    } catch (const RankChange& change) {
      if (node.builder().has_unsupported()) throw;
      node.builder().charge(node.graph("body").size());  // Nested loops multiply their attempts.
      has_any_rank.insert(change.values.begin(), change.values.end());
    }
  }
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
