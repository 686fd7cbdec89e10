// A "map" is an elementwise kernel together with the constants of one node.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/aligned_buffer.h"
#include "graph/graph.h"
#include "kernels/core/isa.h"
#include "kernels/elementwise/binary.h"
#include "kernels/elementwise/unary.h"

namespace ferrule::cpu {

struct UnaryMap {
  std::string name;
  kernels::UnaryFunction function = nullptr;
  kernels::UnaryParams params;
  /// A rough cost, for deciding whether to share the work.
  double cycles_per_vector = 1;
  /// What `params` points into.
  std::shared_ptr<const AlignedBuffer> storage;

  void operator()(const std::byte* input, std::byte* output, size_t count) const noexcept {
    function(input, output, count, params);
  }
};

struct BinaryMap {
  std::string_view name;
  kernels::BinaryFunction function = nullptr;
  kernels::BinaryParams params;
  double cycles_per_vector = 1;
  std::shared_ptr<const AlignedBuffer> storage;
  /// Null, or a faster kernel that may give the same results; see estimate.h.
  kernels::BinaryFunction estimate = nullptr;

  void operator()(const kernels::BinaryArgs& args) const noexcept { function(args, params); }
};

/// The float32 kernel that has the name of an op, if there is one.
std::optional<UnaryMap> named_unary_map(kernels::Isa isa, std::string_view name);

/// For a Unary or Convert node that has a kernel; nothing for any other.
std::optional<UnaryMap> unary_map(kernels::Isa isa, const Graph& graph, const Node& node);

/// For a Binary or Compare node that has a kernel; nothing for any other.
std::optional<BinaryMap> binary_map(kernels::Isa isa, const Graph& graph, const Node& node);

}  // namespace ferrule::cpu
