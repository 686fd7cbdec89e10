// How the backend learns of its kernels. Each source called NAME_step.cc defines
//
//   extern const StepMaker NAME_step = {...};
//
// and the build lists those names for cpu_backend.cc, so a new step needs no entry elsewhere.
#pragma once

#include <optional>
#include <string>

#include "backends/cpu/core/step_builder.h"

namespace ferrule::cpu {

/// Why a node cannot run on this backend; nothing when it can.
using Refusal = std::optional<std::string>;

struct StepMaker {
  /// Whether the node is of the kind that this maker is for. No two makers cover the same node.
  bool (*covers)(const Graph& graph, const Node& node) = nullptr;
  /// Called only for a node that this maker covers. Null if the maker refuses none.
  Refusal (*refuse)(const Graph& graph, const Node& node) = nullptr;
  /// Makes the step that starts from a node that was not refused, and fuses neighbours into it.
  Step (*make)(StepBuilder& builder, NodeId id) = nullptr;
  /// Steps for cheap nodes are made last, so that a convolution or a product has the first chance
  /// to fuse those nodes.
  bool is_made_last = false;
  /// If false, a node with an empty operand is refused before refuse() sees it.
  bool takes_empty_operands = false;
};

}  // namespace ferrule::cpu
