#include "formats/tflite/export.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/fail.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/source.h"
#include "ops/unsupported.h"

namespace ferrule::tflite {
namespace {

template <typename Table>
using Tables = std::vector<flatbuffers::Offset<Table>>;

/// The file's number for a type. The importer widens some types, so the stored one may not be it.
int8_t type_code(DType dtype) {
  constexpr std::array<int8_t, 13> kByDType = {6, 9, 3, 7, 16, 2, 15, 4, 12, 1, 0, 10, 8};
  return kByDType[static_cast<size_t>(dtype)];
}

/// Writes each tensor, buffer and operator code when it is first referred to.
class Exporter {
 public:
  Exporter(const Module& module, size_t graph, const Selection& selection)
      : reader_(module.file),
        stored_(*reader_.model().graphs()->Get(static_cast<uint32_t>(graph))),
        graph_(module.graphs[graph]),
        selection_(selection) {
    buffers_.push_back(fb::CreateBuffer(builder_));  // Buffer 0 stands for none.
  }

  std::vector<std::byte> run() && {
    for (const Node& node : graph_.nodes) check_cuttable(node);
    const std::vector<int32_t> inputs = tensor_numbers(selection_.inputs);
    Tables<fb::Operator> operators;
    for (const int number : selection_.operators) operators.push_back(write_operator(number));
    const std::vector<int32_t> outputs = tensor_numbers(selection_.outputs);
    const Tables<fb::Graph> graphs = {
        fb::CreateGraphDirect(builder_, &tensors_, &inputs, &outputs, &operators, "main")};
    fb::FinishModelBuffer(
        builder_, fb::CreateModelDirect(builder_, reader_.model().version(), &codes_, &graphs,
                                        "Cut out by Ferrule", &buffers_));
    const auto bytes = std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
    return {bytes.begin(), bytes.end()};
  }

 private:
  /// The schema may lack the options of an unsupported operator, so they would be lost.
  void check_cuttable(const Node& node) const {
    if (!std::ranges::binary_search(selection_.operators, node.source_op)) return;
    if (!can_cut(graph_, node)) {
      fail(ErrorCode::unsupported,
           "{} has a resource, a subgraph or a dynamic shape, and cannot be cut out",
           describe_operator(graph_, node.source_op));
    }
    if (node.op.is<ops::Unsupported>()) {
      fail(ErrorCode::unsupported, "{} is not supported, and cannot be cut out",
           describe_operator(graph_, node.source_op));
    }
  }

  flatbuffers::Offset<fb::Operator> write_operator(int number) {
    const fb::Operator& stored = *stored_.operators()->Get(static_cast<uint32_t>(number));
    const SourceOperator& op = graph_.operators[static_cast<size_t>(number)];
    // The file's own lists, since they have its variable tensors too.
    const std::vector<int32_t> inputs = tensor_numbers(stored.inputs());
    const std::vector<int32_t> intermediates = tensor_numbers(stored.intermediates());
    const std::vector<int32_t> outputs = tensor_numbers(op.outputs);
    fb::OptionsUnion options;
    if (stored.options() != nullptr) {
      options.value = fb::OptionsUnion::UnPack(stored.options(), stored.options_type(), nullptr);
    }
    if (options.value != nullptr) options.type = stored.options_type();
    const uint32_t code = code_number(stored.code_index());
    Node unused;
    const std::span<const std::byte> custom =
        Source{reader_, stored, graph_, unused}.custom_options();
    const auto* first = reinterpret_cast<const uint8_t*>(custom.data());
    const std::vector<uint8_t> custom_options(first, first + custom.size());
    return fb::CreateOperatorDirect(
        builder_, code, &inputs, &outputs, options.type, options.Pack(builder_),
        custom.empty() ? nullptr : &custom_options, stored.custom_options_format(),
        /*changed_inputs=*/nullptr, intermediates.empty() ? nullptr : &intermediates);
  }

  uint32_t code_number(uint32_t original) {
    const auto [entry, is_new] = code_numbers_.try_emplace(original, codes_.size());
    if (is_new) {
      const fb::OperatorCode& code = *reader_.model().operator_codes()->Get(original);
      const auto name = builder_.CreateString(code.custom_name());
      codes_.push_back(
          fb::CreateOperatorCode(builder_, code.short_code(), name, code.version(), code.code()));
    }
    return entry->second;
  }

  std::vector<int32_t> tensor_numbers(const std::vector<TensorId>& ids) {
    std::vector<int32_t> numbers;
    numbers.reserve(ids.size());
    for (const TensorId id : ids) numbers.push_back(id == TensorId::none ? -1 : tensor_number(id));
    return numbers;
  }

  std::vector<int32_t> tensor_numbers(const flatbuffers::Vector<int32_t>* stored) {
    std::vector<TensorId> ids;
    for (const int32_t id : reader_.copy(stored)) {
      if (id < -1 || std::cmp_greater_equal(id, size_of(stored_.tensors()))) {
        fail(ErrorCode::invalid_model, "an operator has tensor {}, which does not exist", id);
      }
      ids.push_back(TensorId{id});
    }
    return tensor_numbers(ids);
  }

  int32_t tensor_number(TensorId id) {
    const auto [entry, is_new] = tensor_numbers_.try_emplace(id, tensors_.size());
    if (is_new) tensors_.push_back(write_tensor(id));
    return entry->second;
  }

  flatbuffers::Offset<fb::Tensor> write_tensor(TensorId id) {
    const TensorDef& tensor = graph_.tensor(id);
    const fb::Tensor& stored = *stored_.tensors()->Get(static_cast<uint32_t>(tensor.source_id));
    std::vector<int32_t> extents;
    for (const int64_t extent : tensor.info.shape) {
      if (!std::in_range<int32_t>(extent)) {
        fail(ErrorCode::unsupported, "{} is too large for a .tflite file", to_string(tensor.info));
      }
      extents.push_back(static_cast<int32_t>(extent));
    }
    const auto measured = selection_.measured_shapes.find(id);
    const Tensor* value =
        measured != selection_.measured_shapes.end() ? &measured->second : tensor.constant.get();
    const uint32_t buffer = value == nullptr ? 0 : buffer_number(value->bytes());
    const auto quantization = write_quantization(stored.quantization());
    const auto shape = builder_.CreateVector(extents);
    return fb::CreateTensor(builder_, shape, type_code(tensor.info.dtype), buffer,
                            builder_.CreateString(tensor.name), quantization, stored.is_variable(),
                            /*sparsity=*/0, /*shape_signature=*/0,
                            /*has_rank=*/true);
  }

  flatbuffers::Offset<fb::Quantization> write_quantization(const fb::Quantization* stored) {
    if (stored == nullptr || size_of(stored->scales()) == 0) return 0;
    const std::vector<float> scales = reader_.copy(stored->scales());
    const std::vector<int64_t> zero_points = reader_.copy(stored->zero_points());
    return fb::CreateQuantizationDirect(builder_, nullptr, nullptr, &scales, &zero_points,
                                        /*scheme=*/0, /*scheme_details=*/0, stored->axis());
  }

  /// Tensors that share their bytes in the original also do in the cut.
  uint32_t buffer_number(std::span<const std::byte> bytes) {
    const auto [entry, is_new] =
        buffer_numbers_.try_emplace({bytes.data(), bytes.size()}, buffers_.size());
    if (!is_new) return entry->second;
    // A FlatBuffer ends at 2 GiB, and the tables need some of that.
    constexpr size_t kMaxBytes = size_t{1920} << 20;
    if (builder_.GetSize() + bytes.size() > kMaxBytes) {
      fail(ErrorCode::unsupported,
           "the weights are over a cut's limit of {} MiB; cut fewer operators", kMaxBytes >> 20);
    }
    builder_.ForceVectorAlignment(bytes.size(), 1, 16);
    const auto data =
        builder_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    buffers_.push_back(fb::CreateBuffer(builder_, data));
    return entry->second;
  }

  Reader reader_;
  const fb::Graph& stored_;
  const Graph& graph_;
  const Selection& selection_;

  flatbuffers::FlatBufferBuilder builder_;
  Tables<fb::OperatorCode> codes_;
  Tables<fb::Tensor> tensors_;
  Tables<fb::Buffer> buffers_;
  std::map<uint32_t, uint32_t> code_numbers_;
  std::map<TensorId, int32_t> tensor_numbers_;
  std::map<std::pair<const std::byte*, size_t>, uint32_t> buffer_numbers_;
};

}  // namespace

std::vector<std::byte> export_selection(const Module& module, size_t graph,
                                        const Selection& selection) {
  return Exporter(module, graph, selection).run();
}

}  // namespace ferrule::tflite
