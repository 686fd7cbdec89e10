// Measures what quantization costs: in a tensor itself, and in the model's outputs.
#pragma once

#include <span>
#include <vector>

#include "ferrule/diff.h"
#include "ferrule/execution.h"
#include "graph/graph.h"

namespace ferrule::verify {

/// The same real values in the type and the quantization of `info`.
Tensor recast(const Tensor& tensor, const TensorInfo& info);

/// How well `actual` stands for the real values of `expected`. It leaves `output_error` at 0.
QuantizationLoss measure_loss(const Tensor& expected, const Tensor& actual);

/// Measures how far a model's outputs move when one tensor is changed and nothing else.
///
/// The logits behind a final softmax count as an output too, since a confident softmax hides all
/// but the grossest error.
class Sensitivity {
 public:
  Sensitivity(const Program& program, std::span<const Tensor> inputs);

  /// The largest change in an output, relative to its peak, when `id` is given `value`.
  double output_error(TensorId id, const Tensor& value);

 private:
  void rewind();

  Program program_;
  std::span<const Tensor> inputs_;
  std::vector<TensorId> watched_;
  Execution execution_;
  /// The values of `watched_` when nothing is changed.
  std::vector<Tensor> unchanged_;
};

}  // namespace ferrule::verify
