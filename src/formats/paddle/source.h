// What the files that lower Paddle's operators have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/movement.h"
#include "formats/paddle/description.h"

namespace ferrule::paddle {

using lowering::IntList;
using lowering::ListPart;
using lowering::Operand;
using lowering::Term;
using lowering::Terms;

/// The names that one setting of an operator has had, as in "StartsTensor|starts". Each may be an
/// input or an attribute, since Paddle has turned one into the other over the years. The first that
/// is there and is not empty counts.
using Names = std::string_view;

/// The file's operator that is being lowered, through which a lowering reads its inputs and
/// attributes. An input or attribute that is never read makes the operator unsupported, unless it
/// cannot change a result.
class Source {
 public:
  struct Input {
    std::string name;
    std::vector<Term> terms;
    /// For each term, the dimensions that the file declares.
    std::vector<std::optional<Index>> declared;
    bool read = false;
  };

  Source(lowering::Builder& builder, const Operator& op, std::vector<Input> inputs,
         std::span<const lowering::Output> outputs);

  lowering::Builder& builder() const noexcept { return builder_; }
  size_t output_count() const noexcept { return outputs_.size(); }
  /// The element type that the file declares for the first output.
  std::optional<DType> declared_dtype() const;

  /// The dimensions of one of the inputs: those that are certain, and for the others what the file
  /// declares, or kFree. Use them only where the rank of a result depends on a dimension.
  Index declared_dimensions(Term input) const;

  bool has(Names names) { return static_cast<bool>(find(names)); }
  /// Marks as read a setting that has no effect on inference.
  void ignore(Names names) { find(names); }

  /// Throws when the input is left out.
  Term input(Names names = "X");
  /// Null when the input is left out.
  Term optional_input(Names names);
  /// An input that is a list of tensors. Throws if it is missing or empty.
  std::vector<Term> inputs(Names names);

  // Settings that must be known when the model is loaded. A missing one is an error unless it has
  // an `otherwise`.

  int64_t integer(Names names, std::optional<int64_t> otherwise = {});
  bool flag(Names names, bool otherwise = false) { return integer(names, otherwise) != 0; }
  double real(Names names, std::optional<double> otherwise = {});
  std::vector<int64_t> integers(Names names, std::vector<int64_t> otherwise = {});
  std::vector<double> reals(Names names);
  /// A list of numbers, converted.
  Tensor values(Names names, DType dtype);
  /// Empty when it is missing.
  std::string_view text(Names names);
  /// The position of a text among `choices`, the first of which is the default. Any other text is
  /// unsupported.
  size_t choice(Names names, std::initializer_list<std::string_view> choices);
  /// `otherwise` also stands for a type that the file leaves undefined.
  DType dtype(Names names, std::optional<DType> otherwise = {});
  bool channels_last();
  /// image() gives an input as [N, C, ...]. in_own_layout() turns such a term back to the
  /// operator's `data_format`.
  Term image(Names names);
  Term in_own_layout(Term x);

  // Settings that the model may compute.

  /// A number, or a scalar of type `dtype`.
  Operand number(Names names, DType dtype, std::optional<double> otherwise = {});
  /// Integers, each in a ListPart of its own: one number, or an int64 scalar.
  IntList list(Names names);

  /// Throws `unsupported`, naming all that was not read.
  void expect_all_read() const;

 private:
  struct Found {
    const Input* input = nullptr;
    const Attribute* attribute = nullptr;
    explicit operator bool() const noexcept { return input != nullptr || attribute != nullptr; }
  };

  Found find(Names names);
  template <typename T>
  std::vector<T> numbers(Names names);

  lowering::Builder& builder_;
  const Operator& op_;
  std::vector<Input> inputs_;
  std::span<const lowering::Output> outputs_;
  std::vector<bool> attributes_read_;
};

/// A ListPart from Source::list() as a scalar.
Term as_term(lowering::Builder& builder, const ListPart& part);
/// With the first axes flattened into rows, and the others into columns.
Term as_matrix(Term x, int64_t row_axes);

/// How one type of operator is lowered: a row of the tables below.
struct LoweringRule {
  /// The operator's type names in the protobuf form and in the JSON form, separated by spaces. The
  /// two forms give different meanings to some names, such as "sum".
  std::string_view protobuf_types;
  std::string_view json_types;
  Terms (*lower)(Source&);
  /// The protobuf form's names for the operands, in the JSON form's order. An input "-" is skipped.
  /// Outputs that are "-" or not listed are not computed, and nothing may read them.
  std::string_view inputs = "X";
  std::string_view outputs = "Out";
};

/// Null for an operator that Ferrule lacks.
const LoweringRule* find_rule(Dialect dialect, std::string_view type);

/// The operators, by area.
std::span<const LoweringRule> activation_operators();
std::span<const LoweringRule> arithmetic_operators();
std::span<const LoweringRule> generating_operators();
std::span<const LoweringRule> layer_operators();
std::span<const LoweringRule> movement_operators();
std::span<const LoweringRule> reduction_operators();
std::span<const LoweringRule> resize_operators();
std::span<const LoweringRule> shape_operators();
std::span<const LoweringRule> window_operators();

/// Whether the operator only spells out a constant, in which case it becomes a weight and gets no
/// operator number.
bool is_constant(const Operator& op);
Tensor constant_value(const Operator& op, Source& source);

}  // namespace ferrule::paddle
