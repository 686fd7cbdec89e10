// The messages of an ONNX file, with the fields that matter for inference. All text and all nested
// messages are views of the file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/lowering/term.h"

namespace ferrule::onnx {

/// The newest version of the default domain whose operators are known.
inline constexpr int64_t kNewestOpset = 29;

struct Attribute {
  enum class Type : uint8_t {
    unknown = 0,
    real = 1,
    integer = 2,
    text = 3,
    tensor = 4,
    graph = 5,
    reals = 6,
    integers = 7,
    texts = 8,
    sparse_tensor = 11,
    type_proto = 13,
  };

  std::string_view name;
  Type type = Type::unknown;
  /// In a function: the caller's attribute that it stands for.
  std::string_view reference;
  /// The whole message, from which Source reads the value.
  std::string_view encoded;
};

struct NodeMessage {
  std::string_view name;
  std::string_view type;
  /// Empty for the default domain.
  std::string_view domain;
  std::string_view overload;
  /// An empty name stands for an operand that is left out.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
  std::string_view encoded;
};

struct ValueInfo {
  std::string_view name;
  /// Nothing if it has no type, or one that Ferrule lacks.
  std::optional<lowering::PartialInfo> info;
  /// Why there is no `info`, as in "is a map, ...".
  std::string unsupported_reason;
  /// The TensorShapeProto of a tensor, or of an optional one.
  std::string_view shape;
};

/// A GraphProto. Its lists of values and of tensors are left encoded, for parse_value_info() and
/// Weights.
struct GraphMessage {
  std::string_view name;
  std::string_view description;
  std::vector<NodeMessage> nodes;
  std::vector<std::string_view> initializers;
  std::vector<std::string_view> sparse_initializers;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<std::string_view> value_infos;
};

struct Opset {
  std::string_view domain;
  int64_t version = 0;
};

struct FunctionMessage {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> defaults;
  std::vector<Opset> opsets;
  /// Only its nodes are set.
  GraphMessage body;
  std::string_view encoded;
};

struct ModelMessage {
  int64_t format_version = 0;
  /// Without what the graph says.
  Provenance provenance;
  std::vector<Opset> opsets;
  std::string_view graph;
  std::vector<FunctionMessage> functions;
  /// The keys and values of `metadata_props`.
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
};

ModelMessage parse_model(std::string_view encoded);
GraphMessage parse_graph(std::string_view encoded);
ValueInfo parse_value_info(std::string_view encoded);
/// From a TypeProto, and so without a name.
ValueInfo parse_type(std::string_view encoded);
/// Sets the dimensions and their names from a TensorShapeProto.
void parse_axes(std::string_view shape, ValueType& type);
/// The GraphProto in an attribute of type `graph`.
std::string_view graph_of(const Attribute& attribute);

inline constexpr int64_t kStringType = 8;
inline constexpr int64_t kBfloat16Type = 16;

/// The element type with this number in TensorProto.DataType, if Ferrule has it.
std::optional<DType> element_type(int64_t number) noexcept;
/// The end of an error message, such as "has the type bfloat16, which Ferrule lacks".
std::string describe_missing_type(int64_t number);

}  // namespace ferrule::onnx
