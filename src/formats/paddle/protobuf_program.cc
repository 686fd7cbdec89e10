// Reads the protobuf form of a Paddle program. The field numbers are those of Paddle's
// framework.proto.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "formats/paddle/description.h"
#include "formats/protobuf.h"

namespace ferrule::paddle {
namespace {

using namespace std::string_view_literals;
using protobuf::Field;
using protobuf::Fields;

std::string required(std::string_view name, std::string_view what) {
  if (name.empty()) fail(ErrorCode::invalid_model, "the model is damaged: {} has no name", what);
  return std::string(name);
}

TensorType read_variable_type(std::string_view message) {
  constexpr int64_t kDenseTensor = 7;
  int64_t kind = 0;
  TensorType type;
  for (const Field& field : Fields(message)) {
    if (field.number() == 1) kind = field.integer();
    if (field.number() != 3) continue;
    for (const Field& inner : Fields(field.bytes())) {
      if (inner.number() == 1) type = read_tensor_type(inner.bytes());
    }
  }
  return kind == kDenseTensor ? type : TensorType{};
}

Variable read_variable(std::string_view message) {
  std::string_view name;
  TensorType type;
  bool persistable = false;
  for (const Field& field : Fields(message)) {
    if (field.number() == 1) name = field.bytes();
    if (field.number() == 2) type = read_variable_type(field.bytes());
    if (field.number() == 3) persistable = field.integer() != 0;
  }
  // The lists of feeds and fetches are persistable too.
  const bool stored = persistable && type.element != nullptr;
  return {required(name, "a variable"), std::move(type), stored};
}

/// The fields of an OpDesc.Attr, of which its type selects one.
struct AttributeFields {
  std::string_view name;
  int64_t type = 0;
  Attribute::Integers integers;
  Attribute::Reals reals;
  std::string_view text;
  std::vector<std::string_view> texts;

  void add_scalar(std::string_view message) {
    for (const Field& field : Fields(message)) {
      if (field.number() == 2 || field.number() == 3) integers.push_back(field.integer());
      if (field.number() == 4) reals.push_back(field.float64());
    }
  }
};

AttributeFields read_attribute_fields(std::string_view message) {
  AttributeFields fields;
  std::vector<float> floats;
  for (const Field& field : Fields(message)) {
    // clang-format off
    switch (field.number()) {
      case 1: fields.name = field.bytes(); break;
      case 2: fields.type = field.integer(); break;
      case 3: case 6: case 10: case 11: case 13: case 15: field.append_to(fields.integers); break;
      case 4: case 7: field.append_to(floats); break;
      case 16: case 19: field.append_to(fields.reals); break;
      case 5: fields.text = field.bytes(); break;
      case 8: case 17: case 18: fields.texts.push_back(field.bytes()); break;
      case 20: case 21: fields.add_scalar(field.bytes()); break;
      default: break;
    }
    // clang-format on
  }
  fields.reals.insert(fields.reals.end(), floats.begin(), floats.end());
  return fields;
}

class ProtobufBlockReader {
 public:
  void declare_variables(std::string_view block) {
    for (const Field& field : Fields(block)) {
      if (field.number() != 3) continue;
      Variable variable = read_variable(field.bytes());
      if (ids_.try_emplace(variable.name, program_.variables.size()).second) {
        program_.add(std::move(variable));
      }
    }
  }

  Description read_operators(std::string_view block) && {
    std::vector<Port> feeds;
    std::vector<Port> fetches;
    for (const Field& field : Fields(block)) {
      if (field.number() != 4) continue;
      Operator op = read_operator(field.bytes());
      if (op.type == "feed") {
        feeds.push_back(port(op, op.outputs));
      } else if (op.type == "fetch") {
        fetches.push_back(port(op, op.inputs));
      } else {
        program_.add(std::move(op));
      }
    }
    program_.inputs = in_order(std::move(feeds));
    program_.outputs = in_order(std::move(fetches));
    return std::move(program_);
  }

 private:
  static Port port(const Operator& op, const std::vector<Slot>& slots) {
    const auto column = std::ranges::find(op.attributes, "col", &Attribute::name);
    const auto* numbers =
        column == op.attributes.end() ? nullptr : std::get_if<Attribute::Integers>(&column->value);
    if (numbers == nullptr || numbers->size() != 1 || slots.size() != 1 ||
        slots[0].variables.size() != 1) {
      fail(ErrorCode::invalid_model, "a {} operator must have one variable and its column",
           op.type);
    }
    return {numbers->front(), slots[0].variables[0]};
  }

  /// Paddle drops the declarations of some results that nothing reads.
  size_t id_of(std::string_view name) {
    const auto [entry, added] =
        ids_.try_emplace(required(name, "an operand"), program_.variables.size());
    if (added) program_.add(Variable{.name = entry->first});
    return entry->second;
  }

  Slot read_slot(std::string_view message) {
    std::string_view name;
    VariableIds variables;
    for (const Field& field : Fields(message)) {
      if (field.number() == 1) name = field.bytes();
      if (field.number() == 2 && field.bytes() != "@EMPTY@") {
        variables.push_back(id_of(field.bytes()));
      }
    }
    return {required(name, "a list of operands"), std::move(variables)};
  }

  void add_attribute(Operator& op, AttributeFields fields) {
    enum Type { kString = 2, kBlock = 8, kBlocks = 10, kVariable = 13, kVariables = 14 };
    Attribute attribute{.name = required(fields.name, "an attribute")};
    // An attribute that a variable stands in for is one more input.
    if (fields.type == kVariable || fields.type == kVariables) {
      op.inputs.push_back({.name = attribute.name});
      for (const auto name : fields.texts) op.inputs.back().variables.push_back(id_of(name));
      return;
    }
    if (fields.type == kString) {
      attribute.value = std::string(fields.text);
    } else if (!fields.reals.empty() && fields.integers.empty()) {
      attribute.value = std::move(fields.reals);
    } else if (fields.reals.empty() && fields.texts.empty() && fields.type != kBlock &&
               fields.type != kBlocks) {
      attribute.value = std::move(fields.integers);
    }
    op.attributes.push_back(std::move(attribute));
  }

  Operator read_operator(std::string_view message) {
    Operator op;
    std::string_view type;
    for (const Field& field : Fields(message)) {
      if (field.number() == 1) op.inputs.push_back(read_slot(field.bytes()));
      if (field.number() == 2) op.outputs.push_back(read_slot(field.bytes()));
      if (field.number() == 3) type = field.bytes();
      if (field.number() == 4) add_attribute(op, read_attribute_fields(field.bytes()));
    }
    op.type = required(type, "an operator");
    return op;
  }

  Description program_;
  std::unordered_map<std::string, size_t> ids_;
};

}  // namespace

bool is_protobuf_program(std::string_view bytes) noexcept {
  // The first block: its key, its length as a varint, its number 0, and the key of its parent.
  if (!bytes.starts_with('\x0A')) return false;
  size_t last = 1;
  while (last < 5 && last < bytes.size() && (bytes[last] & 0x80) != 0) ++last;
  return last < bytes.size() && bytes.substr(last + 1).starts_with("\x08\x00\x10"sv);
}

Description read_protobuf_program(std::string_view bytes) {
  // Only control flow runs the other blocks, but their parameters have a place in the same file.
  ProtobufBlockReader reader;
  for (const Field& field : Fields(bytes)) {
    if (field.number() == 1) reader.declare_variables(field.bytes());
  }
  const Fields fields(bytes);
  return std::move(reader).read_operators((*fields).bytes());
}

TensorType read_tensor_type(std::string_view message) {
  TensorType type;
  for (const Field& field : Fields(message)) {
    if (field.number() == 1) type.element = type_with_code(field.integer());
    if (field.number() == 2) field.append_to(type.dimensions);
  }
  return type;
}

}  // namespace ferrule::paddle
