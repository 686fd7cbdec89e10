// What float16's narrow range does to a step that stores its results in it.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "diff/core/findings.h"

namespace ferrule::verify {

/// The largest relative error of rounding to float16.
inline constexpr double kHalfRoundoff = 0x1p-11;
inline constexpr double kLargestHalf = 65504;
/// The smallest normal float16. A GPU may flush what lies below it to zero.
inline constexpr double kSmallestHalf = 0x1p-14;

/// Follows a trial, and tells `findings` which operators to keep in float32.
class HalfRangeWatch {
 public:
  HalfRangeWatch(const Graph& graph, Findings& findings) : graph_(graph), findings_(findings) {}

  /// Blames `step`, and says so, if `actual` is infinite where the reference's results are too
  /// large for float16. `reference` holds the operands and the results of all its nodes.
  bool blame_overflow(const Step& step, const LiveTensors& reference,
                      std::span<const Tensor> actual);

  /// Call it for each step, in order, once `candidate` holds its results.
  void follow(const Step& step, const LiveTensors& reference, const LiveTensors& candidate);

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
