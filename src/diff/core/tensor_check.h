// Checks a candidate's results against the reference's, within derived error bounds.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "diff/core/compare.h"
#include "diff/core/error_map.h"
#include "diff/core/live_tensors.h"
#include "ferrule/diff.h"

namespace ferrule::verify {

/// The largest relative error of rounding to float16.
inline constexpr double kHalfRoundoff = 0x1p-11;
inline constexpr double kLargestHalf = 65504;
/// The smallest normal float16. A GPU may flush what lies below it to zero.
inline constexpr double kSmallestHalf = 0x1p-14;

/// Nodes that a candidate runs as one unit, and those of their results that can be observed.
struct Group {
  std::span<const NodeId> nodes;
  std::span<const TensorId> outputs;
  /// See Step::tile_error.
  float tile_error = 0;
  /// Added to the derived bound of every float.
  double floor = 0;
  /// See Step::stores_halves.
  bool stores_halves = false;
};

/// The outcome of a comparison, for the worst of the tensors in it.
struct CheckResult {
  DiffStatus status = DiffStatus::ok;
  double error = 0;
  std::optional<WorstElement> worst;
  /// Where the wrong elements lie. Set on failure only.
  std::optional<ErrorMap> map;

  bool failed() const noexcept { return status == DiffStatus::fail; }
  /// Keeps the larger error, and the details of the more serious of the two.
  void merge(CheckResult other);
};

/// Fails when an element of `actual` is beyond `tolerance`.
CheckResult check_tensor(const TensorDef& tensor, const Tensor& expected, const Tensor& actual,
                         const Tolerance& tolerance = {});

/// Checks `actual`, the candidate's outputs of `group`. `reference` holds the operands and the
/// results of all its nodes. Without a `tolerance`, integers must be exact, and floats warn beyond
/// the typical rounding error of these operands and fail beyond the worst case.
CheckResult check_group(const Group& group, const LiveTensors& reference,
                        std::span<const Tensor> actual, const std::optional<Tolerance>& tolerance);

/// For each output of `group`, how far off a correct implementation can be.
std::vector<Tolerance> derive_bounds(const Group& group, const LiveTensors& reference,
                                     Confidence confidence);

}  // namespace ferrule::verify
