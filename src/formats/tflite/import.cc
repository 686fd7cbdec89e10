#include "formats/tflite/import.h"

#include <utility>

#include "base/fail.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/tensors.h"
#include "ops/unsupported.h"

namespace ferrule::tflite {
namespace {

class GraphImporter {
 public:
  GraphImporter(Reader& reader, const fb::Graph& stored) : reader_(reader), stored_(stored) {}

  Graph run() && {
    graph_.name = reader_.copy(stored_.name());
    graph_.tensors.reserve(size_of(stored_.tensors()));
    for (uint32_t i = 0; i < size_of(stored_.tensors()); ++i) {
      auto [def, obstacle] =
          import_tensor(reader_, *stored_.tensors()->Get(i), static_cast<int>(i));
      graph_.tensors.push_back(std::move(def));
      obstacles_.push_back(std::move(obstacle));
    }
    graph_.inputs = read_ids(stored_.inputs(), "an input of the graph");
    graph_.outputs = read_ids(stored_.outputs(), "an output of the graph");
    for (uint32_t i = 0; i < size_of(stored_.operators()); ++i) {
      add_operator(*stored_.operators()->Get(i), static_cast<int>(i));
    }
    settle_constants();
    check_ports();
    return std::move(graph_);
  }

 private:
  std::vector<TensorId> read_ids(const flatbuffers::Vector<int32_t>* stored, const char* role,
                                 bool optional = false) {
    std::vector<TensorId> ids;
    for (const int32_t id : reader_.copy(stored)) {
      if (id < (optional ? -1 : 0) || id >= std::ssize(graph_.tensors)) {
        fail(ErrorCode::invalid_model, "{} is tensor {}, and there are {} tensors", role, id,
             graph_.tensors.size());
      }
      ids.push_back(static_cast<TensorId>(id));
    }
    return ids;
  }

  void add_operator(const fb::Operator& op, int index) {
    const auto* codes = reader_.model().operator_codes();
    if (op.code_index() >= size_of(codes)) {
      throw Error(ErrorCode::invalid_model,
                  fmt::format("operator {} has type number {}, and the file lists {} types", index,
                              op.code_index(), size_of(codes)),
                  index);
    }
    const fb::OperatorCode& code = *codes->Get(op.code_index());
    SourceOperator& source = graph_.operators.emplace_back(SourceOperator{operator_type(code)});
    Node& node = graph_.nodes.emplace_back(Node{.source_op = index});
    try {
      node.inputs = source.inputs = read_ids(op.inputs(), "an input", /*optional=*/true);
      node.outputs = source.outputs = read_ids(op.outputs(), "an output");
      translate_operator(reader_, code, op, graph_, node);
      refuse_obstacles(source.inputs, "input");
      refuse_obstacles(source.outputs, "output");
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) {
        throw Error(ErrorCode::invalid_model,
                    fmt::format("{}: {}", describe_operator(graph_, index), error.what()), index);
      }
      node.op = ops::Unsupported{error.what()};
      has_unsupported_ = true;
    }
  }

  void refuse_obstacles(const std::vector<TensorId>& ids, const char* role) const {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] == TensorId::none || obstacles_[index_of(ids[i])].empty()) continue;
      fail(ErrorCode::unsupported, "{} {} {}", role, i, obstacles_[index_of(ids[i])]);
    }
  }

  /// A buffer alone does not tell what is a constant: an input may come with values, which the
  /// caller's replace, and a constant without elements has no bytes.
  void settle_constants() {
    std::vector<bool> given(graph_.tensors.size());
    for (const TensorId id : graph_.inputs) {
      graph_.tensor(id).constant = nullptr;
      given[index_of(id)] = true;
    }
    for (const Node& node : graph_.nodes) {
      for (const TensorId id : node.outputs) given[index_of(id)] = true;
    }
    for (size_t i = 0; i < given.size(); ++i) {
      TensorDef& tensor = graph_.tensors[i];
      if (given[i] || tensor.info.shape.element_count() != 0) continue;
      tensor.info.quantization = {};
      tensor.constant = std::make_shared<Tensor>(tensor.info);
    }
  }

  /// An obstacle is normally reported with the operators that meet it, but there may be none.
  void check_ports() const {
    if (has_unsupported_) return;
    refuse_obstacles(graph_.inputs, "the graph's input");
    refuse_obstacles(graph_.outputs, "the graph's output");
  }

  Reader& reader_;
  const fb::Graph& stored_;
  Graph graph_;
  /// By TensorId.
  std::vector<std::string> obstacles_;
  bool has_unsupported_ = false;
};

std::vector<Signature::Port> read_ports(
    Reader& reader, const flatbuffers::Vector<flatbuffers::Offset<fb::Port>>* stored) {
  std::vector<Signature::Port> ports;
  for (uint32_t i = 0; i < size_of(stored); ++i) {
    const fb::Port& port = *stored->Get(i);
    ports.push_back({reader.copy(port.name()), static_cast<TensorId>(port.tensor())});
  }
  return ports;
}

}  // namespace

bool has_identifier(std::span<const std::byte> bytes) noexcept {
  return bytes.size() >= kHeaderSize && fb::ModelBufferHasIdentifier(bytes.data());
}

Module import_module(std::shared_ptr<const FileBytes> file) {
  Reader reader(std::move(file));
  const fb::Model& model = reader.model();
  Module module{.format = "tflite", .file = reader.file()};
  for (uint32_t i = 0; i < size_of(model.graphs()); ++i) {
    try {
      module.graphs.push_back(GraphImporter(reader, *model.graphs()->Get(i)).run());
    } catch (const Error& error) {
      if (i == 0) throw;
      throw Error(error.code(), fmt::format("subgraph {}: {}", i, error.what()), error.op(),
                  error.tensor());
    }
  }
  for (uint32_t i = 0; i < size_of(model.signatures()); ++i) {
    const fb::Signature& stored = *model.signatures()->Get(i);
    module.signatures.push_back({reader.copy(stored.name()), stored.graph(),
                                 read_ports(reader, stored.inputs()),
                                 read_ports(reader, stored.outputs())});
  }
  return module;
}

}  // namespace ferrule::tflite
