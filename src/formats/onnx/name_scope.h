#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "ferrule/custom_operator.h"
#include "formats/lowering/builder.h"
#include "formats/onnx/dependencies.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/weights.h"

namespace ferrule::onnx {

/// What all the graphs and functions of a model share.
struct Library {
  Weights weights;
  Dependencies dependencies;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionMessage*>
      functions;
  std::map<std::string, std::shared_ptr<const CustomOperator>> custom_operators;
  bool has_random_operators = false;
};

/// Maps the tensor names of one graph, or of one call of a function, to terms, and lowers its
/// nodes.
class NameScope {
 public:
  /// For the main graph.
  NameScope(Library& library, lowering::Builder& builder, std::span<const Opset> opsets)
      : library_(library), builder_(builder), opsets_(opsets) {}

  /// A scope for a subgraph that has a builder of its own. It sees none of this scope's names.
  NameScope for_subgraph(lowering::Builder& builder) const;
  /// A scope for a subgraph that is inlined into the current operator. It sees this scope's names.
  NameScope for_inlined_subgraph() const;
  /// A scope in the same graph, whose names may shadow this scope's.
  NameScope inner_scope() const;

  Library& library() const noexcept { return library_; }
  lowering::Builder& builder() const noexcept { return builder_; }

  bool defines(std::string_view name) const { return names_.contains(name); }
  void define(std::string_view name, lowering::Term term);
  /// Null for an empty name.
  lowering::Term find(std::string_view name) const;

  /// Leaves out those called one of `skipped`.
  void add_weights(const GraphMessage& graph, std::span<const std::string> skipped = {});
  /// Lowers the graph's nodes, once its inputs and weights are defined, and returns its outputs.
  lowering::Terms add_nodes(GraphMessage graph);

 private:
  NameScope nested(lowering::Builder& builder) const;
  void add_weight(const Weight& weight);
  void add_node(NodeMessage node);
  void bind_attributes(NodeMessage& node) const;
  int64_t version_of(std::string_view domain) const;
  lowering::Terms lower(const NodeMessage& node, std::vector<lowering::Term> inputs,
                        std::span<const lowering::Output> outputs);
  lowering::Terms call(const FunctionMessage& function, const NodeMessage& node,
                       std::span<const lowering::Term> inputs) const;

  Library& library_;
  lowering::Builder& builder_;
  std::span<const Opset> opsets_;
  const NameScope* outer_ = nullptr;
  /// Whether its nodes are parts of the current operator, and not operators of their own.
  bool is_part_ = false;
  size_t depth_ = 0;
  /// In a function: its caller's attributes, then its own defaults.
  std::vector<Attribute> arguments_;
  std::map<std::string_view, lowering::Term> names_;
  /// The declared types of tensors, by name, as encoded ValueInfoProtos.
  std::map<std::string_view, std::string_view> declared_;
};

}  // namespace ferrule::onnx
