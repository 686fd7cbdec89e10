#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "verify/findings.h"

namespace ferrule::verify {

/// Follows the cumulative error through one trial, and judges the model's outputs at its end.
class DriftWatch {
 public:
  DriftWatch(const Graph& graph, const std::optional<Allowance>& tolerance, Findings& findings);

  /// Records how far `candidate` is from `reference` after `group`, which covers `ops`. Both still
  /// hold the group's inputs.
  void follow(const Group& group, std::span<const int> ops, const LiveTensors& reference,
              const LiveTensors& candidate);

  /// Whether `actual` is further from `expected` than rounding along the way explains.
  Judgement judge(TensorId id, const Tensor& expected, const Tensor& actual) const;

  /// Records the error of each output, and gives the fault of the first that has drifted too far.
  std::optional<Fault> judge_outputs(const LiveTensors& reference, const LiveTensors& candidate);

 private:
  bool rounding_can_flip(const Node& node, const LiveTensors& reference) const;

  const Graph& graph_;
  const std::optional<Allowance>& tolerance_;
  Findings& findings_;
  /// By TensorId: the cumulative error, and the operator at which rounding flipped a discrete value
  /// that the tensor depends on, or -1.
  std::vector<double> errors_;
  std::vector<int> flipped_at_;
  /// For each output that is past the limit, the rounding error of its own step.
  std::map<TensorId, std::vector<float>> last_step_bounds_;
};

}  // namespace ferrule::verify
