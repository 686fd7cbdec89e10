// What CompileOptions::assign and keep_fp32 ask of each operator.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule {

struct OperatorOptions {
  /// Empty unless the caller has assigned the operator to a backend.
  std::string backend;
  bool keeps_fp32 = false;
};

/// The options of every operator in a module, resolved from the caller's selectors. A selector that
/// is a type matches operators in every graph; a number or a range matches only in the entry graph,
/// which the program runs. Selecting an operator also selects all of the subgraphs that it calls.
class OperatorOptionTable {
 public:
  /// Throws when a selector is malformed or matches no operator. `module` must outlive this.
  OperatorOptionTable(const Module& module, size_t entry, const CompileOptions& options);

  /// The options of one graph's operators, by operator number.
  const std::vector<OperatorOptions>& of_graph(size_t graph) const noexcept {
    return graphs_[graph];
  }

 private:
  struct Operator {
    size_t graph;
    size_t number;
  };

  std::vector<Operator> select(std::string_view selectors) const;
  void select_type(std::string_view type, std::vector<Operator>& selected) const;
  void add_called_subgraphs(std::vector<Operator>& selected) const;

  const Module& module_;
  size_t entry_;
  std::vector<std::vector<OperatorOptions>> graphs_;
};

}  // namespace ferrule
