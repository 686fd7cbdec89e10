#include "compiler/islands.h"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "graph/node_operands.h"
#include "graph/run_node.h"

namespace ferrule {
namespace {

/// Round figures for one modest core. They are fixed, so that a model is split the same way on
/// every machine and at every thread count, and gives the same bits.
constexpr double kHostMacsPerSecond = 4e9;
constexpr double kHostBytesPerSecond = 8e9;
/// How much slower a node is when the host backend refuses it and the reference runs it.
constexpr double kReferenceSlowdown = 20;

double bytes_of(const Graph& graph, TensorId id) {
  return id == TensorId::none ? 0 : static_cast<double>(graph.info(id).byte_size());
}

double host_seconds(const Graph& graph, const Node& node, const Backend& host) {
  double bytes = 0;
  for (const TensorId id : node.inputs) bytes += bytes_of(graph, id);
  for (const TensorId id : node.outputs) bytes += bytes_of(graph, id);
  const auto work = static_cast<double>(macs(node.op, NodeOperands(graph, node).view()));
  const double seconds = work / kHostMacsPerSecond + bytes / kHostBytesPerSecond;
  return host.refusal(graph, node) ? kReferenceSlowdown * seconds : seconds;
}

/// The bytes to transfer: the tensors that `island` reads from other nodes, and its results that
/// are read outside it.
double crossing_bytes(const Partition& whole, std::span<const NodeId> island) {
  const Graph& graph = whole.graph;
  // For a result of the island, its reads outside the island. Negative for an input of the island.
  std::unordered_map<TensorId, int32_t> other_reads;
  for (const NodeId id : island) {
    for (const TensorId input : graph.node(id).inputs) {
      if (is_computed(graph, input)) --other_reads[input];
    }
    for (const TensorId output : graph.node(id).outputs) {
      other_reads[output] = whole.uses[index_of(output)];
    }
  }
  double bytes = 0;
  for (const auto& [id, reads] : other_reads) {
    if (reads != 0) bytes += bytes_of(graph, id);
  }
  return bytes;
}

bool pays_off(const Partition& whole, std::span<const NodeId> island, TransferCost cost,
              const Backend& host) {
  // The example's sizes must not decide for other calls, so then any products are enough.
  const Graph& graph = whole.graph;
  if (std::ranges::any_of(island, [&](NodeId id) { return is_symbolic(graph, graph.node(id)); })) {
    return std::ranges::any_of(island, [&](NodeId id) {
      return macs(graph.node(id).op, NodeOperands(graph, graph.node(id)).view()) > 0;
    });
  }
  double saved = 0;
  for (const NodeId id : island) saved += host_seconds(whole.graph, whole.graph.node(id), host);
  return saved > cost.seconds_per_step + cost.seconds_per_byte * crossing_bytes(whole, island);
}

}  // namespace

std::vector<int> operators_of(const Node& node) {
  std::vector<int> operators = node.fused_ops;
  operators.push_back(node.source_op);
  return operators;
}

std::vector<bool> find_small_islands(const Partition& whole, const Backend& device,
                                     const Backend& host, bool keep_whole_graph) {
  const Graph& graph = whole.graph;
  const auto is_accepted = [&](NodeId id) {
    return !runs_on_host(graph, graph.node(id)) && !device.refusal(graph, graph.node(id));
  };
  std::vector<bool> is_small(graph.numbered_operators().size());
  std::vector<bool> stays(graph.numbered_operators().size());
  for (auto first = whole.nodes.begin(); first != whole.nodes.end();) {
    const auto last = std::find_if_not(first, whole.nodes.end(), is_accepted);
    const std::span<const NodeId> island(first, last);
    const bool is_kept = (keep_whole_graph && island.size() == whole.nodes.size()) ||
                         pays_off(whole, island, device.transfer_cost(), host);
    for (const NodeId id : island) {
      // An operator of several nodes can span two islands. It stays on the device if either does.
      for (const int number : operators_of(graph.node(id))) {
        const auto op = static_cast<size_t>(number);
        stays[op] = stays[op] || is_kept;
        is_small[op] = !stays[op];
      }
    }
    first = last == whole.nodes.end() ? last : last + 1;
  }
  return is_small;
}

}  // namespace ferrule
