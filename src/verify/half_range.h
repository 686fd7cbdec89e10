// What float16's narrow range does to a step that stores its results in it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "verify/findings.h"

namespace ferrule::verify {

/// The largest relative error of rounding to float16.
inline constexpr double kHalfRoundoff = 0x1p-11;
inline constexpr double kLargestHalf = 65504;
/// The smallest normal float16. A GPU may flush what lies below it to zero.
inline constexpr double kSmallestHalf = 0x1p-14;

/// Follows a trial, and tells `findings` which operators to keep in float32.
class HalfRangeWatch {
 public:
  HalfRangeWatch(const Graph& graph, Findings& findings)
      : graph_(graph), findings_(findings), stored_by_(graph.tensors.size()) {}

  /// Blames `step`, and says so, if `actual` is infinite where the reference's results are too
  /// large for float16. `reference` holds the operands and the results of all its nodes.
  bool blame_overflow(const Step& step, const LiveTensors& reference,
                      std::span<const Tensor> actual);

  /// Call it for each step, in order, once `candidate` holds its results. `step` must outlive this.
  void follow(const Step& step, const LiveTensors& reference, const LiveTensors& candidate);

 private:
  void blame_underflow(const Step& reader, const LiveTensors& reference);

  const Graph& graph_;
  Findings& findings_;
  /// By TensorId, the step that rounded it to float16, if one did.
  std::vector<const Step*> stored_by_;
};

}  // namespace ferrule::verify
