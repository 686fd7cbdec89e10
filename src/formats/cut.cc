#include "formats/cut.h"

#include <utility>

#include "base/fail.h"
#include "formats/selection.h"
#include "formats/tflite/export.h"

namespace ferrule {

Cut cut_operators(const Module& module, size_t graph, int begin, int end,
                  std::span<const TensorId> extra) {
  if (module.file == nullptr) {
    fail(ErrorCode::unsupported, "operators can be cut only out of a model that came from a file");
  }
  if (graph >= module.graphs.size()) {
    fail(ErrorCode::invalid_argument, "there is no subgraph {} among {}", graph,
         module.graphs.size());
  }
  Selection selection = select_operators(module.graphs[graph], begin, end, extra);
  return {tflite::export_selection(module, graph, selection), "tflite", std::move(selection.inputs),
          std::move(selection.outputs)};
}

}  // namespace ferrule
