// Detects overflow and underflow in steps that store their results as float16.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "diff/core/findings.h"

namespace ferrule::verify {

/// Sees every step of one run, and tells `findings` which operators to keep in float32.
class HalfRangeCheck {
 public:
  HalfRangeCheck(const Graph& graph, Findings& findings) : graph_(graph), findings_(findings) {}

  /// Blames `step` and returns true if `actual` is infinite where the reference's results are too
  /// large for float16. `reference` holds the operands and the results of all its nodes.
  bool blame_overflow(const Step& step, const LiveTensors& reference,
                      std::span<const Tensor> actual);

  /// Call it for each step, in order, once `candidate` holds its results.
  void record_step(const Step& step, const LiveTensors& reference, const LiveTensors& candidate);

 private:
  void blame_underflow(const Step& reader, const LiveTensors& reference,
                       const LiveTensors& candidate);
  std::set<int> inherited_losses(const Step& step) const;

  const Graph& graph_;
  Findings& findings_;
  /// For each tensor in which the candidate has a zero that the reference lacks, the operators
  /// whose rounding to float16 may have caused it.
  std::map<TensorId, std::set<int>> lost_by_;
};

}  // namespace ferrule::verify
