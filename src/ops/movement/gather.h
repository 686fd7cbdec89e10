#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

inline constexpr const char* kBadIndex = "an index is outside the axis that it gathers from";

/// Inputs: data, indices along `axis`. The first `batch_dims` axes of the two correspond.
struct Gather {
  int axis = 0;
  int batch_dims = 0;

  static std::string_view op_name() noexcept { return "gather"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, and indices whose last axis addresses the data's leading axes.
struct GatherNd {
  static std::string_view op_name() noexcept { return "gather_nd"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: int32 keys to look up [N], the table's keys in ascending order [K], and its rows
/// [K, ...]. Outputs: the rows found, with zero bytes for a missing one, and uint8 hits [N].
struct TableLookup {
  static std::string_view op_name() noexcept { return "table_lookup"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
