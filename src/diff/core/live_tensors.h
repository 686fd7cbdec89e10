#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "ops/core/host.h"

namespace ferrule::verify {

/// The values of a graph's tensors during a walk over its nodes. They are reference-counted with
/// hold() and release(), so that only live tensors take memory.
class LiveTensors {
 public:
  /// Nothing is held yet, and the graph must outlive this. `host` is needed to evaluate a node for
  /// which runs_on_host() is true.
  explicit LiveTensors(const Graph& graph, Host* host = nullptr)
      : graph_(graph), host_(host), holds_(graph.tensors.size()) {}
  /// Starts a walk over every node: holds the outputs, and each tensor once per node that reads it.
  LiveTensors(const Graph& graph, std::span<const Tensor> inputs, Host* host = nullptr);

  const Graph& graph() const noexcept { return graph_; }
  /// All but the constants.
  std::map<TensorId, Tensor>& values() noexcept { return values_; }

  void hold(std::span<const TensorId> ids);
  void release(std::span<const TensorId> ids);

  void put(TensorId id, Tensor value) { values_.insert_or_assign(id, std::move(value)); }
  void put(std::span<const TensorId> ids, std::vector<Tensor> values);
  const Tensor& operator[](TensorId id) const;
  /// Null for TensorId::none.
  std::vector<const Tensor*> gather(std::span<const TensorId> ids) const;
  std::vector<Tensor> copy(std::span<const TensorId> ids) const;

  /// Stores the reference's results of `node`.
  void evaluate(const Node& node);
  /// Releases the inputs of `node`, and drops those of its results that nothing holds.
  void retire(const Node& node);

 private:
  const Graph& graph_;
  Host* host_;
  std::vector<int32_t> holds_;
  std::map<TensorId, Tensor> values_;
};

/// The reference's values of the tensors `wanted`.
std::vector<Tensor> reference_values(const Graph& graph, std::span<const Tensor> inputs,
                                     std::span<const TensorId> wanted, Host* host = nullptr);

std::vector<Shape> shapes_of(std::span<const Tensor> tensors);

}  // namespace ferrule::verify
