#include "interpreter/stored_file.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/tensors.h"
#include "graph/graph.h"

namespace ferrule::lite {
namespace {

namespace fb = tflite::fb;
using tflite::Reader;
using tflite::size_of;

template <typename T>
std::vector<int32_t> read_ints(Reader& reader, const flatbuffers::Vector<T>* stored) {
  const std::vector<T> values = reader.copy(stored);
  return {values.begin(), values.end()};
}

std::vector<int32_t> read_indices(Reader& reader, fb::IndexList type, const void* table) {
  if (table == nullptr) return {};
  switch (type) {
    case fb::IndexList::Int32List:
      return read_ints(reader, static_cast<const fb::Int32List*>(table)->values());
    case fb::IndexList::Uint16List:
      return read_ints(reader, static_cast<const fb::Uint16List*>(table)->values());
    case fb::IndexList::Uint8List:
      return read_ints(reader, static_cast<const fb::Uint8List*>(table)->values());
    default:
      return {};
  }
}

Sparsity read_sparsity(Reader& reader, const fb::Sparsity& stored) {
  Sparsity sparsity{.order = reader.copy(stored.order())};
  if (stored.blocked_axes() != nullptr) sparsity.blocked_axes = reader.copy(stored.blocked_axes());
  for (uint32_t i = 0; i < size_of(stored.axes()); ++i) {
    const fb::SparseAxis& axis = *stored.axes()->Get(i);
    sparsity.axes.push_back({axis.is_compressed() != 0, axis.dimension(),
                             read_indices(reader, axis.segments_type(), axis.segments()),
                             read_indices(reader, axis.indices_type(), axis.indices())});
  }
  return sparsity;
}

StoredTensor read_tensor(Reader& reader, const fb::Tensor& stored) {
  StoredTensor tensor{.name = reader.copy(stored.name()),
                      .type = static_cast<uint8_t>(stored.type()),
                      .shape = reader.copy(stored.shape()),
                      .shape_signature = reader.copy(stored.shape_signature()),
                      .is_variable = stored.is_variable()};
  if (const fb::Blocks* blocks = tflite::blocks_of(stored)) {
    tensor.blocks = {blocks->scales(), blocks->zero_points(), blocks->size()};
    tensor.axis = stored.quantization()->axis();
  } else if (const fb::Quantization* affine = stored.quantization();
             affine != nullptr && size_of(affine->scales()) > 0) {
    tensor.scales = reader.copy(affine->scales());
    tensor.zero_points = read_ints(reader, affine->zero_points());
    tensor.axis = affine->axis();
  }
  if (stored.sparsity() != nullptr) tensor.sparsity = read_sparsity(reader, *stored.sparsity());
  if (stored.buffer() < size_of(reader.model().buffers()))
    tensor.bytes = reader.buffer(stored.buffer());
  return tensor;
}

StoredGraph read_graph(Reader& reader, const fb::Graph& stored) {
  StoredGraph graph{.inputs = reader.copy(stored.inputs()),
                    .outputs = reader.copy(stored.outputs())};
  for (uint32_t i = 0; i < size_of(stored.tensors()); ++i) {
    graph.tensors.push_back(read_tensor(reader, *stored.tensors()->Get(i)));
  }
  for (const int32_t index : graph.inputs) {
    const fb::Tensor& input = *stored.tensors()->Get(static_cast<uint32_t>(index));
    if (const auto value = tflite::import_tensor(reader, input, index).def.constant.load()) {
      reader.count_copy(value->bytes().size());
      graph.input_values.emplace(index, Tensor::from_bytes(value->info(), value->bytes()));
    }
  }
  return graph;
}

std::vector<StoredSignature::Port> numbered(const std::vector<Signature::Port>& ports) {
  std::vector<StoredSignature::Port> result;
  result.reserve(ports.size());
  for (const auto& [name, id] : ports) result.push_back({name, static_cast<int>(id)});
  return result;
}

}  // namespace

StoredSignature StoredSignature::sorted() const {
  StoredSignature result = *this;
  std::ranges::stable_sort(result.inputs, {}, &Port::name);
  std::ranges::stable_sort(result.outputs, {}, &Port::name);
  return result;
}

std::vector<int32_t> to_dimensions(const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t each) { return each > INT32_MAX; })) {
    fail(ErrorCode::over_limit, "the shape {} has a dimension of over 31 bits", to_string(shape));
  }
  return {shape.begin(), shape.end()};
}

void expect_tflite(const Model& model) {
  if (model.module().format == "tflite") return;
  fail(ErrorCode::invalid_model,
       "the interpreter takes .tflite files; load other formats with Ferrule's own API");
}

StoredFile read_stored_file(const Model& model) {
  expect_tflite(model);
  Reader reader(model.module().file);
  const auto* graphs = reader.model().graphs();
  StoredFile file;
  for (uint32_t i = 0; i < size_of(graphs); ++i) {
    file.graphs.push_back(read_graph(reader, *graphs->Get(i)));
  }
  for (const Signature& signature : model.module().signatures) {
    file.signatures.push_back({signature.name, static_cast<int>(signature.graph),
                               numbered(signature.inputs), numbered(signature.outputs)});
  }
  return file;
}

}  // namespace ferrule::lite
