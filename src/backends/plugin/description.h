#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "ferrule/backend.h"
#include "graph/graph.h"
#include "ops/core/attributes.h"

namespace ferrule::plugin {

/// Describes nodes and tensors of a graph in the structs of ferrule/backend.h, and owns those
/// structs and the constants that they point to.
class Description {
 public:
  explicit Description(const Graph& graph) : graph_(graph) {}

  const ferrule_node* node(const Node& node);
  /// An array with a description for each, and null for TensorId::none.
  const ferrule_tensor* const* tensors(std::span<const TensorId> ids);

 private:
  const ferrule_tensor* tensor(TensorId id);
  const ferrule_attribute* attribute(const Attribute& attribute);

  const Graph& graph_;
  // These containers never move their elements.
  std::map<TensorId, ferrule_tensor> tensors_;
  std::deque<std::vector<const ferrule_tensor*>> tensor_lists_;
  std::vector<std::shared_ptr<const Tensor>> constants_;
  std::deque<Attribute> values_;
  std::deque<ferrule_attribute> attributes_;
  std::deque<std::vector<const ferrule_attribute*>> attribute_lists_;
  std::deque<ferrule_node> nodes_;
};

}  // namespace ferrule::plugin
