#include "backends/vulkan/steps/byte_tables.h"

#include <array>
#include <numeric>

#include "backends/vulkan/steps/shader_parameters.h"
#include "base/arithmetic.h"
#include "graph/node_operands.h"

namespace ferrule::vulkan {
namespace {

constexpr int64_t kBytes = 256;

/// The node's operands, with shapes that broadcast to every combination of input bytes.
std::vector<TensorInfo> table_operands(const Graph& graph, const Node& node) {
  std::vector<TensorInfo> infos;
  for (const TensorId id : node.inputs) infos.emplace_back(graph.info(id)).shape = {kBytes};
  infos.emplace_back(graph.info(node.outputs[0])).shape = {kBytes};
  if (node.inputs.size() == 2) {
    infos.front().shape = {kBytes, 1};
    infos.back().shape = {kBytes, kBytes};
  }
  return infos;
}

/// Empty if the reference reports an error for any input.
std::vector<std::byte> fill_table(const Op& op, const std::vector<TensorInfo>& infos) {
  std::array<uint8_t, kBytes> bytes{};
  std::iota(bytes.begin(), bytes.end(), uint8_t{0});
  std::vector<const TensorInfo*> operands;
  operands.reserve(infos.size());
  for (const TensorInfo& info : infos) operands.push_back(&info);
  const std::vector inputs(infos.size() - 1, reinterpret_cast<const std::byte*>(bytes.data()));
  std::vector<std::byte> table(infos.back().byte_size());
  std::byte* output = table.data();
  const EvalContext context{{std::span(operands).first(inputs.size()), std::span(operands).last(1)},
                            inputs,
                            {&output, 1}};
  if (!evaluate(op, context).ok()) table.clear();
  return table;
}

}  // namespace

Refusal refuse_byte_table(const Candidate& candidate) {
  if (candidate.input(0).quantization.is_per_channel() ||
      candidate.output().quantization.is_per_channel()) {
    return "it has a scale for each channel";
  }
  if (fill_table(candidate.node.op, table_operands(candidate.graph, candidate.node)).empty()) {
    return "some input values are errors, which a table cannot hold";
  }
  return std::nullopt;
}

std::string make_byte_table(StepBuilder& builder, const Node& node) {
  const Operand input = builder.input(node.inputs[0]);
  const Operand table =
      builder.table(fill_table(node.op, table_operands(builder.graph(), node)),
                    host_format(builder.info(node.outputs[0]).dtype).value_or(kWord));
  builder.dispatch({.shader = {"look_up"},
                    .operands = {builder.output(node.outputs[0]), input, table},
                    .parameters = parameter_bytes(UnaryParameters{.count = narrow(input.elements)}),
                    .groups = groups_for(divide_up(input.elements, 4))});
  return "table";
}

std::string make_pair_table(StepBuilder& builder, const Node& node) {
  const std::vector<TensorInfo> infos = table_operands(builder.graph(), node);
  std::string key = to_string(node.op);
  for (const TensorInfo& info : infos) append_key(key, info);
  const Operand result = builder.output(node.outputs[0]);
  const Operand table{.format = result.format,
                      .constant = builder.constants().get(
                          {}, std::move(key), [&] { return Packed{fill_table(node.op, infos)}; })};
  const Loops loops = broadcast_loops(builder.info(node.outputs[0]).shape,
                                      builder.info(node.inputs[0]).shape.extents(),
                                      builder.info(node.inputs[1]).shape.extents());
  builder.dispatch({{"binary", /*quantized=*/true},
                    {flag(loops.rank == 1 || builder.has_whole_quads(node.outputs[0])), kLookUp},
                    {result, builder.input(node.inputs[0]), builder.input(node.inputs[1]), table},
                    parameter_bytes(BinaryParameters{loops, no_limits()}),
                    groups_for(divide_up(loops.count, 4))});
  return "pair table";
}

}  // namespace ferrule::vulkan
