// Nodes and weights are copied as the file encodes them, so that a submodel keeps even what Ferrule
// does not read. Only the inputs and outputs are written anew.
#include "formats/onnx/export.h"

#include <algorithm>
#include <array>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "base/file.h"
#include "formats/onnx/dependencies.h"
#include "formats/onnx/external_data.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/ort_file.h"
#include "formats/protobuf.h"
#include "graph/calls.h"
#include "tensor/parse.h"

namespace ferrule::onnx {
namespace {

using protobuf::Field;
using protobuf::Fields;
using protozero::pbf_writer;

// The numbers of the fields that are written.
constexpr uint32_t kModelVersion = 1;
constexpr uint32_t kModelProducer = 2;
constexpr uint32_t kModelGraph = 7;
constexpr uint32_t kModelOpset = 8;
constexpr uint32_t kModelFunction = 25;
constexpr uint32_t kGraphNode = 1;
constexpr uint32_t kGraphName = 2;
constexpr uint32_t kGraphWeight = 5;
constexpr uint32_t kGraphInput = 11;
constexpr uint32_t kGraphOutput = 12;
constexpr uint32_t kGraphSparseWeight = 15;
constexpr uint32_t kTensorDimensions = 1;
constexpr uint32_t kTensorType = 2;
constexpr uint32_t kTensorName = 8;
constexpr uint32_t kTensorRaw = 9;
constexpr uint32_t kTensorExternal = 13;
constexpr uint32_t kTensorLocation = 14;

/// The messages through which a file reaches its tensors.
enum class Kind : uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor };

struct Nesting {
  Kind outer;
  uint32_t field;
  Kind inner;
};

constexpr std::array kNestings = {
    Nesting{Kind::model, kModelGraph, Kind::graph},
    Nesting{Kind::model, kModelFunction, Kind::function},
    Nesting{Kind::function, 7, Kind::node},
    Nesting{Kind::function, 11, Kind::attribute},
    Nesting{Kind::graph, kGraphNode, Kind::node},
    Nesting{Kind::graph, kGraphWeight, Kind::tensor},
    Nesting{Kind::graph, kGraphSparseWeight, Kind::sparse_tensor},
    Nesting{Kind::node, 5, Kind::attribute},
    Nesting{Kind::attribute, 5, Kind::tensor},
    Nesting{Kind::attribute, 6, Kind::graph},
    Nesting{Kind::attribute, 22, Kind::sparse_tensor},
    Nesting{Kind::sparse_tensor, 1, Kind::tensor},
    Nesting{Kind::sparse_tensor, 2, Kind::tensor},
};

void add_bytes(std::string& message, uint32_t number, std::string_view bytes) {
  constexpr size_t kMaxBytes = (size_t{1} << 31) - (size_t{1} << 20);
  if (message.size() + bytes.size() > kMaxBytes) {
    fail(
        ErrorCode::unsupported,
        "with its weights inside, the ONNX file would be over the format's limit of 2 GiB; compare "
        "such a model with a backend or a twin");
  }
  pbf_writer(message).add_bytes(number, bytes.data(), bytes.size());
}

/// Puts the bytes of every tensor that has them in another file into its own message.
class Inliner {
 public:
  explicit Inliner(const FileBytes& model) : files_(model.path()) {}

  /// Nothing if `message` has no tensor with external data.
  std::optional<std::string> rewrite(Kind kind, std::string_view message, size_t depth = 0) {
    if (kind == Kind::tensor) return rewrite_tensor(message);
    // A level of subgraphs is a graph, a node and an attribute.
    if (depth > 3 * (kMaxNesting + 2)) {
      fail(ErrorCode::invalid_model, "its subgraphs are nested more than {} deep", kMaxNesting);
    }
    std::optional<std::string> result;
    size_t copied = 0;
    for (const Field& field : Fields(message)) {
      const auto nesting = std::ranges::find_if(kNestings, [&](const Nesting& candidate) {
        return candidate.outer == kind && candidate.field == field.number();
      });
      if (nesting == kNestings.end()) continue;
      const std::optional<std::string> inner = rewrite(nesting->inner, field.bytes(), depth + 1);
      if (!inner) continue;
      if (!result) result.emplace();
      const auto start = static_cast<size_t>(field.encoded().data() - message.data());
      *result += message.substr(copied, start - copied);
      add_bytes(*result, field.number(), *inner);
      copied = start + field.encoded().size();
    }
    if (result) *result += message.substr(copied);
    return result;
  }

 private:
  std::optional<std::string> rewrite_tensor(std::string_view message) {
    std::map<std::string_view, std::string_view> entries;
    std::vector<int64_t> dimensions;
    std::optional<DType> dtype;
    bool is_external = false;
    for (const Field& field : Fields(message)) {
      if (field.number() == kTensorDimensions) field.append_to(dimensions);
      if (field.number() == kTensorType) dtype = element_type(field.integer());
      if (field.number() == kTensorLocation) is_external = field.integer() == 1;
      if (field.number() == kTensorExternal) {
        entries[protobuf::last_field(field.bytes(), 1)] = protobuf::last_field(field.bytes(), 2);
      }
    }
    if (!is_external) return std::nullopt;

    const std::string_view file = protobuf::as_text(files_.open(entries["location"])->bytes());
    const size_t offset = parse_number<size_t>(entries["offset"]).value_or(0);
    std::optional<size_t> length = parse_number<size_t>(entries["length"]);
    if (!length && dtype) length = TensorInfo{*dtype, Shape(dimensions)}.byte_size();
    if (offset > file.size() || length.value_or(0) > file.size() - offset) {
      fail(ErrorCode::invalid_model, "the data of {} lie past the end of {}",
           quote(protobuf::last_field(message, kTensorName)), quote(entries["location"]));
    }
    std::string result;
    for (const Field& field : Fields(message)) {
      const uint32_t number = field.number();
      if (number != kTensorExternal && number != kTensorLocation) result += field.encoded();
    }
    add_bytes(result, kTensorRaw, file.substr(offset, length.value_or(std::string_view::npos)));
    return result;
  }

  ExternalData files_;
};

int32_t type_number(DType dtype) {
  int32_t number = 1;
  while (element_type(number) != dtype) ++number;
  return number;
}

std::string encode_tensor(const std::string& name, const Tensor& value) {
  std::string message;
  for (const int64_t dimension : value.shape())
    pbf_writer(message).add_int64(kTensorDimensions, dimension);
  pbf_writer(message).add_int32(kTensorType, type_number(value.dtype()));
  add_bytes(message, kTensorName, name);
  add_bytes(message, kTensorRaw, protobuf::as_text(value.bytes()));
  return message;
}

/// A ValueInfoProto. `shape` is null where only the run can tell it.
std::string encode_port(const TensorDef& tensor, const Shape* shape) {
  const auto holding = [](uint32_t number, std::string_view inner) {
    std::string outer;
    add_bytes(outer, number, inner);
    return outer;
  };
  std::string type;
  pbf_writer(type).add_int32(1, type_number(tensor.info.dtype));
  if (shape != nullptr) {
    std::string dimensions;
    for (const int64_t dimension : *shape) {
      std::string entry;
      pbf_writer(entry).add_int64(1, dimension);
      dimensions += holding(1, entry);
    }
    type += holding(2, dimensions);
  }
  return holding(1, tensor.name) + holding(2, holding(1, type));
}

/// Adds the weights among `names` to `graph`, and removes them from `names`. Of several weights
/// with one name the last counts, as on loading.
void add_weights(const GraphMessage& original, std::set<std::string_view>& names,
                 std::string& graph) {
  std::map<std::string_view, std::pair<uint32_t, std::string_view>> weights;
  for (const std::string_view dense : original.initializers) {
    weights[protobuf::last_field(dense, kTensorName)] = {kGraphWeight, dense};
  }
  for (const std::string_view sparse : original.sparse_initializers) {
    weights[protobuf::last_field(protobuf::last_field(sparse, 1), kTensorName)] = {
        kGraphSparseWeight, sparse};
  }
  for (const auto& [name, weight] : weights) {
    if (names.erase(name) > 0) add_bytes(graph, weight.first, weight.second);
  }
}

std::string encode_graph(GraphMessage original, const Graph& shaped, const Selection& selection) {
  Dependencies dependencies;
  dependencies.sort(original.nodes);  // Operators are numbered in this order.
  std::string graph;
  std::set<std::string_view> read;
  for (const int number : selection.operators) {
    const NodeMessage& node = original.nodes.at(static_cast<size_t>(number));
    add_bytes(graph, kGraphNode, node.encoded);
    read.insert(node.inputs.begin(), node.inputs.end());
    for (const std::string_view name : dependencies.captured_by(node)) read.insert(name);
  }
  add_bytes(graph, kGraphName, "main");
  add_weights(original, read, graph);
  for (const TensorId id : selection.inputs) read.erase(shaped.tensor(id).name);
  for (const int number : selection.operators) {
    for (const std::string_view name : original.nodes[number].outputs) read.erase(name);
  }
  for (const auto& [id, value] : selection.measured_shapes) {
    read.erase(shaped.tensor(id).name);
    add_bytes(graph, kGraphWeight, encode_tensor(shaped.tensor(id).name, value));
  }
  // What remains is named only in subgraphs: a constant, or what a branch that is never taken
  // reads.
  for (const TensorDef& tensor : shaped.tensors) {
    if (tensor.source_id < 0 || read.erase(tensor.name) == 0) continue;
    add_bytes(graph, kGraphWeight,
              encode_tensor(tensor.name, tensor.constant ? *tensor.constant : Tensor(tensor.info)));
  }
  for (size_t i = 0; i < selection.inputs.size(); ++i) {
    add_bytes(graph, kGraphInput,
              encode_port(shaped.tensor(selection.inputs[i]), &selection.input_shapes[i]));
  }
  for (const TensorId id : selection.outputs) {
    const TensorDef& output = shaped.tensor(id);
    add_bytes(graph, kGraphOutput,
              encode_port(output, output.dynamic ? nullptr : &output.info.shape));
  }
  return graph;
}

std::vector<std::byte> to_bytes(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

std::vector<std::byte> export_selection(const Module& module, const Graph& shaped,
                                        const Selection& selection) {
  // Before this version of the format, every weight had to be an input too.
  int64_t version = 4;
  std::string shared;
  const std::shared_ptr<const FileBytes> file =
      is_ort_file(module.file->bytes()) ? ort_to_onnx(*module.file, /*copies_weights=*/true)
                                        : module.file;
  const std::string_view original = protobuf::as_text(file->bytes());
  for (const Field& field : Fields(original)) {
    if (field.number() == kModelVersion) version = std::max(version, field.integer());
    if (field.number() == kModelOpset || field.number() == kModelFunction) {
      shared += field.encoded();
    }
  }
  std::string model;
  pbf_writer(model).add_int64(kModelVersion, version);
  add_bytes(model, kModelProducer, "Ferrule");
  add_bytes(
      model, kModelGraph,
      encode_graph(parse_graph(protobuf::last_field(original, kModelGraph)), shaped, selection));
  model += shared;
  const std::optional<std::string> inlined = Inliner(*module.file).rewrite(Kind::model, model);
  return to_bytes(inlined ? *inlined : model);
}

std::optional<std::vector<std::byte>> inline_external_data(const Module& module) {
  if (is_ort_file(module.file->bytes())) {
    return to_bytes(protobuf::as_text(ort_to_onnx(*module.file, /*copies_weights=*/true)->bytes()));
  }
  const std::optional<std::string> inlined =
      Inliner(*module.file).rewrite(Kind::model, protobuf::as_text(module.file->bytes()));
  return inlined ? std::optional(to_bytes(*inlined)) : std::nullopt;
}

}  // namespace ferrule::onnx
