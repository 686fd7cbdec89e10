// A Paddle program in the terms that its two file forms, protobuf and JSON, share: operators that
// read and write variables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/lowering/term.h"

namespace ferrule::paddle {

/// An element type as a file names it.
struct ElementType {
  /// In VarType.Type, which the protobuf form and the parameter files use.
  int64_t code = 0;
  /// In the JSON form's attributes, and in its types.
  std::string_view name;
  std::string_view tag;
  size_t size = 0;
  /// Nothing for a type that Ferrule lacks.
  std::optional<DType> dtype;
};

/// Null for a type that is not known.
const ElementType* type_with_code(int64_t code) noexcept;
const ElementType* type_with_name(std::string_view name_or_tag) noexcept;

struct TensorType {
  /// Null for an unknown type, and for a variable that is not a dense tensor.
  const ElementType* element = nullptr;
  /// Negative where they are free.
  std::vector<int64_t> dimensions;

  /// Why Ferrule cannot hold such a tensor, as the end of a sentence; empty if it can.
  std::string problem() const;
  std::optional<lowering::PartialInfo> info() const;
};

struct Variable {
  std::string name;
  TensorType type;
  /// Whether its initial value is in the parameter files.
  bool stored = false;
};

/// Positions in Description::variables.
using VariableIds = std::vector<size_t>;

/// One input or output of an operator: a variable, a list of them, or none.
struct Slot {
  /// Empty in the JSON form, where only the position tells.
  std::string name;
  VariableIds variables;
};

struct Attribute {
  using Integers = std::vector<int64_t>;
  using Reals = std::vector<double>;

  std::string name;
  /// A number or a flag is a list of one. Kinds that no lowering reads are monostate.
  std::variant<std::monostate, Integers, Reals, std::string> value;
};

struct Operator {
  std::string type;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Attribute> attributes;
};

enum class Dialect : uint8_t { protobuf, json };

/// The main block, without its feeds and fetches. A variable may be written more than once.
struct Description {
  Dialect dialect = Dialect::protobuf;
  std::vector<Variable> variables;
  std::vector<Operator> operators;
  VariableIds inputs;
  VariableIds outputs;

  /// Both throw `over_limit` past the limits in formats/limits.h. Adding a variable returns its
  /// position.
  size_t add(Variable variable);
  void add(Operator op);
};

/// A model input (a feed) or output (a fetch). `column` is its position.
struct Port {
  int64_t column = 0;
  size_t variable = 0;
};
/// The variables of `ports`, sorted by column.
VariableIds in_order(std::vector<Port> ports);

// `.pdmodel` and `__model__`: a ProgramDesc.

bool is_protobuf_program(std::string_view bytes) noexcept;
Description read_protobuf_program(std::string_view bytes);
/// A VarType.TensorDesc.
TensorType read_tensor_type(std::string_view message);

// The `.json` of Paddle 3.

bool is_json_program(std::string_view text) noexcept;
Description read_json_program(std::string_view text);

}  // namespace ferrule::paddle
