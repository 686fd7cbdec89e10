// What CompileOptions::assign and keep_fp32 ask of each operator.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule {

struct OperatorOptions {
  /// Empty unless the caller has assigned one.
  std::string backend;
  bool keeps_fp32 = false;
};

/// A type selects operators in every graph, and a number in the graph that the program runs. The
/// subgraphs that a selected operator calls are selected with it.
class OperatorOptionTable {
 public:
  /// Throws when a selector is malformed or matches no operator. `module` must outlive this.
  OperatorOptionTable(const Module& module, size_t entry, const CompileOptions& options);

  /// By operator number.
  const std::vector<OperatorOptions>& of_graph(size_t graph) const noexcept {
    return graphs_[graph];
  }
  const std::vector<OperatorOptions>& of_entry() const noexcept { return graphs_[entry_]; }
  /// For a graph that isolate() has made of one node.
  OperatorOptions of_lone_node(const Graph& alone) const;

 private:
  struct Operator {
    size_t graph;
    size_t number;
  };

  std::vector<Operator> select(std::string_view selectors) const;
  void select_type(std::string_view type, std::vector<Operator>& selected) const;
  void add_callees(std::vector<Operator>& selected) const;

  const Module& module_;
  size_t entry_;
  std::vector<std::vector<OperatorOptions>> graphs_;
  /// By the file's number and name of a result, which is all that a lone node keeps of its place.
  std::map<std::pair<int, std::string>, OperatorOptions> by_result_;
};

}  // namespace ferrule
