// Random numbers in two parts: a key, which is new each time, and values that are a pure function
// of that key and of their position. So no value depends on threads, fusion or the order of nodes.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/core/context.h"
#include "ops/core/host.h"

namespace ferrule::ops {

/// Gives one int64, which follows from the execution's RandomState.
struct RandomKey {
  /// Tells the model's random operators apart.
  uint64_t site = 0;
  /// The operator's own, which replaces the program's.
  std::optional<uint64_t> seed;

  static std::string_view op_name() noexcept { return "random_key"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  void run(HostContext& context) const;
};

/// Inputs: the shape, and a key. The output is float32 or float64.
struct RandomValues {
  /// With a mean of 0 and a deviation of 1; or else uniform, from 0 to below 1.
  bool is_normal = false;

  static std::string_view op_name() noexcept { return "random_values"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
