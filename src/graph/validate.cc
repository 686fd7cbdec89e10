#include "graph/validate.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/fail.h"
#include "base/interrupt.h"
#include "graph/calls.h"
#include "graph/shape_inference.h"
#include "ops/core/unsupported.h"

namespace ferrule {
namespace {

class GraphValidator {
 public:
  GraphValidator(Graph& graph, size_t graph_index, CallShapes& calls,
                 std::vector<UnsupportedOperator>& unsupported)
      : graph_(graph),
        graph_index_(graph_index),
        unsupported_(unsupported),
        facts_(graph.tensors.size()),
        inference_(graph, &calls) {}

  /// `is_entry` says that callers run the graph directly, so that its inputs' shapes are real.
  /// `is_binding` is has_fixed_input_dimensions() of the module.
  void run(bool is_entry, bool is_binding) {
    defers_misfits_ = is_binding;
    for (size_t i = 0; i < facts_.size(); ++i) {
      if (graph_.tensors[i].constant != nullptr) define_constant(static_cast<TensorId>(i));
    }
    for (const TensorId id : graph_.inputs) {
      define(id, "an input of the graph");
      check_source(id);
      const TensorDef& input = graph_.tensor(id);
      facts(id).guessed =
          !is_entry || (is_binding ? input.free_axes != 0 : has_placeholder_shape(input));
    }
    int last_op = 0;
    for (const Node& node : graph_.nodes) {
      if (node.source_op < last_op || node.source_op >= std::ssize(graph_.operators)) {
        refuse(fmt::format("a node has the operator number {} out of order", node.source_op));
      }
      last_op = node.source_op;
      connect(node);
      infer(node);
    }
    for (const TensorId id : graph_.outputs) expect_defined(id, "an output of the graph");
  }

 private:
  struct Facts {
    bool defined = false;
    /// The tensor's shape depends on a declared shape that could not be inferred.
    bool guessed = false;
  };

  Facts& facts(TensorId id) { return facts_[index_of(id)]; }

  [[noreturn]] void refuse(const std::string& problem, TensorId tensor = TensorId::none) const {
    throw Error(ErrorCode::invalid_model,
                graph_index_ == 0 ? problem : fmt::format("subgraph {}: {}", graph_index_, problem),
                op_, tensor == TensorId::none ? "" : graph_.tensor(tensor).name);
  }

  std::string describe(const char* role) const {
    return op_ ? fmt::format("{} of {}", role, describe_operator(graph_, *op_)) : role;
  }

  void expect_exists(TensorId id, const char* role) const {
    if (index_of(id) >= facts_.size()) {
      refuse(fmt::format("{} is tensor {}, and there are {} tensors", describe(role),
                         static_cast<int>(id), facts_.size()));
    }
  }

  void expect_defined(TensorId id, const char* role) {
    expect_exists(id, role);
    if (facts(id).defined) return;
    refuse(fmt::format("{} is {}, which is not an input, a constant or an earlier result",
                       describe(role), describe_tensor(graph_, id)),
           id);
  }

  void define(TensorId id, const char* role) {
    expect_exists(id, role);
    if (std::exchange(facts(id).defined, true)) {
      refuse(fmt::format("{} is {}, which is already an input, a constant or an earlier result",
                         describe(role), describe_tensor(graph_, id)),
             id);
    }
  }

  /// For a tensor whose declared shape is final.
  void check_source(TensorId id) const {
    try {
      check_tensor(graph_.tensor(id));
    } catch (const Error& error) {
      refuse(fmt::format("{}: {}", describe_tensor(graph_, id), error.what()), id);
    }
  }

  void define_constant(TensorId id) {
    const TensorDef& tensor = graph_.tensor(id);
    const TensorInfo& value = tensor.constant.info();
    if (value.dtype != tensor.info.dtype || value.shape != tensor.info.shape) {
      refuse(fmt::format("{} is {} and its value is {}", describe_tensor(graph_, id),
                         to_string(tensor.info), to_string(value)),
             id);
    }
    check_source(id);
    facts(id) = {.defined = true};
  }

  void connect(const Node& node) {
    op_ = node.source_op;
    // An operator that was not lowered may read a tensor that nothing defines, such as a variable.
    const bool is_lowered = !node.op.is<ops::Unsupported>();
    for (const TensorId id : node.inputs) {
      if (id == TensorId::none) continue;
      is_lowered ? expect_defined(id, "an input") : expect_exists(id, "an input");
    }
    for (const TensorId id : node.outputs) define(id, "an output");
    op_.reset();
  }

  void infer(const Node& node) {
    Facts result{.defined = true};
    for (const TensorId id : node.inputs)
      result.guessed |= id != TensorId::none && facts(id).guessed;
    try {
      inference_.visit(node);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::unsupported) {
        note_unsupported(node, error.what());
      } else if (!result.guessed) {
        op_ = node.source_op;
        refuse(describe_failure(graph_, node, error));
      } else if (defers_misfits_) {
        for (const TensorId id : node.outputs) graph_.tensor(id).dynamic = true;
      }
      result.guessed = true;
    }
    for (const TensorId id : node.outputs) facts(id) = result;
  }

  void note_unsupported(const Node& node, std::string reason) {
    const bool listed = !unsupported_.empty() && unsupported_.back().graph == graph_index_ &&
                        unsupported_.back().index == node.source_op &&
                        (!node.op.is<ops::Unsupported>() || unsupported_.back().reason == reason);
    // An operator without a reason is unsupported only because another one is. That one is listed
    // instead, possibly with a later graph.
    if (listed || reason.empty()) return;
    unsupported_.push_back({graph_index_, node.source_op,
                            graph_.operators[static_cast<size_t>(node.source_op)].type,
                            std::move(reason)});
  }

  Graph& graph_;
  size_t graph_index_;
  std::vector<UnsupportedOperator>& unsupported_;
  std::vector<Facts> facts_;
  ShapeInference inference_;
  /// Whether a node that does not fit guessed input shapes gets dynamic outputs.
  bool defers_misfits_ = false;
  /// The operator that an error is about.
  std::optional<int> op_;
};

std::vector<TensorId> sorted(std::vector<TensorId> ids) {
  std::ranges::sort(ids);
  return ids;
}

std::vector<TensorId> sorted_tensors(const std::vector<Signature::Port>& ports) {
  std::vector<TensorId> ids;
  ids.reserve(ports.size());
  for (const Signature::Port& port : ports) ids.push_back(port.tensor);
  return sorted(std::move(ids));
}

/// A signature must name each input of its graph once, and return only outputs of that graph.
void check_signatures(const Module& module) {
  std::vector<std::vector<TensorId>> outputs;
  outputs.reserve(module.graphs.size());
  for (const Graph& graph : module.graphs) outputs.push_back(sorted(graph.outputs));
  for (const Signature& signature : module.signatures) {
    if (signature.graph >= module.graphs.size()) {
      fail(ErrorCode::invalid_model, "signature {} runs subgraph {}, and there are {}",
           quote(signature.name), signature.graph, module.graphs.size());
    }
    const auto is_output = [&](const Signature::Port& port) {
      return std::ranges::binary_search(outputs[signature.graph], port.tensor);
    };
    if (sorted_tensors(signature.inputs) != sorted(module.graphs[signature.graph].inputs) ||
        !std::ranges::all_of(signature.outputs, is_output)) {
      fail(ErrorCode::invalid_model, "signature {} does not match the inputs and outputs of {}",
           quote(signature.name), fmt::format("subgraph {}", signature.graph));
    }
  }
}

/// "operators 3, 7" or "operator 2 of subgraph 1", cut short when there are many.
std::string list_places(const std::vector<const UnsupportedOperator*>& group) {
  constexpr size_t kMaxListed = 12;
  std::string text = group.size() == 1 ? "operator " : "operators ";
  for (size_t i = 0; i < std::min(group.size(), kMaxListed); ++i) {
    text += fmt::format("{}{}", i == 0 ? "" : ", ", group[i]->index);
    if (group[i]->graph != 0) text += fmt::format(" of subgraph {}", group[i]->graph);
  }
  if (group.size() > kMaxListed) text += fmt::format(" and {} more", group.size() - kMaxListed);
  return text;
}

}  // namespace

std::vector<UnsupportedOperator> validate(Module& module) {
  if (module.graphs.empty()) fail(ErrorCode::invalid_model, "the model has no graph");
  check_signatures(module);
  std::vector<bool> is_entry(module.graphs.size());
  is_entry[0] = true;
  for (const Signature& signature : module.signatures) is_entry[signature.graph] = true;

  std::vector<UnsupportedOperator> unsupported;
  CallShapes calls(module);
  for (const size_t i : order_graphs(module)) {
    GraphValidator(module.graphs[i], i, calls, unsupported)
        .run(is_entry[i], has_fixed_input_dimensions(module));
  }
  std::ranges::stable_sort(unsupported, {}, &UnsupportedOperator::graph);
  if (unsupported.empty() && module.graphs[0].outputs.empty()) {
    fail(ErrorCode::invalid_model, "the model has no outputs");
  }
  return unsupported;
}

void check_input(const Graph& graph, TensorId id) {
  try {
    check_tensor(graph.tensor(id));
  } catch (const Error& error) {
    throw Error(ErrorCode::invalid_input,
                fmt::format("{}: {}", describe_tensor(graph, id), error.what()), std::nullopt,
                graph.tensor(id).name);
  }
}

Error misfit_error(const Graph& graph, const Node& node, const Error& error) {
  const ErrorCode code = error.code();
  const bool keeps_code =
      code == ErrorCode::unsupported || code == ErrorCode::cancelled || code == ErrorCode::io;
  return {keeps_code ? code : ErrorCode::invalid_input, describe_failure(graph, node, error),
          node.source_op};
}

void infer_shapes(Graph& graph, CallShapes* calls) {
  for (const TensorId id : graph.inputs) check_input(graph, id);
  ShapeInference inference(graph, calls);
  for (const Node& node : graph.nodes) {
    check_interrupt();
    try {
      inference.visit(node);
    } catch (const Error& error) {
      throw misfit_error(graph, node, error);
    }
  }
}

void refuse_unsupported(std::span<const UnsupportedOperator> operators) {
  if (operators.empty()) return;
  // One line for each type and reason, in the order in which the model first has them.
  std::map<std::pair<std::string_view, std::string_view>, size_t> positions;
  std::vector<std::vector<const UnsupportedOperator*>> groups;
  for (const UnsupportedOperator& op : operators) {
    const auto [entry, is_new] = positions.try_emplace({op.type, op.reason}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&op);
  }
  std::string message =
      fmt::format("the model has {} operator{} that Ferrule cannot run:", operators.size(),
                  operators.size() == 1 ? "" : "s");
  for (const auto& group : groups) {
    message += fmt::format("\n  {} ({}): {}", group[0]->type, list_places(group), group[0]->reason);
  }
  throw Error(ErrorCode::unsupported, message, operators[0].index);
}

}  // namespace ferrule
