#include "backends/cpu/elementwise/wide_table.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <numeric>
#include <vector>

#include "backends/cpu/core/scaling.h"
#include "kernels/core/dispatch.h"
#include "kernels/elementwise/exact.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kTableSide = 256;

/// A tensor like `id` that counts through all its bit patterns.
template <typename Bits>
Tensor every_value(const Graph& graph, TensorId id, const Shape& shape) {
  Tensor values(graph.info(id).dtype, shape, graph.info(id).quantization);
  auto* bits = reinterpret_cast<Bits*>(values.mutable_bytes().data());
  std::iota(bits, bits + values.element_count(), Bits{0});
  return values;
}

std::shared_ptr<AlignedBuffer> fill_table(const Graph& graph, const Node& node,
                                          std::span<const Tensor> inputs) {
  TensorInfo result = graph.info(node.outputs[0]);
  result.shape = {kTableSide, kTableSide};
  auto table = std::make_shared<AlignedBuffer>(kTableSide * kTableSide * dtype_size(result.dtype));
  std::vector<const TensorInfo*> infos;
  std::vector<const std::byte*> data;
  for (const Tensor& input : inputs) {
    infos.push_back(&input.info());
    data.push_back(input.bytes().data());
  }
  const std::array<const TensorInfo*, 1> results = {&result};
  const std::array outputs = {table->data()};
  [[maybe_unused]] const Status status = evaluate(node.op, {{infos, results}, data, outputs});
  assert(status.ok());
  return table;
}

}  // namespace

bool has_wide_table(const Graph& graph, const Node& node) {
  const auto has_one_scale = [&](TensorId id) {
    return graph.info(id).quantization.scales.size() == 1;
  };
  if (!std::ranges::all_of(node.inputs, has_one_scale)) return false;
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (const auto* unary = node.op.as<ops::Unary>()) {
    return input.dtype == DType::int16 && unary->kind != ops::UnaryKind::sqrt &&
           unary->kind != ops::UnaryKind::rsqrt;
  }
  const auto* binary = node.op.as<ops::Binary>();
  return is_bytes(input) &&
         (binary != nullptr ? binary->kind != ops::BinaryKind::div : node.op.is<ops::Compare>());
}

UnaryMap int16_table(kernels::Isa isa, const Graph& graph, const Node& node) {
  const std::array inputs = {
      every_value<uint16_t>(graph, node.inputs[0], {kTableSide, kTableSide})};
  const auto table = fill_table(graph, node, inputs);
  return {"table",
          kernels::get<kernels::ExactKernels>(isa).look_up_int16,
          {.table = table->as<uint8_t>()},
          16,
          table};
}

BinaryMap byte_pair_table(kernels::Isa isa, const Graph& graph, const Node& node) {
  const std::array inputs = {every_value<uint8_t>(graph, node.inputs[0], {kTableSide, 1}),
                             every_value<uint8_t>(graph, node.inputs[1], {kTableSide})};
  const auto table = fill_table(graph, node, inputs);
  return {"table",
          kernels::get<kernels::ExactKernels>(isa).look_up_pairs,
          {.table = table->as<uint8_t>()},
          16,
          table};
}

}  // namespace ferrule::cpu
