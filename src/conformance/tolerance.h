#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/plan.h"
#include "conformance/draft.h"

namespace ferrule::conformance {

/// The ways in which a plan rounds more often than the draft's nodes would, one by one.
struct PlanErrors {
  /// Step::tile_error, by the output of each convolution whose step declares one.
  std::map<TensorId, float> tiles;
  /// By the output of each sum with a constant that the plan has folded into a layer's bias, the
  /// most terms that one of the layer's sums has. A kernel starts from the bias, so the addition of
  /// each term rounds at the constant's magnitude.
  std::map<TensorId, int64_t> folded_shifts;

  friend auto operator<=>(const PlanErrors&, const PlanErrors&) = default;
};
PlanErrors plan_errors(const Draft& draft, const Plan& plan);

/// How far each element of each tensor of a draft may be from its reference value.
class Tolerance {
 public:
  /// At Precision::fp16 any float32 result, and a layer's constant weights, may be rounded to a
  /// half.
  Tolerance(const Draft& draft, const PlanErrors& plan, Precision precision = Precision::fp32);

  /// Whether a finite value could round to an infinite half, after which no bound holds.
  bool may_overflow() const { return may_overflow_; }

  /// Says where and by how much `actual` is wrong; empty if it is not.
  std::string check(TensorId id, const Tensor& actual) const;

 private:
  void bound_node(const Node& node);
  void add_tile_error(const Node& node, float tile_error);
  void add_bias_error(const Node& node, int64_t terms);
  void add_half_rounding(TensorId id);
  bool is_exact_on_whole_numbers(const Node& node) const;

  const Draft& draft_;
  /// By TensorId. Empty for a tensor that must be exact.
  std::vector<std::vector<float>> errors_;
  bool may_overflow_ = false;
};

}  // namespace ferrule::conformance
