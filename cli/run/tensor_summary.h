// How `run` shows a tensor.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ferrule/model.h"
#include "ferrule/processing.h"
#include "ferrule/tensor.h"
#include "json.h"

namespace ferrule::cli {

/// Its numbers are real values: a quantized tensor is dequantized.
struct TensorSummary {
  TensorSummary(TensorSpec tensor_spec, const Tensor& tensor);

  void print(std::string_view role) const;
  Json to_json() const;

  /// With the shape that the run gave it.
  TensorSpec spec;
  std::vector<double> first_values;
  /// Of a complex tensor, whose `first_values` are the real parts.
  std::vector<double> first_imaginary_parts;
  /// Of the values that are not NaN, or of complex ones' magnitudes; NaN when there are none.
  double min;
  double max;
  size_t non_finite = 0;

  /// The best classes of a tensor of scores, and whether their names are known.
  std::vector<processing::RankedClass> top;
  bool labelled = false;
  /// Where it was written, or empty.
  std::string file;
};

}  // namespace ferrule::cli
