// What the files that lower ONNX operators have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "formats/lowering/builder.h"

namespace ferrule::onnx {

using lowering::PartialInfo;
using lowering::Term;
using lowering::Terms;

struct Attribute;
struct NodeMessage;
class NameScope;

/// The file's operator (a "node", in ONNX's words) that is being lowered, through which a lowering
/// reads its inputs and attributes. An input or attribute that is never read makes the operator
/// unsupported, so that nothing in a file is silently ignored.
class Source {
 public:
  Source(NameScope& scope, const NodeMessage& node, std::vector<Term> inputs, int64_t opset);

  lowering::Builder& builder() const noexcept;
  NameScope& scope() const noexcept { return scope_; }
  /// The version of the operator's domain.
  int64_t opset() const noexcept { return opset_; }

  size_t input_count() const noexcept { return inputs_.size(); }
  /// Throws when the input is left out.
  Term input(size_t i);
  /// Null when the input is left out.
  Term optional_input(size_t i);
  /// All the inputs from `first` on, none of which may be left out.
  std::vector<Term> inputs(size_t first = 0);
  size_t output_count() const noexcept;
  std::string_view output_name() const noexcept;
  /// Whether the file asks for this output. For the others a lowering may give null, or nothing.
  bool wants(size_t output) const noexcept;

  // An attribute of another type is an error, and so is a missing one that has no `otherwise`.

  /// Does not count as reading the attribute.
  bool has(std::string_view name) const noexcept;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {});
  bool flag(std::string_view name, bool otherwise = false);
  float real(std::string_view name, std::optional<float> otherwise = {});
  std::string_view text(std::string_view name, std::optional<std::string_view> otherwise = {});
  /// The position of a text among `choices`, the first of which is the default. Any other text is
  /// unsupported.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// A TensorProto.DataType. One that Ferrule lacks is unsupported.
  DType dtype(std::string_view name, std::optional<DType> otherwise = {});
  /// A missing list gives `otherwise`.
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> otherwise = {});
  std::vector<float> reals(std::string_view name);
  std::vector<std::string_view> texts(std::string_view name);
  /// A constant, from a dense or sparse tensor; null when it is missing. It may stand for strings
  /// or for a narrow type only if it `may_have_contents`.
  Term tensor(std::string_view name, bool may_have_contents = false);
  /// From a TypeProto.
  PartialInfo type(std::string_view name);
  /// An encoded GraphProto.
  std::string_view graph(std::string_view name);
  /// The names that the operator's subgraphs take from the enclosing graphs.
  std::vector<std::string_view> captured_names() const;
  /// Marks as read an attribute that has no effect on inference.
  void ignore(std::string_view name);

  /// An int64 list that older opsets give as the attribute `name` and newer ones as input `i`. Null
  /// if there is neither.
  Term list(std::string_view name, size_t i);

  /// Throws `unsupported`, naming all that was not read.
  void expect_all_read() const;

 private:
  const Attribute* find(std::string_view name, int type, bool required);

  NameScope& scope_;
  const NodeMessage& node_;
  std::vector<Term> inputs_;
  int64_t opset_;
  std::vector<bool> inputs_read_;
  std::vector<bool> attributes_read_;
};

/// How one type of operator is lowered: a row of the tables below.
struct LoweringRule {
  /// "Conv", or with a domain other than the default "com.microsoft.Gelu".
  std::string_view type;
  Terms (*lower)(Source&);
};

/// The operators, by area. onnx/operators.cc indexes these tables.
std::span<const LoweringRule> activation_operators();
std::span<const LoweringRule> arithmetic_operators();
std::span<const LoweringRule> control_operators();
std::span<const LoweringRule> feature_operators();
std::span<const LoweringRule> generating_operators();
std::span<const LoweringRule> indexing_operators();
std::span<const LoweringRule> layer_operators();
std::span<const LoweringRule> movement_operators();
std::span<const LoweringRule> packing_operators();
std::span<const LoweringRule> predictor_operators();
std::span<const LoweringRule> random_operators();
std::span<const LoweringRule> reduction_operators();
std::span<const LoweringRule> search_operators();
std::span<const LoweringRule> sequence_operators();
std::span<const LoweringRule> shape_operators();
std::span<const LoweringRule> tree_operators();

}  // namespace ferrule::onnx
