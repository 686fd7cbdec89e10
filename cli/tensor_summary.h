// How `run` shows a tensor.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "data/labels.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"
#include "json.h"

namespace ferrule::cli {

/// Its numbers are real values: a quantized tensor is dequantized.
struct TensorSummary {
  TensorSummary(TensorSpec tensor_spec, const Tensor& tensor);

  void print(std::string_view role) const;
  Json to_json() const;

  TensorSpec spec;
  std::vector<double> first_values;
  /// Of the values that are not NaN; NaN when there are none.
  double min;
  double max;
  size_t non_finite = 0;

  /// The best classes of a tensor of scores, and their names if known.
  std::vector<RankedClass> top;
  std::span<const std::string> labels;
  /// Where it was written, or empty.
  std::string file;
};

}  // namespace ferrule::cli
