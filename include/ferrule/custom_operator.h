#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

/// An operator of the application's own, for LoadOptions::custom_operators. `options` are the bytes
/// that the file stores with each use of it, usually a FlexBuffer. What either function throws
/// reaches the caller of the run.
struct CustomOperator {
  /// Gives the outputs, of the types that the file declares. Executions on several threads may call
  /// it at once. The inputs are valid only during the call.
  std::function<std::vector<Tensor>(std::span<const Tensor> inputs,
                                    std::span<const std::byte> options)>
      compute;
  /// Optional: the outputs' shapes. Without it they are known only once it has run, and the
  /// operators after it are not fused.
  std::function<std::vector<Shape>(std::span<const TensorInfo> inputs,
                                   std::span<const std::byte> options)>
      output_shapes;
};

}  // namespace ferrule
