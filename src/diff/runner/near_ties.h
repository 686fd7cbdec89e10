// What float noise can do to discrete results, by tipping values that lie near a tie.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "diff/core/tensor_check.h"
#include "diff/per_operator/operator_view.h"

namespace ferrule::verify {

/// Checks `actual`, the integers that end a QDQ group. `expected` holds the floats that the
/// QuantizeLinear `op` reads, and its result. An integer kernel reaches those floats by other
/// arithmetic, so an element may be rounded either way where it is near a tie, and only there.
CheckResult check_requantized(const OperatorView& view, int op, const LiveTensors& expected,
                              const Tensor& actual);

/// Measures how far near ties can move a tensor, by running the reference with noise that tips
/// them.
class TieEffects {
 public:
  /// The arguments must outlive this.
  TieEffects(const OperatorView& view, std::span<const Tensor> inputs)
      : view_(view), inputs_(inputs) {}

  /// Whether ties account for the size of the error in each part of `actual`. `checked` may be
  /// null, or else comes from a run in which every operator passed on the inputs that it had.
  bool explain(TensorId id, const Tensor& expected, const Tensor& actual, const Tensor* checked);

 private:
  void measure(TensorId id);

  const OperatorView& view_;
  std::span<const Tensor> inputs_;
  /// By tensor, its values in the runs with noise.
  std::map<TensorId, std::vector<Tensor>> tipped_;
};

}  // namespace ferrule::verify
