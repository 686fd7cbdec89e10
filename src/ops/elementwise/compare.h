#pragma once

#include <cstdint>
#include <vector>

#include "ops/core/context.h"

namespace ferrule::ops {

enum class Relation : uint8_t { equal, greater, greater_equal, less, less_equal, not_equal };

/// Whether a relation holds for each pair of elements of two inputs that broadcast as in NumPy.
struct Compare {
  Relation relation = Relation::equal;

  std::string_view op_name() const noexcept;
  /// `relation` is given by the name.
  static void list_attributes(Attributes& /*list*/) {}
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: a condition, the values where it holds, and those where it does not. All broadcast.
struct Select {
  /// Nothing broadcasts, but a condition may be a scalar, or a vector that picks whole rows.
  bool by_rows = false;

  static std::string_view op_name() noexcept { return "select"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// For each element, the int32 number of boundaries that are not above it.
struct Bucketize {
  /// Ascending.
  std::vector<float> boundaries;

  static std::string_view op_name() noexcept { return "bucketize"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
