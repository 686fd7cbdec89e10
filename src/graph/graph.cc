#include "graph/graph.h"

#include "base/fail.h"

namespace ferrule {
namespace {

std::string dump_operand(const Graph& graph, TensorId id) {
  if (id == TensorId::none) return "none";
  const TensorInfo& info = graph.info(id);
  std::string text = fmt::format("{}%{} {}", graph.tensor(id).constant ? "const " : "",
                                 index_of(id), to_string(info));
  if (graph.tensor(id).is_symbolic()) text += " in the example";
  if (!info.is_quantized()) return text;
  return text + fmt::format(" (scale {:.4}, zero point {})", info.quantization.scale(),
                            info.quantization.zero_point());
}

std::string dump_operands(const Graph& graph, const std::vector<TensorId>& ids) {
  std::string text;
  for (const TensorId id : ids) text += (text.empty() ? "" : ", ") + dump_operand(graph, id);
  return text;
}

}  // namespace

Dims TensorDef::dims() const {
  if (!is_symbolic()) return info.shape;
  Dims dims;
  for (const Dim dim : symbolic_dims) dims.push_back(simplest(dim));
  return dims;
}

void TensorDef::set_dims(const Dims& dims) {
  info.shape = dims.example();
  symbolic_dims.assign(dims.begin(), dims.is_constant() ? dims.begin() : dims.end());
}

std::string describe_operator(const Graph& graph, int source_op) {
  return fmt::format("operator {} ({})", source_op,
                     graph.numbered_operators()[static_cast<size_t>(source_op)].type);
}

std::string describe_tensor(const Graph& graph, TensorId id) {
  const TensorDef& tensor = graph.tensor(id);
  return fmt::format("tensor {} ({})", tensor.source_id, quote(tensor.name));
}

std::string dump(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    text += fmt::format("{}: {} of {} -> {}\n", describe_operator(graph, node.source_op),
                        to_string(node.op), dump_operands(graph, node.inputs),
                        dump_operands(graph, node.outputs));
  }
  return text;
}

}  // namespace ferrule
