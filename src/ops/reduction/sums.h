// Sums whose result has the shape of their input.
#pragma once

#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// The sum of any number of inputs of one shape.
struct AddN {
  static std::string_view op_name() noexcept { return "add_n"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  /// Counts the additions. One tensor can be listed many times, so a model's size does not limit
  /// the work.
  int64_t macs(const Operands& operands) const;
};

/// Inputs: data, one int32 axis. Gives the running sums along the axis.
struct CumulativeSum {
  /// Each sum leaves out its own element.
  bool exclusive = false;
  /// The sums run from the end.
  bool reverse = false;

  static std::string_view op_name() noexcept { return "cumulative_sum"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

enum class RunningKind : uint8_t { product, log_sum_exp };

/// As CumulativeSum, for other ways to combine values.
struct Running {
  RunningKind kind = RunningKind::product;
  bool exclusive = false;
  bool reverse = false;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops
