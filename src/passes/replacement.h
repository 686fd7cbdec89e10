#pragma once

#include <utility>
#include <vector>

#include "passes/rewriter.h"

namespace ferrule::passes {

/// Emits the float32 nodes that replace the node `old`.
class Replacement {
 public:
  Replacement(Rewriter& rewriter, const Node& old) : rewriter_(rewriter), old_(old) {}

  TensorId add(Op op, std::vector<TensorId> inputs, const Dims& dims) {
    const TensorId result = rewriter_.add_tensor_like(old_.outputs[0], dims);
    rewriter_.emit(old_, {std::move(op), std::move(inputs), {result}});
    return result;
  }

  TensorId integers(const Index& values) { return rewriter_.add_integers(values); }

  TensorId reshape(TensorId x, const Dims& dims) { return add(reshape_to(dims), {x}, dims); }

  /// Emits the last node, which computes the outputs of `old`.
  void finish(Op op, std::vector<TensorId> inputs) {
    rewriter_.emit(old_, {std::move(op), std::move(inputs), old_.outputs});
  }

 private:
  Rewriter& rewriter_;
  const Node& old_;
};

}  // namespace ferrule::passes
