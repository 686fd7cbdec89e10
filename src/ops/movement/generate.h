// Operators that make a tensor from a shape and a few values.
#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: a shape, and the one value of every element.
struct Fill {
  static std::string_view op_name() noexcept { return "fill"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Real zeros, with the input's type and shape.
struct ZerosLike {
  static std::string_view op_name() noexcept { return "zeros_like"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: the scalars start, limit and step. Each value is the one before plus the step, in the
/// arithmetic of their type, and the limit is left out.
struct Progression {
  static std::string_view op_name() noexcept { return "progression"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: indices, the dimension of a new axis, the value where an index points along it, and the
/// value elsewhere. An index outside that axis points nowhere.
struct OneHot {
  int axis = -1;

  static std::string_view op_name() noexcept { return "one_hot"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
