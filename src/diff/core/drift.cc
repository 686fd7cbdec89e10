#include "diff/core/drift.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "diff/core/parts.h"
#include "graph/calls.h"
#include "ops/classical/forest.h"
#include "ops/classical/support_vectors.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/blockwise.h"
#include "ops/quantization/fake_quant.h"
#include "ops/sequence/recurrent_layer.h"

namespace ferrule::verify {
namespace {

/// Whether the node quantizes its float inputs as it runs, to multiply them by integer weights.
bool is_hybrid(const Graph& graph, const Node& node) {
  return graph.info(node.inputs.front()).dtype == DType::float32 &&
         std::ranges::any_of(node.inputs, [&](TensorId id) {
           return id != TensorId::none && graph.info(id).is_quantized();
         });
}

/// Whether the smallest change of a float operand can move the result by a discrete jump.
bool is_discrete(const Graph& graph, const Node& node) {
  if (node.outputs.empty() || node.inputs.empty()) return false;
  if (!called_graphs(node).empty() || is_hybrid(graph, node)) return true;
  if (const auto* layer = node.op.as<ops::BlockwiseFullyConnected>())
    return layer->input != ops::BlockInput::float32;
  if (node.op.is<ops::CouplePairs, ops::TreeEnsemble>()) return true;
  if (const auto* unary = node.op.as<ops::Unary>()) {
    using enum ops::UnaryKind;
    if (std::ranges::count(std::array{ceil, floor, round, sign}, unary->kind) > 0) return true;
  }
  if (const auto* binary = node.op.as<ops::Binary>()) {
    using enum ops::BinaryKind;
    if (binary->kind == floor_div || binary->kind == floor_mod) return true;
  }
  return node.op.is<ops::FakeQuant>() || std::ranges::any_of(node.outputs, [&](TensorId id) {
           return graph.info(id).dtype != DType::float32;
         });
}

}  // namespace

bool rounds_floats(const Graph& graph, const Node& node) {
  return called_graphs(node).empty() && is_discrete(graph, node) &&
         std::ranges::any_of(node.inputs, [&](TensorId id) {
           return id != TensorId::none && is_float(graph.info(id).dtype);
         });
}

DriftTracker::DriftTracker(const Graph& graph, const std::optional<Tolerance>& tolerance,
                           Findings& findings, FlipTest flips_explain)
    : graph_(graph),
      tolerance_(tolerance),
      findings_(findings),
      flips_explain_(std::move(flips_explain)),
      labels_(graph),
      errors_(graph.tensors.size()),
      flipped_at_(graph.tensors.size(), -1) {}

/// A step in float16 rounds its filter and its result, and independent errors grow with the square
/// root of their number.
double DriftTracker::usual_drift() const {
  return kUsualDrift + 2 * kHalfRoundoff * std::sqrt(half_roundings_);
}

double DriftTracker::drift_limit() const { return kDriftLimit * (usual_drift() / kUsualDrift); }

bool DriftTracker::rounding_can_flip(const Node& node, const LiveTensors& reference) const {
  return is_discrete(graph_, node) && std::ranges::all_of(node.inputs, [&](TensorId id) {
           if (id == TensorId::none || errors_[index_of(id)] == 0) return true;
           return is_float(graph_.info(id).dtype) &&
                  errors_[index_of(id)] <= drift_limit() * peak(reference[id]);
         });
}

void DriftTracker::record_group(const Group& group, std::span<const int> ops,
                                const LiveTensors& reference, const LiveTensors& candidate) {
  double largest = 0;
  bool output_drifts = false;
  for (const TensorId id : group.outputs) {
    const double error = errors_[index_of(id)] = compare(reference[id], candidate[id]).error;
    largest = std::max(largest, error);
    output_drifts |= error > 0 && std::ranges::count(graph_.outputs, id) > 0 &&
                     error > drift_limit() * peak(reference[id]);
    if (!is_finite(reference[id])) {
      findings_.remark("non-finite",
                       fmt::format("The reference itself gives a NaN or an infinity, first at {}.",
                                   describe_operator(graph_, ops.back())));
    }
  }
  findings_.record_cumulative(ops, largest);
  if (largest == 0) return;

  int flipped_at = -1;
  bool inherits_noise = false;
  for (const NodeId id : group.nodes) {
    const Node& node = graph_.node(id);
    for (const TensorId input : node.inputs) {
      if (input == TensorId::none) continue;
      if (flipped_at < 0) flipped_at = flipped_at_[index_of(input)];
      inherits_noise |= errors_[index_of(input)] > 0;
    }
    // A hybrid recurrent layer quantizes its own earlier results, so it can flip even on exact
    // inputs.
    inherits_noise |= node.op.is<ops::RecurrentLayer>() && is_hybrid(graph_, node);
    if (flipped_at < 0 && inherits_noise && rounding_can_flip(node, reference)) {
      flipped_at = node.source_op;
    }
  }
  for (const TensorId id : group.outputs) flipped_at_[index_of(id)] = flipped_at;

  // Terms that cancel can leave an output whose peak is below the rounding error of its last step.
  if (!output_drifts || tolerance_) return;
  std::vector<Tolerance> bounds = derive_bounds(group, reference, Confidence::worst_case);
  for (size_t i = 0; i < bounds.size(); ++i) {
    last_step_bounds_[group.outputs[i]] = std::move(bounds[i].per_element);
  }
}

void DriftTracker::note_flip(std::span<const TensorId> results, int op) {
  for (const TensorId id : results) {
    if (flipped_at_[index_of(id)] < 0) flipped_at_[index_of(id)] = op;
  }
}

bool DriftTracker::follows_flip(std::span<const TensorId> ids) const {
  return std::ranges::any_of(
      ids, [&](TensorId id) { return id != TensorId::none && flipped_at_[index_of(id)] >= 0; });
}

CheckResult DriftTracker::check_drift(TensorId id, const Tensor& expected,
                                      const Tensor& actual) const {
  const TensorDef& tensor = graph_.tensor(id);
  if (tolerance_) return check_tensor(tensor, expected, actual, *tolerance_);
  Tolerance tolerance;
  if (is_float(expected.dtype())) {
    tolerance = share_of_each_part(labels_(id), expected, drift_limit());
  }
  if (last_step_bounds_.contains(id)) {
    const std::vector<float>& bounds = last_step_bounds_.at(id);
    tolerance.per_element.resize(std::max(tolerance.per_element.size(), bounds.size()));
    for (size_t i = 0; i < bounds.size(); ++i) tolerance.per_element[i] += bounds[i];
  }
  CheckResult outcome = check_tensor(tensor, expected, actual, tolerance);
  if (outcome.failed() && flipped_at_[index_of(id)] >= 0 && flips_explain_(id, expected, actual)) {
    outcome.status = DiffStatus::warn;
  }
  return outcome;
}

void DriftTracker::continue_from(const DriftTracker& earlier, size_t shared) {
  half_roundings_ = earlier.half_roundings_;
  std::copy_n(earlier.errors_.begin(), shared, errors_.begin());
  std::copy_n(earlier.flipped_at_.begin(), shared, flipped_at_.begin());
}

std::optional<Fault> DriftTracker::check_outputs(std::span<const TensorId> outputs,
                                                 const LiveTensors& reference,
                                                 const LiveTensors& candidate) {
  std::optional<Fault> fault;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorId id = outputs[i];
    if (id == TensorId::none) continue;
    CheckResult outcome = check_drift(id, reference[id], candidate[id]);
    const double output_peak = peak(reference[id]);
    findings_.record_output(i, outcome.error, output_peak);
    if (outcome.failed()) {
      if (fault) continue;
      fault = {DiffCause::drift,
               {},
               fmt::format("every operator passes alone, yet output {} drifts too far.", i),
               std::move(outcome)};
    } else if (outcome.status == DiffStatus::warn) {
      if (findings_.fault()) continue;  // The fault may have caused the flips.
      findings_.remark("flip",
                       fmt::format("Output {} differs because rounding noise tips a near "
                                   "tie at {}. That is no fault.",
                                   i, describe_operator(graph_, flipped_at_[index_of(id)])));
    } else if (!tolerance_ && outcome.error > usual_drift() * output_peak) {
      findings_.remark("drift",
                       fmt::format("Output {} drifts by more than {:.2g} of its peak: this "
                                   "model amplifies rounding noise.",
                                   i, usual_drift()));
    }
  }
  return fault;
}

}  // namespace ferrule::verify
