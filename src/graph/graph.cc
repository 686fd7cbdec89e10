#include "graph/graph.h"

#include "base/fail.h"

namespace ferrule {

std::string describe_operator(const Graph& graph, int source_op) {
  return fmt::format("operator {} ({})", source_op,
                     graph.operators[static_cast<size_t>(source_op)].type);
}

std::string describe_tensor(const Graph& graph, TensorId id) {
  const TensorDef& tensor = graph.tensor(id);
  return fmt::format("tensor {} ({})", tensor.source_id, quote(tensor.name));
}

}  // namespace ferrule
