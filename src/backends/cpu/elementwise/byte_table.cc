#include "backends/cpu/elementwise/byte_table.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "backends/cpu/core/scaling.h"
#include "kernels/elementwise/convert.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/quantization/convert.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kEntries = 256;
constexpr size_t kMostNodes = 12;

bool is_uniform(const Tensor& constant) {
  const std::span<const std::byte> bytes = constant.bytes();
  const size_t element = dtype_size(constant.dtype());
  return !bytes.empty() && !constant.quantization().is_per_channel() &&
         std::memcmp(bytes.data(), bytes.data() + element, bytes.size() - element) == 0;
}

/// A growing group of nodes, with the value of each of its tensors for every input byte.
class Group {
 public:
  Group(const StepBuilder& builder, TensorId input) : builder_(builder) {
    auto* bytes = reinterpret_cast<uint8_t*>(add_column(input).mutable_bytes().data());
    std::iota(bytes, bytes + kEntries, uint8_t{0});
  }

  /// Adds `id` if it is elementwise, reads only what the group has, and accepts all 256 input
  /// values.
  bool try_add(NodeId id) {
    const Node& node = builder_.node(id);
    const bool elementwise = builder_.as<ops::Unary>(id) != nullptr ||
                             builder_.as<ops::Binary>(id) != nullptr ||
                             builder_.as<ops::Convert>(id) != nullptr;
    if (!elementwise || builder_.is_claimed(id) || std::ranges::count(nodes_, id) > 0) return false;
    const TensorInfo& output = builder_.info(node.outputs[0]);
    if (output.shape != builder_.info(columns_[0].tensor).shape ||
        output.quantization.is_per_channel() || !evaluate_entries(node)) {
      return false;
    }
    for (const TensorId input : node.inputs) {
      if (Column* column = find(input)) --column->outside_uses;
    }
    nodes_.push_back(id);
    return true;
  }

  /// Adds one more reader of the group's results.
  bool grow() {
    for (size_t i = 1; i < columns_.size() && nodes_.size() < kMostNodes; ++i) {
      for (const NodeId reader : builder_.readers(columns_[i].tensor)) {
        if (try_add(reader)) return true;
      }
    }
    return false;
  }

  /// Whether the last result is bytes, and is the only result that is used outside the group.
  bool is_closed(bool exclusive) const {
    return is_bytes(columns_.back().values.info()) &&
           std::all_of(columns_.begin() + (exclusive ? 0 : 1), columns_.end() - 1,
                       [](const Column& column) { return column.outside_uses == 0; });
  }

  const std::vector<NodeId>& nodes() const { return nodes_; }
  /// The result of node number `i` of the group.
  const Tensor& result(size_t i) const { return columns_[i + 1].values; }

 private:
  struct Column {
    TensorId tensor;
    Tensor values;
    int outside_uses;
  };

  Tensor make_values(TensorId tensor) const {
    const TensorInfo& info = builder_.info(tensor);
    return {info.dtype, Shape{kEntries}, info.quantization};
  }

  Tensor& add_column(TensorId tensor) {
    columns_.push_back({tensor, make_values(tensor), builder_.uses(tensor)});
    return columns_.back().values;
  }

  Column* find(TensorId tensor) {
    const auto found = std::ranges::find(columns_, tensor, &Column::tensor);
    return found == columns_.end() ? nullptr : &*found;
  }

  bool evaluate_entries(const Node& node) {
    std::array<TensorInfo, 2> infos;
    std::array<const std::byte*, 2> data{};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Column* column = find(node.inputs[i]);
      const Tensor* source =
          column != nullptr ? &column->values : builder_.constant(node.inputs[i]);
      if (source == nullptr || (column == nullptr && !is_uniform(*source))) return false;
      infos[i] = source->info();
      if (column == nullptr) infos[i].shape = Shape{};
      data[i] = source->bytes().data();
    }
    Tensor result = make_values(node.outputs[0]);
    const std::array<const TensorInfo*, 3> operands = {&result.info(), infos.data(), &infos[1]};
    std::byte* const output = result.mutable_bytes().data();
    const size_t count = node.inputs.size();
    const EvalContext context{
        {{&operands[1], count}, {operands.data(), 1}}, {data.data(), count}, {&output, 1}};
    if (!evaluate(node.op, context).ok()) return false;
    add_column(node.outputs[0]) = std::move(result);
    return true;
  }

  const StepBuilder& builder_;
  std::vector<NodeId> nodes_;
  /// The group's input, then the result of each node.
  std::vector<Column> columns_;
};

bool is_plain_bytes(const TensorInfo& info) {
  return is_bytes(info) && !info.quantization.is_per_channel();
}

}  // namespace

bool is_byte_function(const Graph& graph, const Node& node) {
  const auto* unary = node.op.as<ops::Unary>();
  // A square root fails on negative values, so it has no complete table.
  const bool total =
      unary != nullptr ? unary->kind != ops::UnaryKind::sqrt && unary->kind != ops::UnaryKind::rsqrt
                       : node.op.is<ops::Convert>();
  return total && is_plain_bytes(graph.info(node.inputs[0])) &&
         is_plain_bytes(graph.info(node.outputs[0]));
}

std::optional<UnaryMap> claim_byte_table(StepBuilder& builder, Step& step, NodeId first,
                                         TensorId& tensor, bool exclusive) {
  if (!is_plain_bytes(builder.info(tensor))) return {};
  Group group(builder, tensor);
  size_t length = 0;
  for (bool added = group.try_add(first); added; added = group.grow()) {
    if (group.is_closed(exclusive)) length = group.nodes().size();
  }
  if (length == 0) return {};
  for (size_t i = 0; i < length; ++i) tensor = builder.claim(step, group.nodes()[i]);
  auto table = std::make_shared<AlignedBuffer>(kEntries);
  std::ranges::copy(group.result(length - 1).bytes(), table->data());
  return UnaryMap{"table",
                  builder.kernels<kernels::ConvertKernels>().look_up,
                  {.table = table->as<uint8_t>()},
                  3,
                  table};
}

}  // namespace ferrule::cpu
