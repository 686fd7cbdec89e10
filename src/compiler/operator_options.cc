#include "compiler/operator_options.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/fail.h"
#include "graph/calls.h"
#include "tensor/parse.h"

namespace ferrule {
namespace {

/// "7", "7:12", "7:" or ":12" as a half-open range. Nothing for any other text.
std::optional<std::pair<size_t, size_t>> parse_range(std::string_view text, size_t count) {
  const std::vector<std::string_view> ends = split(text, ':');
  if (text.empty() || ends.size() > 2) return std::nullopt;
  const auto begin = ends.front().empty() ? 0 : parse_number<size_t>(ends.front());
  const auto last = ends.back().empty() ? count : parse_number<size_t>(ends.back());
  if (!begin || !last) return std::nullopt;
  const size_t end = ends.size() == 1 ? *begin + 1 : *last;
  if (*begin >= count || end > count) {
    fail(ErrorCode::invalid_argument,
         "{} is not among the model's operators: it has {}, numbered from 0", quote(text), count);
  }
  if (*begin >= end) {
    fail(ErrorCode::invalid_argument,
         "the range {} holds no operator: the end of a range is excluded", quote(text));
  }
  return std::pair(*begin, end);
}

std::string list_types(const Module& module) {
  std::set<std::string_view> types;
  for (const Graph& graph : module.graphs) {
    for (const SourceOperator& op : graph.operators) types.insert(op.type);
  }
  std::string list;
  for (const std::string_view type : types) list.append(list.empty() ? "" : ", ").append(type);
  return list.empty() ? "none" : list;
}

}  // namespace

OperatorOptionTable::OperatorOptionTable(const Module& module, size_t entry,
                                         const CompileOptions& options)
    : module_(module), entry_(entry) {
  for (const Graph& graph : module.graphs) graphs_.emplace_back(graph.operators.size());
  for (const Assignment& assignment : options.assign) {
    for (const Operator op : select(assignment.operators)) {
      graphs_[op.graph][op.number].backend = assignment.backend;
    }
  }
  for (const std::string& selectors : options.keep_fp32) {
    for (const Operator op : select(selectors)) graphs_[op.graph][op.number].keeps_fp32 = true;
  }
}

std::vector<OperatorOptionTable::Operator> OperatorOptionTable::select(
    std::string_view selectors) const {
  std::vector<Operator> selected;
  for (const std::string_view selector : split(selectors, ',')) {
    if (const auto range = parse_range(selector, graphs_[entry_].size())) {
      for (size_t op = range->first; op < range->second; ++op) selected.push_back({entry_, op});
    } else {
      select_type(selector, selected);
    }
  }
  add_called_subgraphs(selected);
  return selected;
}

void OperatorOptionTable::select_type(std::string_view type,
                                      std::vector<Operator>& selected) const {
  const size_t before = selected.size();
  for (size_t graph = 0; graph < graphs_.size(); ++graph) {
    for (size_t op = 0; op < graphs_[graph].size(); ++op) {
      if (module_.graphs[graph].operators[op].type == type) selected.push_back({graph, op});
    }
  }
  if (selected.size() > before) return;
  fail(
      ErrorCode::invalid_argument,
      "{} matches no operator; give a number, a range such as 3:7, or one of the model's types: {}",
      quote(type), list_types(module_));
}

void OperatorOptionTable::add_called_subgraphs(std::vector<Operator>& selected) const {
  std::vector<bool> added(graphs_.size());
  for (size_t i = 0; i < selected.size(); ++i) {
    const auto nodes =
        std::ranges::equal_range(module_.graphs[selected[i].graph].nodes,
                                 static_cast<int>(selected[i].number), {}, &Node::source_op);
    for (const Node& node : nodes) {
      for (const size_t subgraph : called_graphs(node)) {
        // The number can be out of range, since unreachable graphs are not validated.
        if (subgraph >= added.size() || added[subgraph]) continue;
        added[subgraph] = true;
        for (size_t op = 0; op < graphs_[subgraph].size(); ++op) selected.push_back({subgraph, op});
      }
    }
  }
}

}  // namespace ferrule
