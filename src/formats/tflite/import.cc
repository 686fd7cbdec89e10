#include "formats/tflite/import.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "base/fail.h"
#include "formats/limits.h"
#include "formats/tflite/blockwise.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/source.h"
#include "formats/tflite/tensors.h"
#include "formats/tflite/variables.h"
#include "ops/control/custom.h"
#include "ops/core/numeric_types.h"
#include "ops/core/unsupported.h"
#include "ops/linear/matmul.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::tflite {
namespace {

using CustomOperators = std::map<std::string, std::shared_ptr<const CustomOperator>>;

class GraphImporter {
 public:
  GraphImporter(Reader& reader, const fb::Graph& stored, const CustomOperators& custom,
                Module& module, size_t& state_bytes)
      : reader_(reader),
        stored_(stored),
        custom_(custom),
        variables_(graph_, module, state_bytes) {}

  Graph run() && {
    graph_.name = reader_.copy(stored_.name());
    graph_.tensors.reserve(size_of(stored_.tensors()));
    for (uint32_t i = 0; i < size_of(stored_.tensors()); ++i) {
      auto [def, unsupported_reason] =
          import_tensor(reader_, *stored_.tensors()->Get(i), static_cast<int>(i));
      graph_.tensors.push_back(std::move(def));
      unsupported_reasons_.push_back(std::move(unsupported_reason));
      if (stored_.tensors()->Get(i)->is_variable()) variables_.declare(static_cast<TensorId>(i));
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
      if (id < (optional ? -1 : 0) || id >= std::ssize(unsupported_reasons_)) {
        fail(ErrorCode::invalid_model, "{} is tensor {}, and there are {} tensors", role, id,
             unsupported_reasons_.size());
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
    Node node{.source_op = index};
    std::vector<Node> assignments;
    try {
      node.inputs = source.inputs = read_ids(op.inputs(), "an input", /*optional=*/true);
      node.outputs = source.outputs = read_ids(op.outputs(), "an output");
      const auto is_variable = [this](TensorId id) { return variables_.contains(id); };
      if (std::ranges::any_of(source.outputs, is_variable)) {
        fail(ErrorCode::unsupported, "it writes its result to a variable tensor");
      }
      restore_result_type(source);
      assignments = variables_.unwrap(node, changes_variables(code));
      translate(code, op, node);
      apply_block_scales(stored_, graph_, node);
      restore_weight_scale(node);
      refuse_unsupported_tensors(source.inputs, "input");
      refuse_unsupported_tensors(source.outputs, "output");
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) {
        throw Error(ErrorCode::invalid_model,
                    fmt::format("{}: {}", describe_operator(graph_, index), error.what()), index);
      }
      node.op = ops::Unsupported{error.what()};
      has_unsupported_ = true;
    }
    // Between operators a variable's value is held by the execution, not by a tensor.
    std::ranges::replace_if(
        source.inputs, [this](TensorId id) { return variables_.contains(id); }, TensorId::none);
    graph_.nodes.push_back(std::move(node));
    std::ranges::move(assignments, std::back_inserter(graph_.nodes));
  }

  void translate(const fb::OperatorCode& code, const fb::Operator& op, Node& node) {
    const auto custom =
        is_custom(code) ? custom_.find(reader_.copy(code.custom_name())) : custom_.end();
    if (custom == custom_.end()) return translate_operator(reader_, code, op, graph_, node);
    node.op = ops::Custom{custom->second, Source{reader_, op, graph_, node}.custom_options()};
  }

  /// LiteRT's arithmetic gives its result the type of its inputs. So a file that was written by
  /// hand can leave the type of a quantized intermediate tensor at the default, float32.
  void restore_result_type(const SourceOperator& op) {
    const bool is_arithmetic = op.type == "ADD" || op.type == "SUB" || op.type == "MUL";
    if (!is_arithmetic || op.inputs.empty() || op.inputs[0] == TensorId::none ||
        op.outputs.size() != 1) {
      return;
    }
    const TensorInfo& input = graph_.info(op.inputs[0]);
    TensorDef& result = graph_.tensor(op.outputs[0]);
    if (!input.is_quantized() || result.info.dtype != DType::float32 || result.constant ||
        std::ranges::count(graph_.outputs, op.outputs[0]) > 0) {
      return;
    }
    TensorInfo retyped{input.dtype, result.info.shape};
    retyped.quantization = read_quantization(
        reader_, stored_.tensors()->Get(static_cast<uint32_t>(result.source_id))->quantization(),
        retyped);
    if (retyped.is_quantized()) result.info = std::move(retyped);
  }

  /// A lone scale of 0 usually marks plain integers, and import_tensor() drops it. On the weights
  /// of a layer it is a real scale.
  void restore_weight_scale(const Node& node) {
    if (!node.op.is<ops::Conv, ops::DepthwiseConv, ops::FullyConnected, ops::TransposeConv>() ||
        node.inputs.size() < 2 || node.inputs[1] == TensorId::none) {
      return;
    }
    TensorDef& weights = graph_.tensor(node.inputs[1]);
    if (!weights.constant || !ops::is_8_bit(weights.info.dtype) || weights.info.is_quantized())
      return;
    const fb::Quantization* stored =
        stored_.tensors()->Get(static_cast<uint32_t>(weights.source_id))->quantization();
    if (stored == nullptr || size_of(stored->scales()) != 1) return;
    weights.info.quantization = {{kScaleForZero}, {0}};
    weights.constant = std::make_shared<Tensor>(
        Tensor::borrow(weights.info, weights.constant->bytes(), weights.constant.load()));
  }

  void refuse_unsupported_tensors(const std::vector<TensorId>& ids, const char* role) const {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] == TensorId::none || unsupported_reasons_[index_of(ids[i])].empty()) continue;
      fail(ErrorCode::unsupported, "{} {} {}", role, i, unsupported_reasons_[index_of(ids[i])]);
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
      if (given[i] || variables_.contains(static_cast<TensorId>(i))) continue;
      if (tensor.info.shape.element_count() != 0) continue;
      tensor.info.quantization = {};
      tensor.constant = std::make_shared<Tensor>(tensor.info);
    }
  }

  /// An unsupported tensor is normally reported with the operators that use it, but there may be
  /// none.
  void check_ports() const {
    if (has_unsupported_) return;
    refuse_unsupported_tensors(graph_.inputs, "the graph's input");
    refuse_unsupported_tensors(graph_.outputs, "the graph's output");
  }

  Reader& reader_;
  const fb::Graph& stored_;
  const CustomOperators& custom_;
  Graph graph_;
  VariableTensors variables_;
  /// By TensorId.
  std::vector<std::string> unsupported_reasons_;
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

void check_counts(const fb::Model& model) {
  size_t operators = 0;
  size_t tensors = 0;
  for (uint32_t i = 0; i < size_of(model.graphs()); ++i) {
    operators += size_of(model.graphs()->Get(i)->operators());
    tensors += size_of(model.graphs()->Get(i)->tensors());
  }
  check_count(size_of(model.graphs()), kMaxGraphs, "subgraphs");
  check_count(operators, kMaxOperators, "operators");
  check_count(tensors, kMaxTensors, "tensors");
}

}  // namespace

bool has_identifier(std::span<const std::byte> bytes) noexcept {
  return bytes.size() >= kHeaderSize && fb::ModelBufferHasIdentifier(bytes.data());
}

Module import_module(std::shared_ptr<const FileBytes> file, const LoadOptions& options) {
  CustomOperators custom;
  for (const auto& [name, code] : options.custom_operators) {
    if (!code.compute)
      fail(ErrorCode::invalid_argument, "the operator {} has no code", quote(name));
    custom[name] = std::make_shared<const CustomOperator>(code);
  }
  Reader reader(std::move(file));
  const fb::Model& model = reader.model();
  check_counts(model);
  size_t state_bytes = 0;
  Module module{.format = "tflite", .file = reader.file()};
  for (uint32_t i = 0; i < size_of(model.graphs()); ++i) {
    try {
      module.graphs.push_back(
          GraphImporter(reader, *model.graphs()->Get(i), custom, module, state_bytes).run());
    } catch (const Error& error) {
      if (i == 0) throw;
      throw Error(error.code(), fmt::format("subgraph {}: {}", i, error.what()), error.op(),
                  error.tensor());
    }
  }
  number_resources(module);
  for (uint32_t i = 0; i < size_of(model.signatures()); ++i) {
    const fb::Signature& stored = *model.signatures()->Get(i);
    module.signatures.push_back({reader.copy(stored.name()), stored.graph(),
                                 read_ports(reader, stored.inputs()),
                                 read_ports(reader, stored.outputs())});
  }
  return module;
}

}  // namespace ferrule::tflite
