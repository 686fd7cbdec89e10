#pragma once

#include <string>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Stands for an operator that the importer cannot translate, so that one message can list them
/// all.
struct Unsupported {
  std::string reason;

  static std::string_view op_name() noexcept { return "unsupported"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
