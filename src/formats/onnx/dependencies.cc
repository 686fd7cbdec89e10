#include "formats/onnx/dependencies.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <utility>

#include "base/fail.h"
#include "formats/protobuf.h"
#include "graph/calls.h"

namespace ferrule::onnx {
namespace {

std::set<std::string_view> defined_names(const GraphMessage& graph) {
  constexpr uint32_t kTensorName = 8;
  std::set<std::string_view> names = {""};
  for (const std::string_view input : graph.inputs) names.insert(parse_value_info(input).name);
  for (const std::string_view dense : graph.initializers)
    names.insert(protobuf::last_field(dense, kTensorName));
  for (const std::string_view sparse : graph.sparse_initializers) {
    names.insert(protobuf::last_field(protobuf::last_field(sparse, 1), kTensorName));
  }
  for (const NodeMessage& node : graph.nodes)
    names.insert(node.outputs.begin(), node.outputs.end());
  return names;
}

}  // namespace

const std::vector<std::string_view>& Dependencies::free_names(std::string_view graph,
                                                              size_t depth) {
  if (const auto found = free_names_.find(graph.data()); found != free_names_.end()) {
    return found->second;
  }
  if (depth > kMaxNesting) {
    fail(ErrorCode::invalid_model, "its subgraphs are nested more than {} deep", kMaxNesting);
  }
  const GraphMessage message = parse_graph(graph);
  std::set<std::string_view> seen = defined_names(message);
  std::vector<std::string_view> names;
  const auto use = [&](std::string_view name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const NodeMessage& node : message.nodes) {
    std::ranges::for_each(node.inputs, use);
    std::ranges::for_each(captured_by(node, depth), use);
  }
  for (const std::string_view output : message.outputs) use(parse_value_info(output).name);
  return free_names_[graph.data()] = std::move(names);
}

std::vector<std::string_view> Dependencies::captured_by(const NodeMessage& node, size_t depth) {
  std::set<std::string_view> names;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.type != Attribute::Type::graph) continue;
    const std::vector<std::string_view>& found = free_names(graph_of(attribute), depth + 1);
    names.insert(found.begin(), found.end());
  }
  return {names.begin(), names.end()};
}

void Dependencies::sort(std::vector<NodeMessage>& nodes) {
  std::map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) producers.emplace(name, i);
  }
  producers.erase("");
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto depend = [&](std::string_view name) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) return;
      readers[producer->second].push_back(i);
      ++waiting[i];
    };
    std::ranges::for_each(nodes[i].inputs, depend);
    std::ranges::for_each(captured_by(nodes[i]), depend);
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<NodeMessage> sorted;
  sorted.reserve(nodes.size());
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[next]));
    for (const size_t reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  const auto stuck = std::ranges::find_if(waiting, [](size_t count) { return count > 0; });
  if (stuck != waiting.end()) {
    fail(ErrorCode::invalid_model, "operator {} waits for a result that depends on itself",
         stuck - waiting.begin());
  }
  nodes = std::move(sorted);
}

}  // namespace ferrule::onnx
