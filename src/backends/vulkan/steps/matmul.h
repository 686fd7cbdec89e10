// The operands of a matrix product, as its steps and those of an attention read them.
#pragma once

#include "backends/vulkan/steps/filter.h"

namespace ferrule::vulkan {

/// One operand of a product: matrices of `rows` x `columns`, after any transposition.
struct Matrices {
  TensorId tensor;
  Shape batches;
  int64_t rows;
  int64_t columns;
  /// Whether the tensor stores the matrices transposed.
  bool transposed;

  int64_t row_stride() const { return transposed ? 1 : columns; }
  int64_t column_stride() const { return transposed ? rows : 1; }
};

struct MatrixProduct {
  Matrices left;
  Matrices right;
  Shape batches;
  Scaling scaling;
  Activation activation = Activation::none;

  /// Whether a single batch stride steps through the matrices of `side`: it has either one matrix,
  /// or one for each batch of the product.
  bool is_regular(const Matrices& side) const {
    return side.batches.element_count() == 1 ||
           side.batches.element_count() == batches.element_count();
  }
  bool packs_right(const Graph& graph) const {
    return graph.tensor(right.tensor).constant && is_regular(right);
  }
  FilterView view() const {
    return {.batches = {right.batches.element_count(), right.rows * right.columns},
            .depth = {right.rows, right.row_stride()},
            .columns = {right.columns, right.column_stride()},
            .batches_are_groups = false};
  }
};

MatrixProduct examine_matrix_product(const Graph& graph, const Node& node);

struct Arranged {
  Operand operand;
  int batch_stride;
};

/// `side` as regular row-major matrices, copied first if it is anything else.
Arranged arrange(StepBuilder& builder, const MatrixProduct& product, const Matrices& side);

}  // namespace ferrule::vulkan
