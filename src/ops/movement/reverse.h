#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: data, and a list of the axes to reverse.
struct Reverse {
  static std::string_view op_name() noexcept { return "reverse"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, and for each index of `batch_axis` how many leading entries of `sequence_axis` to
/// reverse. The others stay.
struct ReverseSequence {
  int sequence_axis = 1;
  int batch_axis = 0;

  static std::string_view op_name() noexcept { return "reverse_sequence"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
