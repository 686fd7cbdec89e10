#include "formats/onnx/messages.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "formats/limits.h"
#include "formats/onnx/tensor_lists.h"
#include "formats/protobuf.h"

namespace ferrule::onnx {
namespace {

using protobuf::Field;
using protobuf::Fields;

// These lists are limited because an entry of two bytes takes far more memory once it is parsed.
constexpr size_t kMaxAttributes = 256;
constexpr size_t kMaxOpsets = 256;
constexpr size_t kMaxProperties = 100'000;

template <typename T>
void append(std::vector<T>& list, T item, size_t limit, const char* what) {
  check_count(list.size() + 1, limit, what);
  list.push_back(std::move(item));
}

std::string_view domain_of(const Field& field) {
  return field.bytes() == "ai.onnx" ? std::string_view() : field.bytes();
}

Attribute parse_attribute(std::string_view encoded) {
  Attribute attribute{.encoded = encoded};
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 1) attribute.name = field.bytes();
    if (field.number() == 21) attribute.reference = field.bytes();
    if (field.number() == 20) {
      attribute.type = static_cast<Attribute::Type>(std::clamp<int64_t>(field.integer(), 0, 255));
    }
  }
  return attribute;
}

void add_attribute(std::vector<Attribute>& list, const Field& field) {
  append(list, parse_attribute(field.bytes()), kMaxAttributes, "attributes for one operator");
}

void add_node(GraphMessage& graph, std::string_view encoded) {
  NodeMessage node{.encoded = encoded};
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 1) node.inputs.push_back(field.bytes());
    if (field.number() == 2) node.outputs.push_back(field.bytes());
    if (field.number() == 3) node.name = field.bytes();
    if (field.number() == 4) node.type = field.bytes();
    if (field.number() == 5) add_attribute(node.attributes, field);
    if (field.number() == 7) node.domain = domain_of(field);
    if (field.number() == 8) node.overload = field.bytes();
  }
  if (node.type.empty()) {
    fail(ErrorCode::invalid_model, "operator {} has no type", graph.nodes.size());
  }
  append(graph.nodes, std::move(node), kMaxOperators, "operators");
}

void add_opset(std::vector<Opset>& list, std::string_view encoded) {
  Opset opset;
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 1) opset.domain = domain_of(field);
    if (field.number() == 2) opset.version = field.integer();
  }
  if (opset.domain.empty() && opset.version > kNewestOpset) {
    fail(ErrorCode::unsupported,
         "the model uses ONNX opset {}, and Ferrule knows those up to {}; export it for an older "
         "one",
         opset.version, kNewestOpset);
  }
  // Merging models leaves a domain listed twice, and ONNX then binds operators to the highest
  // version.
  const auto known = std::ranges::find(list, opset.domain, &Opset::domain);
  if (known == list.end()) return append(list, opset, kMaxOpsets, "domains");
  known->version = std::max(known->version, opset.version);
}

std::pair<std::string_view, std::string_view> parse_property(std::string_view encoded) {
  std::pair<std::string_view, std::string_view> property;
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 1) property.first = field.bytes();
    if (field.number() == 2) property.second = field.bytes();
  }
  return property;
}

FunctionMessage parse_function(std::string_view encoded) {
  FunctionMessage function{.encoded = encoded};
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 1) function.name = field.bytes();
    if (field.number() == 4) function.inputs.push_back(field.bytes());
    if (field.number() == 5) function.outputs.push_back(field.bytes());
    if (field.number() == 7) add_node(function.body, field.bytes());
    if (field.number() == 9) add_opset(function.opsets, field.bytes());
    if (field.number() == 10) function.domain = domain_of(field);
    if (field.number() == 11) add_attribute(function.defaults, field);
    if (field.number() == 13) function.overload = field.bytes();
  }
  return function;
}

/// Nothing if the rank is above kMaxRank.
std::optional<Index> parse_dimensions(std::string_view shape) {
  Index dimensions;
  for (const Field& entry : Fields(shape)) {
    if (entry.number() != 1) continue;
    if (dimensions.rank() == kMaxRank) return std::nullopt;
    int64_t dimension = lowering::kFree;
    for (const Field& field : Fields(entry.bytes())) {
      if (field.number() == 1) dimension = std::max(field.integer(), lowering::kFree);
    }
    dimensions.push_back(dimension);
  }
  return dimensions;
}

void parse_tensor_type(std::string_view encoded, ValueInfo& value) {
  int64_t type = 0;
  std::optional<Index> dimensions;
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 1) type = field.integer();
    if (field.number() != 2) continue;
    value.shape = field.bytes();
    dimensions = parse_dimensions(value.shape);
    if (!dimensions) {
      value.unsupported_reason = fmt::format("has more than {} axes", kMaxRank);
      return;
    }
  }
  const std::optional<DType> dtype = element_type(type);
  if (dtype) value.info = lowering::PartialInfo{*dtype, dimensions};
  value.unsupported_reason = dtype ? "" : describe_missing_type(type);
}

/// The numbers of TypeProto's fields.
enum TypeField : uint8_t { kTensor = 1, kSequence = 4, kDenotation = 6, kOptional = 9 };

/// The field of a TypeProto that says what it is; 0 if there is none.
std::pair<uint32_t, std::string_view> kind_of(std::string_view type) {
  std::pair<uint32_t, std::string_view> kind;
  for (const Field& field : Fields(type)) {
    if (field.number() != kDenotation) kind = {field.number(), field.bytes()};
  }
  return kind;
}

}  // namespace

ModelMessage parse_model(std::string_view encoded) {
  ModelMessage model;
  int graphs = 0;
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 7) {
      model.graph = field.bytes();
      graphs = std::min(graphs + 1, 2);
    }
    if (field.number() == 1) model.format_version = field.integer();
    if (field.number() == 2) model.provenance.producer = field.bytes();
    if (field.number() == 4) model.provenance.domain = field.bytes();
    if (field.number() == 5) model.provenance.version = field.integer();
    if (field.number() == 6) model.provenance.description = field.bytes();
    if (field.number() == 8) add_opset(model.opsets, field.bytes());
    if (field.number() == 14) {
      append(model.metadata, parse_property(field.bytes()), kMaxProperties, "metadata entries");
    }
    if (field.number() == 25) {
      append(model.functions, parse_function(field.bytes()), kMaxGraphs, "functions");
    }
  }
  if (graphs > 1) fail(ErrorCode::invalid_model, "the model file is damaged: it has two graphs");
  if (graphs == 0 || model.opsets.empty()) {
    fail(ErrorCode::invalid_model,
         "the model file is truncated, or not an ONNX model: it has no {}",
         graphs == 0 ? "graph" : "opset");
  }
  return model;
}

GraphMessage parse_graph(std::string_view encoded) {
  GraphMessage graph;
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 1) add_node(graph, field.bytes());
    if (field.number() == 2) graph.name = field.bytes();
    if (field.number() == 5) graph.initializers.push_back(field.bytes());
    if (field.number() == 10) graph.description = field.bytes();
    if (field.number() == 11) graph.inputs.push_back(field.bytes());
    if (field.number() == 12) graph.outputs.push_back(field.bytes());
    if (field.number() == 13) graph.value_infos.push_back(field.bytes());
    if (field.number() == 15) graph.sparse_initializers.push_back(field.bytes());
  }
  return graph;
}

ValueInfo parse_type(std::string_view encoded) {
  auto kind = kind_of(encoded);
  const auto unwrap = [&kind](TypeField wrapper) {
    if (kind.first != wrapper) return false;
    kind = kind_of(protobuf::last_field(kind.second, 1));
    return true;
  };
  const bool is_optional = unwrap(kOptional);
  const bool is_sequence = unwrap(kSequence);
  ValueInfo value;
  if (kind.first != kTensor) {
    value.unsupported_reason =
        kind.first == 0 ? "has no type" : "is a map, or a list of lists, which Ferrule lacks";
    return value;
  }
  parse_tensor_type(kind.second, value);
  if (!value.info || !(is_optional || is_sequence)) return value;
  using enum ValueType::Kind;
  const int rank = value.info->dimensions.value_or(Index()).rank();
  // Files often declare scalars where they mean any shape.
  value.info = list_info(
      {.type = {is_sequence ? (is_optional ? optional_sequence : sequence) : optional_tensor,
                value.info->dtype},
       .rank = rank > 0 ? std::optional(rank) : std::nullopt});
  if (is_sequence) value.shape = {};
  return value;
}

ValueInfo parse_value_info(std::string_view encoded) {
  ValueInfo value = parse_type(protobuf::last_field(encoded, 2));
  value.name = protobuf::last_field(encoded, 1);
  return value;
}

void parse_axes(std::string_view shape, ValueType& type) {
  const std::optional<Index> dimensions = parse_dimensions(shape);
  if (!dimensions) return;
  type.dimensions = dimensions;
  type.axis_names.clear();
  for (const Field& entry : Fields(shape)) {
    if (entry.number() == 1) type.axis_names.emplace_back(protobuf::last_field(entry.bytes(), 2));
  }
}

std::string_view graph_of(const Attribute& attribute) {
  std::string_view graph;
  for (const Field& field : Fields(attribute.encoded)) {
    if (field.number() == 6) graph = field.bytes();
  }
  return graph;
}

std::optional<DType> element_type(int64_t number) noexcept {
  using enum DType;
  constexpr std::array<std::optional<DType>, 15> kTypes = {
      std::nullopt, float32, uint8,   int8,    uint16, int16,  int32,    int64,
      std::nullopt, boolean, float16, float64, uint32, uint64, complex64};
  if (number < 0 || number >= std::ssize(kTypes)) return std::nullopt;
  return kTypes[static_cast<size_t>(number)];
}

std::string describe_missing_type(int64_t number) {
  constexpr int64_t kFirstNamed = 15;
  constexpr std::array kNames = {"complex128", "bfloat16",       "float8e4m3fn", "float8e4m3fnuz",
                                 "float8e5m2", "float8e5m2fnuz", "uint4",        "int4",
                                 "float4e2m1", "float8e8m0",     "uint2",        "int2",
                                 "float6e2m3", "float6e3m2"};
  std::string name = number == kStringType ? "string" : fmt::format("number {}", number);
  if (number >= kFirstNamed && number < kFirstNamed + std::ssize(kNames)) {
    name = kNames[static_cast<size_t>(number - kFirstNamed)];
  }
  return fmt::format("has the type {}, which Ferrule lacks", name);
}

}  // namespace ferrule::onnx
