#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Joins the inputs along `axis`, which may be negative.
struct Concat {
  int axis = 0;
  /// Whether `axis` is a new one, on which each input takes one index.
  bool new_axis = false;

  static std::string_view op_name() noexcept { return "concat"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Splits the first input into parts, one per output. A second input, if any, is the axis. A third
/// lists the parts' sizes, of which one may be -1; without it they are equal.
struct Split {
  int axis = 0;
  /// Whether each part is one index of the axis, which the outputs then lack.
  bool drop_axis = false;

  static std::string_view op_name() noexcept { return "split"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
