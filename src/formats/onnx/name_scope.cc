#include "formats/onnx/name_scope.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/fail.h"
#include "formats/lowering/any_rank.h"
#include "formats/onnx/contents.h"
#include "formats/onnx/operators.h"
#include "graph/calls.h"
#include "ops/control/custom.h"

namespace ferrule::onnx {
namespace {

using lowering::Output;

/// In older opsets, operators broadcast by other rules and differ in many other ways.
constexpr int64_t kOldestOpset = 7;

std::string full_type(const NodeMessage& node) {
  return node.domain.empty() ? std::string(node.type)
                             : fmt::format("{}.{}", node.domain, node.type);
}

std::string printable(const std::string& type) {
  constexpr size_t kLongest = 200;
  const bool is_plain = std::ranges::all_of(type, [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '.' || c == '_');
  });
  return is_plain && type.size() <= kLongest ? type : quote(type.substr(0, kLongest));
}

/// Explains an operator that has no rule.
[[noreturn]] void refuse_missing(const NodeMessage& node) {
  if (node.domain == "com.microsoft.nchwc" || node.domain == "com.ms.internal.nhwc") {
    fail(ErrorCode::unsupported,
         "ONNX Runtime has optimised this file for one processor; use the original, or save it "
         "again at the level ORT_ENABLE_EXTENDED");
  }
  fail(ErrorCode::unsupported, "it is not implemented");
}

bool has_subgraph(const NodeMessage& node) {
  return std::ranges::count(node.attributes, Attribute::Type::graph, &Attribute::type) > 0;
}

Terms add_custom(lowering::Builder& builder, std::shared_ptr<const CustomOperator> code,
                 const NodeMessage& node, const std::vector<Term>& inputs,
                 std::span<const Output> outputs) {
  std::vector<PartialInfo> infos;
  for (const Output& output : outputs) {
    if (!output.declared) {
      fail(ErrorCode::unsupported, "the file does not declare the type of its output {}",
           infos.size());
    }
    infos.push_back({output.declared->dtype});
  }
  return builder.add_several(ops::Custom{std::move(code), std::as_bytes(std::span(node.encoded))},
                             inputs, std::move(infos));
}

}  // namespace

NameScope NameScope::nested(lowering::Builder& builder) const {
  if (depth_ == kMaxNesting) {
    fail(ErrorCode::invalid_model,
         "a function calls itself, or functions and subgraphs are nested more than {} deep",
         kMaxNesting);
  }
  NameScope inner(library_, builder, opsets_);
  inner.depth_ = depth_ + 1;
  inner.is_part_ = &builder == &builder_;
  inner.arguments_ = arguments_;
  return inner;
}

NameScope NameScope::for_subgraph(lowering::Builder& builder) const { return nested(builder); }

NameScope NameScope::for_inlined_subgraph() const {
  NameScope inner = nested(builder_);
  inner.outer_ = this;
  return inner;
}

NameScope NameScope::inner_scope() const {
  NameScope inner(library_, builder_, opsets_);
  inner.outer_ = this;
  inner.is_part_ = is_part_;
  inner.depth_ = depth_;
  inner.arguments_ = arguments_;
  return inner;
}

void NameScope::define(std::string_view name, Term term) {
  if (name.empty() || names_.emplace(name, term).second) return;
  fail(ErrorCode::invalid_model, "two tensors of one graph are called {}", quote(name));
}

Term NameScope::find(std::string_view name) const {
  if (name.empty()) return {};
  for (const NameScope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->names_.find(name); found != scope->names_.end())
      return found->second;
  }
  fail(ErrorCode::invalid_model, "{} is not an input, a weight or a result", quote(name));
}

void NameScope::add_weight(const Weight& weight) {
  const std::string name(weight.name);
  Term term;
  if (!weight.value) {
    term = builder_.add_unsupported_tensor(name, weight.unsupported_reason);
  } else {
    term = is_part_ ? builder_.constant(weight.value, weight.contents)
                    : builder_.add_weight(name, weight.value, weight.contents);
  }
  // Some exporters write a shared weight once for each use. ONNX Runtime takes the last.
  if (!name.empty()) names_[weight.name] = term;
}

void NameScope::add_weights(const GraphMessage& graph, std::span<const std::string> skipped) {
  const auto add = [&](const Weight& weight) {
    if (std::ranges::count(skipped, weight.name) == 0) add_weight(weight);
  };
  for (const std::string_view dense : graph.initializers) add(library_.weights.read(dense));
  for (const std::string_view sparse : graph.sparse_initializers)
    add(library_.weights.read_sparse(sparse));
}

Terms NameScope::add_nodes(GraphMessage graph) {
  for (const auto* list : {&graph.value_infos, &graph.outputs}) {
    for (const std::string_view value : *list) declared_[parse_value_info(value).name] = value;
  }
  library_.dependencies.sort(graph.nodes);
  for (NodeMessage& node : graph.nodes) add_node(std::move(node));
  Terms outputs;
  for (const std::string_view output : graph.outputs) {
    outputs.push_back(find(parse_value_info(output).name));
    if (!outputs.back()) fail(ErrorCode::invalid_model, "an output of the graph has no name");
  }
  return outputs;
}

void NameScope::bind_attributes(NodeMessage& node) const {
  std::vector<Attribute> bound;
  for (const Attribute& attribute : node.attributes) {
    const auto given = std::ranges::find(arguments_, attribute.reference, &Attribute::name);
    if (attribute.reference.empty()) {
      bound.push_back(attribute);
    } else if (given != arguments_.end()) {
      bound.push_back({attribute.name, given->type, {}, given->encoded});
    }
  }
  node.attributes = std::move(bound);
}

void NameScope::add_node(NodeMessage node) {
  bind_attributes(node);
  const std::string type = printable(full_type(node));
  std::vector<Term> inputs;
  for (const std::string_view name : node.inputs) {
    try {
      inputs.push_back(find(name));
    } catch (const Error& error) {
      fail(error.code(), "an input of an operator of type {} is missing: {}", type, error.what());
    }
  }
  std::vector<Output> outputs;
  for (const std::string_view name : node.outputs) {
    const auto found = declared_.find(name);
    outputs.push_back({std::string(name), found == declared_.end()
                                              ? std::nullopt
                                              : parse_value_info(found->second).info});
  }
  const auto lowering = [&] { return lower(node, inputs, outputs); };
  const Terms results = is_part_
                            ? builder_.add_part(type, inputs, outputs, lowering)
                            : builder_.add_operator(type, inputs, outputs, lowering, node.name);
  for (size_t i = 0; i < results.size(); ++i) define(node.outputs[i], results[i]);
}

int64_t NameScope::version_of(std::string_view domain) const {
  const auto opset = std::ranges::find(opsets_, domain, &Opset::domain);
  if (opset != opsets_.end()) return opset->version;
  if (domain.empty()) fail(ErrorCode::invalid_model, "the model does not give its ONNX opset");
  return 1;
}

Terms NameScope::lower(const NodeMessage& node, std::vector<Term> inputs,
                       std::span<const Output> outputs) {
  const std::string type = full_type(node);
  if (const auto custom = library_.custom_operators.find(type);
      custom != library_.custom_operators.end()) {
    check_contents({}, inputs);
    return add_custom(builder_, custom->second, node, inputs, outputs);
  }
  const auto function = library_.functions.find({node.domain, node.type, node.overload});
  if (function != library_.functions.end()) return call(*function->second, node, inputs);

  const LoweringRule* rule = find_rule(type);
  if (rule == nullptr) refuse_missing(node);
  check_contents(type, inputs);
  const int64_t opset = version_of(node.domain);
  // The operator `Not` has never changed, so a model that has only `Not` may declare opset 1.
  if (node.domain.empty() && opset < kOldestOpset && node.type != "Not") {
    fail(ErrorCode::unsupported,
         "opset {} is too old; convert the model with onnx.version_converter", opset);
  }
  const auto lower_in = [&](NameScope& scope, std::vector<Term> operands) {
    Source source(scope, node, std::move(operands), opset);
    Terms results = rule->lower(source);
    source.expect_all_read();
    if (keeps_contents(type) && source.input(0).contents() != nullptr) {
      for (Term& result : results)
        result = scope.builder().with_contents(result, source.input(0).info().contents);
    }
    return results;
  };
  // A subgraph may use the names of this scope, which another builder cannot.
  if (has_subgraph(node)) return lower_in(*this, std::move(inputs));
  return lowering::lower_for_any_rank(builder_, inputs,
                                      [&](lowering::Builder& builder, std::vector<Term> operands) {
                                        if (&builder == &builder_)
                                          return lower_in(*this, std::move(operands));
                                        NameScope scope = for_subgraph(builder);
                                        return lower_in(scope, std::move(operands));
                                      });
}

Terms NameScope::call(const FunctionMessage& function, const NodeMessage& node,
                      std::span<const Term> inputs) const {
  if (inputs.size() > function.inputs.size() || node.outputs.size() > function.outputs.size()) {
    fail(ErrorCode::invalid_model, "it has more inputs or outputs than the function that it calls");
  }
  if (has_subgraph(node)) {
    fail(ErrorCode::unsupported, "it passes a graph to a function");
  }
  builder_.charge(function.encoded.size());
  NameScope body = nested(builder_);
  if (!function.opsets.empty()) body.opsets_ = function.opsets;
  body.arguments_ = node.attributes;
  body.arguments_.insert(body.arguments_.end(), function.defaults.begin(), function.defaults.end());
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    body.define(function.inputs[i], i < inputs.size() ? inputs[i] : Term());
  }
  body.add_nodes(function.body);
  Terms results;
  for (const std::string_view name : function.outputs) results.push_back(body.find(name));
  return results;
}

}  // namespace ferrule::onnx
