#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "ferrule/custom_operator.h"
#include "ops/core/context.h"
#include "ops/core/host.h"

namespace ferrule::ops {

/// An operator of the application's own.
struct Custom {
  std::shared_ptr<const CustomOperator> code;
  /// The operator's options, as a view into the model file.
  std::span<const std::byte> options;

  static std::string_view op_name() noexcept { return "custom"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  void run(HostContext& context) const;
};

}  // namespace ferrule::ops
