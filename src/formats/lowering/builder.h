// Building a graph from a file whose operators each become several nodes. Turning one operator into
// nodes is called lowering it.
//
// The file's dimensions may be free (set by the inputs of a run), so a lowering must be right for
// any value of them. It takes the fixed dimensions from Term, and computes the rest with nodes
// (lowering/dimensions.h), which every plan folds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/lowering/term.h"
#include "graph/graph.h"

namespace ferrule::lowering {

/// An output of one of the file's operators.
struct Output {
  /// Empty for an output that is left out.
  std::string name;
  /// The type and shape that the file declares. They are trusted only where the lowering cannot
  /// tell the rank, and after an operator that is not supported.
  std::optional<PartialInfo> declared;
};

/// Adds the nodes of one operator, and returns its results.
using LowerFunction = std::function<Terms()>;

/// Builds one graph of a module, tracking what is known of each tensor.
class Builder {
 public:
  /// For the main graph of `module`, whose `file` must be set. `other_bytes` is the size of the
  /// model's other files, since the limit on what is computed while loading grows with the model.
  explicit Builder(Module& module, uint64_t other_bytes = 0);
  /// For a graph that one of `caller`'s nodes runs. A node that does not fit its inputs is an error
  /// only if that graph runs, unless it `must_fit`.
  Builder(Builder& caller, std::string name, bool must_fit = false);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  // The file's own tensors and operators. They are numbered in the order of these calls.

  Term add_input(std::string name, const PartialInfo& info);
  /// An input whose declared dimensions are only those that it has by default. A caller may give it
  /// any others, so the lowering sees every axis as free.
  Term add_resizable_input(std::string name, const PartialInfo& declared);
  /// An input of a subgraph that stands for `outer`, a term of its caller.
  Term add_input_like(std::string name, Term outer, const PartialInfo& info);
  Term add_weight(std::string name, ConstantValue value,
                  std::shared_ptr<const Contents> contents = nullptr);
  /// A tensor that Ferrule cannot represent. Operators that read it are unsupported, with a reason
  /// such as "input 1 " + `problem`.
  Term add_unsupported_tensor(std::string name, std::string problem);
  /// Adds an operator, whose nodes `lower` adds, and returns a term for each of `outputs` (null for
  /// one left out). `type` must be safe to print. If `lower` throws `unsupported`, the operator is
  /// recorded as such and the import goes on; other errors are thrown again with its number.
  Terms add_operator(std::string type, std::span<const Term> inputs,
                     std::span<const Output> outputs, const LowerFunction& lower,
                     std::string_view name = {});
  /// As add_operator(), for an operator inside a function or subgraph that is inlined into the
  /// current operator. The nodes count as the current operator's.
  Terms add_part(const std::string& type, std::span<const Term> inputs,
                 std::span<const Output> outputs, const LowerFunction& lower);
  void add_output(Term result);
  /// Gives a named tensor its TensorSpec::type.
  void declare(Term term, ValueType type);
  /// Whether any graph so far has an operator that could not be lowered.
  bool has_unsupported() const noexcept;
  /// Moves the graph into the module, and returns its number there.
  size_t finish();

  // Nodes and constants, for the current operator.

  /// Adds a node with one result. When the shapes of the inputs are fixed, the op checks them and
  /// infers the dimensions. Otherwise the dimensions in `result` are trusted, so leave free any
  /// that is not certain.
  Term add(Op op, const std::vector<Term>& inputs, PartialInfo result);
  Terms add_several(Op op, const std::vector<Term>& inputs, std::vector<PartialInfo> results);

  Term constant(Tensor value);
  Term constant(ConstantValue value, std::shared_ptr<const Contents> contents = nullptr);
  /// A new term for the values of `x`, which stands for `contents`.
  Term with_contents(Term x, std::shared_ptr<const Contents> contents);
  /// Notes the tensors of a new list whose length is fixed. Its readers take those, so the list is
  /// packed only if something needs it whole. They become further outputs of the operator.
  void set_elements(Term list, Terms elements);
  /// Null unless set_elements() was called for `list`.
  const Terms* elements(Term list) const;
  /// A constant of rank 0. For an integer type, `value` saturates.
  Term scalar(double value, DType dtype);
  Term integer(int64_t value);
  /// A list, as int64 or int32.
  Term integers(const std::vector<int64_t>& values, DType dtype = DType::int64);

  /// The node that makes `term`, or null. The pointer is valid until the next node is added.
  const Node* producer(Term term) const;
  /// The value of a weight or a stored constant, else null. Unlike Term::value(), it computes
  /// nothing.
  const ConstantValue& stored(Term term) const;
  /// Whether the term comes from an operator that is not supported, so that its type and shape are
  /// guesses.
  bool is_guessed(Term term) const;
  /// Counts `bytes` as allocated while loading. Throws `over_limit` when the total passes a limit
  /// that grows with the size of the model's files.
  void charge(uint64_t bytes);
  /// Raises the limit of charge() to account for one more file of the model, of this size.
  void allow_for(uint64_t file_bytes);

 private:
  friend class Term;
  struct TensorState;
  struct Shared;

  TensorState& state_of(TensorId id) const noexcept;
  Term add_tensor(PartialInfo info);
  void set_dimensions(TensorId id, const Index& dimensions);
  void take_declared_rank(Term result, const Output& output);
  void give_name(Term term, std::string name);
  void name_elements(Term list);
  Term name_result(Term result, const Output& output, size_t first_tensor);
  /// Adds an ops::Unsupported node in place of the current operator, with declared or guessed
  /// results.
  Terms refuse(const std::string& reason, std::span<const Term> inputs,
               std::span<const Output> outputs);
  /// Calls `lower`. If the operator proves unsupported, removes what it added and calls refuse().
  Terms try_lower(const std::string& prefix, std::span<const Term> inputs,
                  std::span<const Output> outputs, const LowerFunction& lower);
  /// For a node whose input shapes are fixed: infers the results' shapes, and computes the results
  /// if they and the inputs are small constants.
  void infer_results(const Node& node);
  void compute(const Node& node);
  const Tensor* value(TensorId id);

  std::shared_ptr<Shared> shared_;
  size_t number_;
  size_t depth_ = 0;
  bool must_fit_ = true;
  Graph graph_;
  /// By TensorId.
  std::deque<std::unique_ptr<TensorState>> states_;
  int named_ = 0;
};

}  // namespace ferrule::lowering
