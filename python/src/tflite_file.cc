// A .tflite file's tensors and signatures exactly as it stores them. The importer tidies both, and
// the Interpreter must show what LiteRT shows.
#include <nanobind/nanobind.h>

#include "base/fail.h"
#include "bindings.h"
#include "ferrule/model.h"
#include "formats/tflite/reader.h"
#include "graph/graph.h"

namespace ferrule::python {
namespace {

namespace fb = tflite::fb;
using tflite::Reader;
using tflite::size_of;

nb::list read_indices(Reader& reader, fb::IndexList type, const void* table) {
  if (table == nullptr) return {};
  switch (type) {
    case fb::IndexList::Int32List:
      return to_list(reader.copy(static_cast<const fb::Int32List*>(table)->values()));
    case fb::IndexList::Uint16List:
      return to_list(reader.copy(static_cast<const fb::Uint16List*>(table)->values()));
    case fb::IndexList::Uint8List:
      return to_list(reader.copy(static_cast<const fb::Uint8List*>(table)->values()));
    default:
      return {};
  }
}

nb::tuple read_sparsity(Reader& reader, const fb::Sparsity& sparsity) {
  nb::list axes;
  for (uint32_t i = 0; i < size_of(sparsity.axes()); ++i) {
    const fb::SparseAxis& axis = *sparsity.axes()->Get(i);
    axes.append(nb::make_tuple(axis.is_compressed() != 0, axis.dimension(),
                               read_indices(reader, axis.segments_type(), axis.segments()),
                               read_indices(reader, axis.indices_type(), axis.indices())));
  }
  const nb::object blocked_axes = sparsity.blocked_axes() == nullptr
                                      ? nb::none()
                                      : nb::object(to_list(reader.copy(sparsity.blocked_axes())));
  return nb::make_tuple(to_list(reader.copy(sparsity.order())), blocked_axes, axes);
}

nb::dict read_tensor(Reader& reader, const fb::Tensor& tensor) {
  nb::dict fields;
  fields["name"] = to_text(reader.copy(tensor.name()));
  fields["type"] = static_cast<int>(tensor.type());
  fields["shape"] = to_list(reader.copy(tensor.shape()));
  fields["shape_signature"] = to_list(reader.copy(tensor.shape_signature()));
  fields["is_variable"] = tensor.is_variable();
  if (const fb::Quantization* stored = tensor.quantization();
      stored != nullptr && size_of(stored->scales()) > 0) {
    fields["scales"] = to_list(reader.copy(stored->scales()));
    fields["zero_points"] = to_list(reader.copy(stored->zero_points()));
    fields["axis"] = stored->axis();
  }
  if (tensor.sparsity() != nullptr) fields["sparsity"] = read_sparsity(reader, *tensor.sparsity());
  return fields;
}

nb::tuple read_graph(Reader& reader, const fb::Graph& graph) {
  nb::list tensors;
  for (uint32_t i = 0; i < size_of(graph.tensors()); ++i) {
    tensors.append(read_tensor(reader, *graph.tensors()->Get(i)));
  }
  return nb::make_tuple(tensors, to_list(reader.copy(graph.inputs())),
                        to_list(reader.copy(graph.outputs())));
}

nb::dict read_ports(Reader& reader,
                    const flatbuffers::Vector<flatbuffers::Offset<fb::Port>>* ports) {
  nb::dict tensors;
  for (uint32_t i = 0; i < size_of(ports); ++i) {
    tensors[to_text(reader.copy(ports->Get(i)->name()))] = ports->Get(i)->tensor();
  }
  return tensors;
}

nb::tuple read_tflite(const Model& model) {
  if (model.module().format != "tflite") {
    fail(ErrorCode::invalid_model, "the Interpreter takes .tflite files; use ferrule.load()");
  }
  Reader reader(model.module().file);
  const fb::Model& file = reader.model();
  nb::list graphs;
  for (uint32_t i = 0; i < size_of(file.graphs()); ++i) {
    graphs.append(read_graph(reader, *file.graphs()->Get(i)));
  }
  nb::list signatures;
  for (uint32_t i = 0; i < size_of(file.signatures()); ++i) {
    const fb::Signature& signature = *file.signatures()->Get(i);
    signatures.append(nb::make_tuple(to_text(reader.copy(signature.name())), signature.graph(),
                                     read_ports(reader, signature.inputs()),
                                     read_ports(reader, signature.outputs())));
  }
  return nb::make_tuple(graphs, signatures);
}

}  // namespace

void bind_tflite_file(nb::module_& module) { module.def("read_tflite", read_tflite); }

}  // namespace ferrule::python
