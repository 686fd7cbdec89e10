// Operators that read or write single elements by index. Negative indices count from the end.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/core/context.h"

namespace ferrule::ops {

inline constexpr const char* kBadElementIndex = "an index is outside its axis";

/// Inputs: data, and indices of the same rank. Each result is the element of the data at the
/// index's own position, except along `axis`, where the index's value gives the position.
struct GatherElements {
  int axis = 0;

  static std::string_view op_name() noexcept { return "gather_elements"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

enum class Merge : uint8_t { replace, add, mul, max, min };

/// Inputs: data, indices, updates. Gives the data with each update merged in, in order.
struct Scatter {
  /// With an axis, indices address single elements as in GatherElements. Without one, their last
  /// axis addresses slices as in GatherNd.
  std::optional<int> axis;
  Merge merge = Merge::replace;

  static std::string_view op_name() noexcept { return "scatter"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops
