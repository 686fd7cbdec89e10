#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: data, and the new shape unless it is an attribute. One dimension may be -1.
struct Reshape {
  std::optional<std::vector<int64_t>> shape;

  static std::string_view op_name() noexcept { return "reshape"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Drops `axes`, whose dimensions must be 1; when there are none, every axis of dimension 1.
struct Squeeze {
  std::vector<int64_t> axes;

  static std::string_view op_name() noexcept { return "squeeze"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, and the position of a new axis of dimension 1.
struct ExpandDims {
  static std::string_view op_name() noexcept { return "expand_dims"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// The same bytes as elements of the output's type. A narrower type adds a last axis, and a wider
/// one takes it away.
struct Bitcast {
  static std::string_view op_name() noexcept { return "bitcast"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// The input's dimensions. It never reads the input's values.
struct ShapeOf {
  /// Whether to give only their number, as a scalar.
  bool rank_only = false;

  static std::string_view op_name() noexcept { return "shape_of"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
