#include "formats/tflite/export.h"

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/source.h"
#include "formats/tflite/tensors.h"
#include "ops/core/unsupported.h"

namespace ferrule::tflite {
namespace {

template <typename Table>
using Tables = std::vector<flatbuffers::Offset<Table>>;

constexpr size_t kBufferAlignment = 16;

/// Writes the submodel's file, and holds what its graphs share. It writes each buffer and operator
/// code when that is first referred to.
class FileWriter {
 public:
  FileWriter(const Module& module, size_t first_graph) : reader(module.file), graphs_{first_graph} {
    buffers_.push_back(fb::CreateBuffer(builder));  // Buffer 0 stands for none.
  }

  /// The original's numbers of the graphs to write. It grows as calls are written.
  const std::vector<size_t>& graphs() const noexcept { return graphs_; }

  void renumber_graph(int32_t& number) {
    const auto [entry, is_new] = graph_numbers_.try_emplace(number, graphs_.size());
    if (is_new) graphs_.push_back(static_cast<size_t>(number));
    number = entry->second;
  }

  uint32_t code_number(uint32_t original) {
    const auto [entry, is_new] = code_numbers_.try_emplace(original, codes_.size());
    if (is_new) {
      const fb::OperatorCode& code = *reader.model().operator_codes()->Get(original);
      const auto name = builder.CreateString(code.custom_name());
      codes_.push_back(
          fb::CreateOperatorCode(builder, code.short_code(), name, code.version(), code.code()));
    }
    return entry->second;
  }

  /// A buffer that follows the FlatBuffer in the original, as those past 2 GiB must, follows it in
  /// the submodel too.
  uint32_t buffer_number(uint32_t original) {
    const std::span<const std::byte> bytes = reader.buffer(original);
    if (bytes.empty()) return 0;
    const auto [entry, is_new] =
        buffer_numbers_.try_emplace({bytes.data(), bytes.size()}, buffers_.size());
    if (!is_new) return entry->second;
    if (size_of(reader.model().buffers()->Get(original)->data()) > 0) return add_buffer(bytes);
    appended_[entry->second] = bytes;
    // The offset is not known yet, and 0 would not be stored.
    buffers_.push_back(fb::CreateBuffer(builder, 0, /*offset=*/1, bytes.size()));
    return entry->second;
  }

  uint32_t add_buffer(std::span<const std::byte> bytes) {
    expect_room(bytes.size());
    builder.ForceVectorAlignment(bytes.size(), 1, kBufferAlignment);
    const auto data =
        builder.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    buffers_.push_back(fb::CreateBuffer(builder, data));
    return static_cast<uint32_t>(buffers_.size() - 1);
  }

  void expect_room(size_t bytes) const {
    // A FlatBuffer ends at 2 GiB, and the tables need some of that.
    constexpr size_t kMaxBytes = size_t{1920} << 20;
    if (builder.GetSize() + bytes <= kMaxBytes) return;
    fail(ErrorCode::unsupported,
         "the weights inside the FlatBuffer are over a submodel's limit of {} MiB; store them "
         "after it",
         kMaxBytes >> 20);
  }

  std::vector<std::byte> finish(const Tables<fb::Graph>& written) {
    fb::FinishModelBuffer(
        builder, fb::CreateModelDirect(builder, reader.model().version(), &codes_, &written,
                                       "Cut out by Ferrule", &buffers_));
    const auto front = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
    size_t size = front.size();
    for (const auto& [number, bytes] : appended_) size += kBufferAlignment + bytes.size();
    std::vector<std::byte> file;
    file.reserve(size);
    file.assign(front.begin(), front.end());
    for (const auto& [number, bytes] : appended_) {
      file.resize(round_up(file.size(), kBufferAlignment));
      const fb::Buffer* buffer = fb::GetModel(file.data())->buffers()->Get(number);
      auto* table = reinterpret_cast<flatbuffers::Table*>(const_cast<fb::Buffer*>(buffer));
      table->SetField<uint64_t>(fb::Buffer::VT_OFFSET, file.size(), 0);
      file.insert(file.end(), bytes.begin(), bytes.end());
    }
    return file;
  }

  Reader reader;
  flatbuffers::FlatBufferBuilder builder;

 private:
  std::vector<size_t> graphs_;
  Tables<fb::OperatorCode> codes_;
  Tables<fb::Buffer> buffers_;
  std::map<int32_t, int32_t> graph_numbers_;
  std::map<uint32_t, uint32_t> code_numbers_;
  /// Tensors that share their bytes in the original also share them in the submodel.
  std::map<std::pair<const std::byte*, size_t>, uint32_t> buffer_numbers_;
  std::map<uint32_t, std::span<const std::byte>> appended_;
};

/// Writes a selection from one graph. Weights keep their stored form: packed, sparse or in blocks.
class GraphExporter {
 public:
  /// A graph that `is_called` takes whatever shapes its caller has, and keeps the declared ones.
  GraphExporter(FileWriter& file, size_t number, const Graph& graph, const Selection& selection,
                bool is_called)
      : file_(file),
        reader_(file.reader),
        builder_(file.builder),
        stored_(*reader_.model().graphs()->Get(static_cast<uint32_t>(number))),
        graph_(graph),
        selection_(selection),
        is_called_(is_called) {
    for (size_t i = 0; i < selection.input_shapes.size(); ++i) {
      input_shapes_.emplace(selection.inputs[i], selection.input_shapes[i]);
    }
  }

  flatbuffers::Offset<fb::Graph> run() && {
    for (const Node& node : graph_.nodes) check_supported(node);
    const std::vector<int32_t> inputs = tensor_numbers(selection_.inputs);
    Tables<fb::Operator> operators;
    for (const int number : selection_.operators) operators.push_back(write_operator(number));
    const std::vector<int32_t> outputs = tensor_numbers(selection_.outputs);
    Tables<fb::Tensor> tensors;
    // Writing a tensor can add another to `used_`: the scales of its blocks.
    while (tensors.size() < used_.size()) tensors.push_back(write_tensor(used_[tensors.size()]));
    return fb::CreateGraphDirect(builder_, &tensors, &inputs, &outputs, &operators,
                                 is_called_ ? graph_.name.c_str() : "main");
  }

 private:
  /// The schema may lack the options of an unsupported operator, so they would be lost.
  void check_supported(const Node& node) const {
    if (!node.op.is<ops::Unsupported>()) return;
    if (!std::ranges::binary_search(selection_.operators, node.source_op)) return;
    fail(ErrorCode::unsupported, "{} is not supported, and cannot be extracted",
         describe_operator(graph_, node.source_op));
  }

  flatbuffers::Offset<fb::Operator> write_operator(int number) {
    const fb::Operator& stored = *stored_.operators()->Get(static_cast<uint32_t>(number));
    const SourceOperator& op = graph_.operators[static_cast<size_t>(number)];
    // The file's own lists, since they have its variable tensors too.
    const std::vector<int32_t> inputs = tensor_numbers(stored.inputs());
    const std::vector<int32_t> intermediates = tensor_numbers(stored.intermediates());
    const std::vector<int32_t> outputs = tensor_numbers(op.outputs);
    const fb::OptionsUnion options = options_of(stored, op.type);
    const auto composite = op.type == "STABLEHLO_COMPOSITE" ? write_composite(stored) : 0;
    const uint32_t code = file_.code_number(stored.code_index());
    Node unused;
    const std::span<const std::byte> custom =
        Source{reader_, stored, graph_, unused}.custom_options();
    file_.expect_room(custom.size());
    const auto* first = reinterpret_cast<const uint8_t*>(custom.data());
    const std::vector<uint8_t> custom_options(first, first + custom.size());
    return fb::CreateOperatorDirect(
        builder_, code, &inputs, &outputs, options.type, options.Pack(builder_),
        custom.empty() ? nullptr : &custom_options, stored.custom_options_format(),
        /*changed_inputs=*/nullptr, intermediates.empty() ? nullptr : &intermediates,
        /*custom_options_offset=*/0, /*custom_options_size=*/0,
        composite.IsNull() ? fb::LaterOptions::NONE : fb::LaterOptions::Composite, composite);
  }

  fb::OptionsUnion options_of(const fb::Operator& stored, const std::string& type) {
    fb::OptionsUnion options;
    if (stored.options() != nullptr) {
      options.value = fb::OptionsUnion::UnPack(stored.options(), stored.options_type(), nullptr);
    }
    if (options.value != nullptr) options.type = stored.options_type();
    // Only the graphs of an operator that really calls them have been validated.
    if (fb::IfT* choice = options.AsIf(); choice != nullptr && type == "IF") {
      file_.renumber_graph(choice->then_graph);
      file_.renumber_graph(choice->else_graph);
    } else if (fb::WhileT* loop = options.AsWhile(); loop != nullptr && type == "WHILE") {
      file_.renumber_graph(loop->condition_graph);
      file_.renumber_graph(loop->body_graph);
    } else if (fb::CallOnceT* call = options.AsCallOnce(); call != nullptr && type == "CALL_ONCE") {
      file_.renumber_graph(call->graph);
    }
    return options;
  }

  flatbuffers::Offset<void> write_composite(const fb::Operator& stored) {
    if (stored.later_options_as_Composite() == nullptr) return 0;
    fb::CompositeT options;
    stored.later_options_as_Composite()->UnPackTo(&options);
    file_.renumber_graph(options.graph);
    // LiteRT needs the name and the attributes to be there, even when they are empty.
    return fb::CreateCompositeDirect(builder_, options.name.c_str(), options.graph,
                                     &options.attributes, options.attributes_format,
                                     options.version)
        .Union();
  }

  std::vector<int32_t> tensor_numbers(const std::vector<TensorId>& ids) {
    std::vector<int32_t> numbers;
    numbers.reserve(ids.size());
    for (const TensorId id : ids) numbers.push_back(tensor_number(static_cast<int32_t>(id)));
    return numbers;
  }

  std::vector<int32_t> tensor_numbers(const flatbuffers::Vector<int32_t>* stored) {
    std::vector<int32_t> numbers = reader_.copy(stored);
    for (int32_t& number : numbers) number = tensor_number(number);
    return numbers;
  }

  int32_t tensor_number(int32_t original) {
    if (original == -1) return -1;
    if (original < 0 || std::cmp_greater_equal(original, size_of(stored_.tensors()))) {
      fail(ErrorCode::invalid_model, "an operator has tensor {}, which does not exist", original);
    }
    const auto [entry, is_new] = tensor_numbers_.try_emplace(original, used_.size());
    if (is_new) used_.push_back(TensorId{original});
    return entry->second;
  }

  std::vector<int32_t> dimensions_of(TensorId id) const {
    const Shape& shape = input_shapes_.contains(id) ? input_shapes_.at(id) : graph_.info(id).shape;
    std::vector<int32_t> dimensions;
    for (const int64_t dimension : shape) {
      if (!std::in_range<int32_t>(dimension)) {
        fail(ErrorCode::unsupported, "{} is too large for a .tflite file", to_string(shape));
      }
      dimensions.push_back(static_cast<int32_t>(dimension));
    }
    return dimensions;
  }

  flatbuffers::Offset<fb::Tensor> write_tensor(TensorId id) {
    const TensorDef& tensor = graph_.tensor(id);
    const fb::Tensor& stored = *stored_.tensors()->Get(static_cast<uint32_t>(id));
    const bool as_declared = is_called_ || (tensor.dynamic && !input_shapes_.contains(id));
    const std::vector<int32_t> dimensions =
        as_declared ? reader_.copy(stored.shape()) : dimensions_of(id);
    const std::vector<int32_t> signature = reader_.copy(stored.shape_signature());
    uint32_t buffer = tensor.constant ? file_.buffer_number(stored.buffer()) : 0;
    if (selection_.measured_shapes.contains(id)) {
      buffer = file_.add_buffer(selection_.measured_shapes.at(id).bytes());
    }
    const auto quantization = write_quantization(stored);
    const auto sparsity = tensor.constant ? write_sparsity(stored.sparsity()) : 0;
    const auto shape = builder_.CreateVector(dimensions);
    const auto free_axes = as_declared && !signature.empty() ? builder_.CreateVector(signature) : 0;
    const auto name = builder_.CreateString(tensor.name);
    file_.expect_room(0);
    return fb::CreateTensor(builder_, shape, stored.type(), buffer, name, quantization,
                            stored.is_variable(), sparsity, free_axes,
                            !as_declared || stored.has_rank());
  }

  flatbuffers::Offset<fb::Quantization> write_quantization(const fb::Tensor& tensor) {
    const fb::Quantization* stored = tensor.quantization();
    if (const fb::Blocks* blocks = blocks_of(tensor)) {
      const auto scheme = fb::CreateBlocks(builder_, tensor_number(blocks->scales()),
                                           /*zero_points=*/-1, blocks->size());
      return fb::CreateQuantization(builder_, 0, 0, 0, 0, fb::Scheme::Blocks, scheme.Union(),
                                    stored->axis());
    }
    if (stored == nullptr || size_of(stored->scales()) == 0) return 0;
    const std::vector<float> scales = reader_.copy(stored->scales());
    const std::vector<int64_t> zero_points = reader_.copy(stored->zero_points());
    return fb::CreateQuantizationDirect(builder_, nullptr, nullptr, &scales, &zero_points,
                                        fb::Scheme::NONE, 0, stored->axis());
  }

  flatbuffers::Offset<fb::Sparsity> write_sparsity(const fb::Sparsity* stored) {
    if (stored == nullptr) return 0;
    fb::SparsityT sparsity;
    stored->UnPackTo(&sparsity);
    for (const std::unique_ptr<fb::SparseAxisT>& axis : sparsity.axes) {
      for (fb::IndexListUnion* list : {&axis->segments, &axis->indices}) {
        if (list->value == nullptr) list->type = fb::IndexList::NONE;
      }
    }
    return fb::Sparsity::Pack(builder_, &sparsity);
  }

  FileWriter& file_;
  Reader& reader_;
  flatbuffers::FlatBufferBuilder& builder_;
  const fb::Graph& stored_;
  const Graph& graph_;
  const Selection& selection_;
  bool is_called_;

  std::map<TensorId, Shape> input_shapes_;
  /// The original tensors in their new order, and the new number of each original one.
  std::vector<TensorId> used_;
  std::map<int32_t, int32_t> tensor_numbers_;
};

Selection all_of(const Graph& graph) {
  Selection selection{.inputs = graph.inputs, .outputs = graph.outputs};
  selection.operators.resize(graph.operators.size());
  std::iota(selection.operators.begin(), selection.operators.end(), 0);
  return selection;
}

}  // namespace

std::vector<std::byte> export_selection(const Module& module, size_t graph, const Graph& shaped,
                                        const Selection& selection) {
  FileWriter file(module, graph);
  Tables<fb::Graph> written = {GraphExporter(file, graph, shaped, selection, false).run()};
  while (written.size() < file.graphs().size()) {
    const size_t number = file.graphs()[written.size()];
    const Graph& subgraph = module.graphs[number];
    written.push_back(GraphExporter(file, number, subgraph, all_of(subgraph), true).run());
  }
  return file.finish(written);
}

}  // namespace ferrule::tflite
