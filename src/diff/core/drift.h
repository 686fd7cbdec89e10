// Drift: the error that accumulates when the candidate and the reference each run from the model's
// inputs. A flip is a discrete result, such as a quantized value or an argmax, that rounding noise
// changes at a near tie. Drift that flips are shown to explain is a warning and not a fault.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "diff/core/findings.h"
#include "diff/core/part_labels.h"

namespace ferrule::verify {

/// The drift that a trained network stays within, as a share of a tensor's peak.
inline constexpr double kUsualDrift = 1e-4;
/// The share of a tensor's peak beyond which it has drifted too far. It is wider than a trained
/// network needs, since an untrained one amplifies noise and a file does not say which it holds.
inline constexpr double kDriftLimit = 1e-3;

/// Whether the node turns floats into discrete values, so that their last bit can flip its result.
bool rounds_floats(const Graph& graph, const Node& node);

/// Tracks the cumulative error through one run, and checks the model's outputs at its end.
class DriftTracker {
 public:
  /// Whether flips account for all of the difference in a tensor that depends on one.
  using FlipTest = std::function<bool(TensorId, const Tensor& expected, const Tensor& actual)>;

  DriftTracker(const Graph& graph, const std::optional<Tolerance>& tolerance, Findings& findings,
               FlipTest flips_explain = {});

  /// Records how far `candidate` is from `reference` after `group`, which covers `ops`. Both still
  /// hold the group's inputs.
  void record_group(const Group& group, std::span<const int> ops, const LiveTensors& reference,
                    const LiveTensors& candidate);

  /// Widens the limits for steps that round their results to float16.
  void add_half_roundings(int count) noexcept { half_roundings_ += count; }
  int half_roundings() const noexcept { return half_roundings_; }

  /// Records a flip that happened inside `op`, as in a subgraph. Call it after record_group().
  void note_flip(std::span<const TensorId> results, int op);
  /// Whether any of the tensors depends on a flip.
  bool follows_flip(std::span<const TensorId> ids) const;

  /// Fails when a part of `actual` is further from `expected` than accumulated rounding explains.
  CheckResult check_drift(TensorId id, const Tensor& expected, const Tensor& actual) const;

  /// Takes over what `earlier` knows of the tensors that both graphs have, the first `shared`.
  void continue_from(const DriftTracker& earlier, size_t shared);

  /// Records the error of each of the model's `outputs` that is not TensorId::none, and gives the
  /// fault of the first that has drifted too far.
  std::optional<Fault> check_outputs(std::span<const TensorId> outputs,
                                     const LiveTensors& reference, const LiveTensors& candidate);

 private:
  /// Both limits are shares of a tensor's peak.
  double usual_drift() const;
  double drift_limit() const;
  bool rounding_can_flip(const Node& node, const LiveTensors& reference) const;

  const Graph& graph_;
  const std::optional<Tolerance>& tolerance_;
  Findings& findings_;
  FlipTest flips_explain_;
  Labeller labels_;
  int half_roundings_ = 0;
  /// By TensorId: the cumulative error, and the operator at which rounding flipped a discrete value
  /// that the tensor depends on, or -1.
  std::vector<double> errors_;
  std::vector<int> flipped_at_;
  /// For each output that is past the limit, the rounding error of its own step.
  std::map<TensorId, std::vector<float>> last_step_bounds_;
};

}  // namespace ferrule::verify
