#include "formats/extract.h"

#include <utility>

#include "base/fail.h"
#include "formats/built.h"
#include "formats/onnx/export.h"
#include "formats/tflite/export.h"

namespace ferrule {
namespace {

std::vector<std::byte> export_selection(const Module& module, size_t graph, const Graph& shaped,
                                        const Selection& selection) {
  if constexpr (kReadsOnnx) {
    if (module.format == "onnx") return onnx::export_selection(module, shaped, selection);
  }
  return tflite::export_selection(module, graph, shaped, selection);
}

}  // namespace

bool can_extract(const Module& module, size_t graph) noexcept {
  // The subgraphs of an ONNX model are rebuilt on loading, and no longer have the file's inputs and
  // outputs.
  return module.format == "tflite" || (module.format == "onnx" && graph == 0);
}

void expect_extractable(const Module& module) {
  if (module.file == nullptr) {
    fail(ErrorCode::unsupported,
         "operators can be extracted only from a model that came from a file, and this one was "
         "built "
         "in code");
  }
  for (const TensorDef& tensor : module.graphs.front().tensors) {
    if (!tensor.type || tensor.type->kind == ValueType::Kind::tensor) continue;
    fail(ErrorCode::unsupported,
         "a runner and a reproducer exchange only tensors of numbers, which {} is not; compare the "
         "model with a backend or a twin",
         quote(tensor.name));
  }
  if (!can_extract(module, 0)) {
    fail(ErrorCode::unsupported,
         "operators cannot be extracted from a {} model, as a runner and a reproducer need; "
         "compare it "
         "with a backend or a twin, or convert it to ONNX",
         module.format);
  }
}

Submodel extract_operators(const Module& module, size_t graph, int begin, int end,
                           std::span<const TensorId> extra) {
  if (graph >= module.graphs.size()) {
    fail(ErrorCode::invalid_argument, "there is no subgraph {} among {}", graph,
         module.graphs.size());
  }
  const Graph& own = module.graphs[graph];
  return extract_selection(module, graph, own,
                           select_operators(own, begin, end, extra, module.graphs));
}

Submodel extract_selection(const Module& module, size_t graph, const Graph& shaped,
                           Selection selection) {
  expect_extractable(module);
  if (!can_extract(module, graph)) {
    fail(ErrorCode::unsupported, "operators cannot be extracted from subgraph {}", graph);
  }
  return {export_selection(module, graph, shaped, selection), module.format,
          std::move(selection.inputs), std::move(selection.outputs)};
}

std::optional<std::vector<std::byte>> as_single_file(const Module& module) {
  if constexpr (kReadsOnnx) {
    if (module.format == "onnx") return onnx::inline_external_data(module);
  }
  return std::nullopt;
}

}  // namespace ferrule
