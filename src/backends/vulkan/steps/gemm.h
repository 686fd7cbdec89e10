// Tiles and dispatches the matrix products that convolutions and fully connected layers become.
#pragma once

#include <string>

#include "backends/vulkan/steps/filter.h"

namespace ferrule::vulkan {

/// A job for product.comp.
struct Product {
  /// Without the `finish`, the phases and the split, which dispatch_product() fills in.
  ProductParameters parameters;
  int rows_kind = kPlainRows;
  Operand a;
  Weights b;
};

/// Sets the shader parameters that describe b, for weights packed according to `view`.
void describe_packed(const FilterView& view, ProductParameters& parameters);

/// Chooses tiles and adds the dispatches. Returns the choice, for the step's name.
std::string dispatch_product(StepBuilder& builder, Product product, const Epilogue& epilogue);

}  // namespace ferrule::vulkan
