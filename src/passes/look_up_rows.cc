#include "passes/look_up_rows.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "ops/elementwise/binary.h"
#include "ops/movement/gather.h"
#include "ops/quantization/bfloat16.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/explicit_scales.h"

namespace ferrule {
namespace {

/// Whether the node makes float32 of a large stored table of narrower numbers.
bool widens_table(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Convert, ops::ExpandWeights, ops::WidenBfloat16>()) return false;
  const TensorDef& table = graph.tensor(node.inputs[0]);
  return table.constant && table.info.byte_size() >= ConstantValue::kSmallestDeferred &&
         dtype_size(table.info.dtype) < sizeof(float) &&
         graph.info(node.outputs[0]).dtype == DType::float32;
}

const Quantization& quantization_of(const Graph& graph, const Node& widening) {
  const auto* expansion = widening.op.as<ops::ExpandWeights>();
  return expansion != nullptr ? expansion->quantization
                              : graph.info(widening.inputs[0]).quantization;
}

/// Writes the nodes that replace one gather along the first axis.
class RowLookup {
 public:
  RowLookup(Graph& graph, const Node& gather) : graph_(graph), gather_(gather) {}

  /// Returns false, and adds nothing, if the table's scales do not allow it.
  bool emit(const Node& widening) {
    const TensorInfo table = graph_.info(widening.inputs[0]);
    const Quantization quantization = quantization_of(graph_, widening);
    if (!quantization.is_per_channel()) {
      add_node(widening.op, {pick(widening.inputs[0])}, gather_.outputs[0]);
      return true;
    }
    // Only ExpandWeights promises the rounding of the nodes below.
    if (!widening.op.is<ops::ExpandWeights>()) return false;
    const std::vector<float> zero_points(quantization.zero_points.begin(),
                                         quantization.zero_points.end());
    const auto parameter = [&](const std::vector<float>& values) {
      Index extents = Index::filled(table.shape.rank() - quantization.axis, 1);
      extents[0] = std::ssize(values);
      const TensorId all = add_constant(Tensor::from_values<float>(Shape(extents), values));
      return quantization.axis == 0 ? pick(all) : all;
    };
    const TensorId stored = add_node(ops::Convert{}, {pick(widening.inputs[0])}, add_rows());
    const TensorId centred =
        add_node(ops::Binary{ops::BinaryKind::sub}, {stored, parameter(zero_points)}, add_rows());
    add_node(ops::Binary{ops::BinaryKind::mul}, {centred, parameter(quantization.scales)},
             gather_.outputs[0]);
    return true;
  }

 private:
  TensorId add_tensor(TensorDef tensor) {
    graph_.tensors.push_back(std::move(tensor));
    return static_cast<TensorId>(graph_.tensors.size() - 1);
  }

  TensorId add_constant(Tensor value) {
    const auto shared = std::make_shared<const Tensor>(std::move(value));
    return add_tensor({.info = shared->info(), .constant = shared});
  }

  /// A tensor like the gather's result.
  TensorId add_rows() {
    const TensorDef& result = graph_.tensor(gather_.outputs[0]);
    return add_tensor({.name = result.name, .info = result.info, .dynamic = result.dynamic});
  }

  TensorId add_node(Op op, std::vector<TensorId> inputs, TensorId output) {
    graph_.nodes.push_back({std::move(op), std::move(inputs), {output}, gather_.source_op});
    return output;
  }

  /// The rows of `table` at the gather's indices.
  TensorId pick(TensorId table) {
    const TensorId rows = add_rows();
    const TensorInfo& stored = graph_.info(table);
    Index extents = graph_.info(gather_.inputs[1]).shape.extents();
    for (int axis = 1; axis < stored.shape.rank(); ++axis) extents.push_back(stored.shape[axis]);
    graph_.tensor(rows).info = {stored.dtype, Shape(extents), stored.quantization};
    return add_node(gather_.op, {table, gather_.inputs[1]}, rows);
  }

  Graph& graph_;
  const Node& gather_;
};

}  // namespace

void look_up_rows(Graph& graph, std::span<const TensorId> variables) {
  const auto is_variable = [&](TensorId id) { return std::ranges::binary_search(variables, id); };
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  std::map<TensorId, const Node*> widenings;
  for (const Node& node : nodes) {
    if (widens_table(graph, node) && !is_variable(node.inputs[0]) && !is_variable(node.outputs[0]))
      widenings[node.outputs[0]] = &node;
    const auto* gather = node.op.as<ops::Gather>();
    const bool reads_table = gather != nullptr && gather->axis == 0 && gather->batch_dims == 0 &&
                             widenings.contains(node.inputs[0]);
    if (!reads_table || !RowLookup(graph, node).emit(*widenings.at(node.inputs[0])))
      graph.nodes.push_back(node);
  }
}

}  // namespace ferrule
