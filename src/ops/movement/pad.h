#pragma once

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: data, the amounts before and after each axis [rank, 2], and optionally the one value to
/// pad with, which is otherwise a real zero.
struct Pad {
  static std::string_view op_name() noexcept { return "pad"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, the amounts before and after each axis [rank, 2]. Pads with the data's reflection.
struct MirrorPad {
  /// Whether 1 2 3 is continued by 3 2 1, and not by 2 1.
  bool repeats_edge = false;

  static std::string_view op_name() noexcept { return "mirror_pad"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: data, how far apart neighbours come to lie along each axis [rank], and the one value to
/// put between them.
struct Dilate {
  static std::string_view op_name() noexcept { return "dilate"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
