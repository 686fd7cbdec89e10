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
  /// Whether these are the same in every call. The rows are so only if all sizes are.
  bool has_fixed_rows = true;
  bool has_fixed_depth = true;
  bool has_fixed_columns = true;
  /// For a dynamic-range layer, the largest magnitude in each of the input's quantized rows.
  Operand peaks;
};

/// The reason, if any, why the partial sums of a product with `quads` in each sum cannot be held.
Refusal refuse_long_sums(const Candidate& candidate, Dim quads);

/// If `layer` is dynamic-range, quantizes `product.a` in rows of `length` values, each of which
/// leads to `results` outputs.
void quantize_rows(StepBuilder& builder, const Node& layer, Product& product, int64_t length,
                   int64_t results);

/// Sets the shader parameters that describe b, for weights packed according to `view`.
void describe_packed(const FilterView& view, ProductParameters& parameters);

/// Chooses tiles and adds the dispatches. Returns the choice, for the step's name.
std::string dispatch_product(StepBuilder& builder, Product product, const Epilogue& epilogue);

}  // namespace ferrule::vulkan
