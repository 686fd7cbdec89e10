// Compares a model with an edited or quantized twin, both on the reference.

#include "diff/twin/twin_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "diff/core/drift.h"
#include "diff/per_operator/operator_check.h"
#include "diff/twin/quantization_loss.h"
#include "diff/twin/twin_match.h"
#include "diff/twin/twin_setup.h"
#include "tensor/convert.h"

namespace ferrule::verify {
namespace {

// No bound can be derived for a twin that is meant to differ. An operator fails when it keeps less
// than about three bits of its result and that alone moves an output by a tenth of its peak.
constexpr double kPoorSnrDb = 20;
constexpr double kHarmfulOutputError = 0.1;
constexpr double kLossyDriftLimit = 0.25;

std::vector<Tensor> recast_inputs(std::span<const Tensor> inputs, const Graph& twin) {
  std::vector<Tensor> recast_values;
  recast_values.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    recast_values.push_back(recast(inputs[i], twin.info(twin.inputs[i])));
  }
  return recast_values;
}

Tensor with_scales(const Tensor& tensor, const Quantization& quantization) {
  return Tensor::from_bytes({tensor.dtype(), tensor.shape(), quantization}, tensor.bytes());
}

class TwinCheck {
 public:
  /// `sensitivity` is non-null only when the twin holds its numbers in other types, and so is meant
  /// to differ.
  TwinCheck(const OperatorView& original, const OperatorView& twin, std::span<const Tensor> inputs,
            const std::optional<Tolerance>& tolerance, Sensitivity* sensitivity, Findings& findings)
      : tolerance_(tolerance),
        findings_(findings),
        original_view_(original),
        twin_view_(twin),
        graph_(original.graph()),
        twin_(twin.graph()),
        matches_(match_tensors(original, twin)),
        implied_scales_(find_implied_scales(twin_)),
        producers_(graph_.tensors.size(), -1),
        dropped_(find_dropped_activations(original, matches_)),
        sensitivity_(sensitivity),
        original_host_(original.compiler()),
        spare_host_(original.compiler()),
        cumulative_host_(twin.compiler()),
        isolated_host_(twin.compiler()),
        original_(graph_, inputs, &original_host_),
        cumulative_(twin_, recast_inputs(inputs, twin_), &cumulative_host_),
        isolated_(twin_, recast_inputs(inputs, twin_), &isolated_host_) {
    original.hold_inputs(original_);
    twin.hold_inputs(cumulative_);
    twin.hold_inputs(isolated_);
    for (int op = 0; op < original.count(); ++op) {
      if (original.at(op).nodes.empty()) continue;
      for (const TensorId id : original.at(op).outputs) producers_[index_of(id)] = op;
    }
    for (int op = 0; op < twin.count(); ++op) {
      for (const TensorId id : twin.at(op).outputs) original_.hold(needed_for(id));
      for (const TensorId id : twin_.operators[static_cast<size_t>(op)].inputs) {
        readers_.emplace(id, op);
      }
    }
  }

  void run() {
    for (size_t i = 0; sensitivity_ != nullptr && i < graph_.inputs.size(); ++i) {
      check_conversion(graph_.inputs[i], original_[graph_.inputs[i]], isolated_[twin_.inputs[i]]);
    }
    check_operators();
    for (size_t i = 0; i < graph_.outputs.size(); ++i) check_output(i);
  }

 private:
  void check_operators() {
    for (int op = 0; op < twin_view_.count(); ++op) {
      twin_view_.evaluate(op, cumulative_);
      twin_view_.evaluate(op, isolated_);
      for (const TensorId id : twin_view_.at(op).outputs) {
        if (matches_[index_of(id)] != TensorId::none) check_result(op, id);
      }
      twin_view_.retire(op, cumulative_);
      twin_view_.retire(op, isolated_);
    }
  }

  /// The type of the twin's tensor `id`, with its implied scales if its match in the original holds
  /// floats.
  TensorInfo info_with_scales(TensorId id) const {
    TensorInfo info = twin_.info(id);
    if (implied_scales_.contains(id) && is_float(graph_.info(matches_[index_of(id)]).dtype)) {
      info.quantization = implied_scales_.at(id);
    }
    return info;
  }

  Tensor twin_value(const LiveTensors& run, TensorId id) const {
    return with_scales(run[id], info_with_scales(id).quantization);
  }

  /// The original's tensors that are needed to check the twin's tensor `id`.
  std::vector<TensorId> needed_for(TensorId id) const {
    const TensorId match = matches_[index_of(id)];
    if (match == TensorId::none || producers_[index_of(match)] < 0) return {match};
    std::vector<TensorId> ids = original_view_.at(producers_[index_of(match)]).inputs;
    ids.push_back(match);
    return ids;
  }

  /// Runs the original as far as `id`.
  const Tensor& original(TensorId id) {
    for (; next_op_ <= producers_[index_of(id)]; ++next_op_) {
      const OperatorView::Operator& own = original_view_.at(next_op_);
      if (!own.state.is_empty()) states_[next_op_] = original_host_.variables();
      original_view_.evaluate(next_op_, original_);
      if (!own.subgraphs.empty()) calls_[next_op_] = first_and_last(original_host_.take_calls());
      original_view_.retire(next_op_, original_);
    }
    return original_[id];
  }

  /// Checks the error of quantizing an input, which belongs to no operator of the original.
  void check_conversion(TensorId id, const Tensor& value, const Tensor& quantized) {
    const QuantizationLoss loss = measure_loss(value, quantized);
    if (loss.snr_db >= kPoorSnrDb) return;
    const double harm = sensitivity_->output_error(id, recast(quantized, value.info()));
    const std::string what = fmt::format(
        "{} does not suit the twin's quantization: {:.1f} dB, {:.0f}% clipped, {} levels used.\n"
        "Give inputs like those that the twin was calibrated on.",
        describe_tensor(graph_, id), loss.snr_db, 100 * loss.saturated, loss.levels);
    if (harm > kHarmfulOutputError && !tolerance_) {
      findings_.blame({DiffCause::input, {}, "the input " + what});
    } else {
      findings_.remark("input", "The input " + what);
    }
  }

  /// The result of a conversion that only the twin has, if that is all that reads `id`.
  TensorId converted(TensorId id) const {
    if (readers_.count(id) != 1 || std::ranges::count(twin_.outputs, id) > 0) return TensorId::none;
    const int reader = readers_.find(id)->second;
    if (!changes_only_the_type(twin_view_, reader)) return TensorId::none;
    const TensorId result = twin_view_.at(reader).outputs.front();
    return matches_[index_of(result)] == matches_[index_of(id)] ? result : TensorId::none;
  }

  void check_result(int twin_op, TensorId id) {
    const TensorId match = matches_[index_of(id)];
    const Tensor& value = original(match);
    const auto waiting = waiting_.extract(id);
    const int producer_op = waiting ? waiting.mapped() : twin_op;
    const TensorId next = is_float(twin_.info(id).dtype) ? converted(id) : TensorId::none;
    if (next != TensorId::none && !checked_.contains(match)) {
      // A float result that is quantized at once is checked after the conversion, rounding
      // included.
      waiting_[next] = producer_op;
      isolated_.hold(twin_view_.at(producer_op).inputs);
    } else {
      if (producers_[index_of(match)] < 0) {
        if (sensitivity_ != nullptr) check_conversion(match, value, twin_value(isolated_, id));
      } else if (checked_.insert(match).second) {
        check_operator(producer_op, id, match);
      }
      const Tensor given = recast(activate(match, value), info_with_scales(id));
      isolated_.put(id, with_scales(given, twin_.info(id).quantization));
    }
    if (waiting) isolated_.release(twin_view_.at(producer_op).inputs);
    original_.release(needed_for(id));
  }

  /// Evaluates `op` on the values that `twin_op` saw, so that the rounding of a tensor counts
  /// against its producer and not against its readers.
  LiveTensors evaluate_like(int op, int twin_op) {
    LiveTensors values(graph_, &spare_host_);
    if (states_.contains(op)) spare_host_.variables() = states_[op];
    const std::vector<TensorId>& twin_inputs = twin_view_.at(twin_op).inputs;
    for (const TensorId id : original_view_.at(op).inputs) {
      const auto seen = std::ranges::find_if(
          twin_inputs, [&](TensorId other) { return matches_[index_of(other)] == id; });
      values.put(id, seen == twin_inputs.end()
                         ? original_[id]
                         : recast(twin_value(isolated_, *seen), graph_.info(id)));
    }
    original_view_.evaluate(op, values);
    return values;
  }

  /// Checks each pair of subgraphs as separate models. For a quantized twin only the calling
  /// operator as a whole is checked.
  void check_nested(int op, int twin_op) {
    const auto calls = calls_.extract(op);
    const std::vector<size_t>& ours = original_view_.at(op).subgraphs;
    const std::vector<size_t>& theirs = twin_view_.at(twin_op).subgraphs;
    if (!calls || sensitivity_ != nullptr || ours.size() != theirs.size()) return;
    for (const ReferenceHost::Call& call : calls.mapped()) {
      const size_t other = theirs[std::ranges::find(ours, call.graph) - ours.begin()];
      if (port_mismatch(original_view_.module().graphs[call.graph],
                        twin_view_.module().graphs[other]))
        continue;
      const OperatorView subgraph(original_view_, call.graph, call.inputs);
      const OperatorView twin(twin_view_, other, call.inputs);
      if (subgraph.uses_resources() || twin.uses_resources()) continue;
      Findings inner(subgraph.graph());
      TwinCheck(subgraph, twin, call.inputs, tolerance_, nullptr, inner).check_operators();
      report_nested(original_view_, op, call.graph, inner, findings_);
    }
  }

  /// Applies the activation that a quantized twin has folded into the tensor `id`, if there is one.
  Tensor activate(TensorId id, const Tensor& value) {
    if (sensitivity_ == nullptr || !dropped_.contains(id)) return value;
    LiveTensors values(graph_, &spare_host_);
    values.put(id, value);
    original_view_.evaluate(dropped_.at(id), values);
    return values[original_view_.at(dropped_.at(id)).outputs[0]];
  }

  void check_operator(int twin_op, TensorId id, TensorId match) {
    const int op = producers_[index_of(match)];
    const std::span<const int> ops(&op, 1);
    const TensorInfo& info = graph_.info(match);
    findings_.annotate(ops, "the twin's " + describe_operator(twin_, twin_op));
    const Tensor run_on = recast(twin_value(cumulative_, id), info);
    findings_.record_cumulative(ops, compare(activate(match, original_[match]), run_on).error);
    check_nested(op, twin_op);

    LiveTensors expected = evaluate_like(op, twin_op);
    expected.put(match, activate(match, expected[match]));
    const Tensor own = twin_value(isolated_, id);
    const std::array actual = {recast(own, info)};
    const std::span<const TensorId> ids(&match, 1);
    CheckResult outcome;
    if (sensitivity_ != nullptr && !tolerance_) {
      // The bound that is shown is the noise that kPoorSnrDb allows, at the tensor's peak.
      outcome = check_tensor(graph_.tensor(match), expected[match], actual[0],
                             {.absolute = 0.1 * peak(expected[match])});
    } else {
      outcome = check_operator_outputs(original_view_, op, ids, expected, actual, tolerance_);
    }
    const std::string shapes = describe_shapes(ids, expected, actual);
    std::string what =
        describe_operator(graph_, op) + " gives another result in the twin." + shapes;
    if (sensitivity_ != nullptr && shapes.empty() &&
        actual[0].shape() == original_[match].shape()) {
      const QuantizationLoss loss = measure(match, expected[match], own);
      findings_.record_loss(op, loss);
      if (!tolerance_) outcome.status = grade(loss);
      what = fmt::format(
          "{} keeps {:.1f} dB in the twin, which alone moves an output by {:.1f}% "
          "of its peak.",
          describe_operator(graph_, op), loss.snr_db, 100 * loss.output_error);
    }
    findings_.record_isolated(ops, outcome);
    if (outcome.failed()) findings_.blame({DiffCause::op, {op}, what, std::move(outcome)});
  }

  /// Adds the operator's own error to the original's tensor, and lets the original run on.
  QuantizationLoss measure(TensorId match, const Tensor& expected, const Tensor& actual) {
    QuantizationLoss loss = measure_loss(expected, actual);
    if (std::isinf(loss.snr_db) && loss.snr_db > 0) return loss;
    Tensor changed = dequantize(original_[match]);
    const std::vector<double> wanted = real_values(expected);
    const std::vector<double> got = real_values(actual);
    const std::span<float> values = changed.mutable_values<float>();
    for (size_t i = 0; i < values.size(); ++i) values[i] += static_cast<float>(got[i] - wanted[i]);
    loss.output_error = sensitivity_->output_error(match, recast(changed, graph_.info(match)));
    return loss;
  }

  static DiffStatus grade(const QuantizationLoss& loss) {
    const bool is_poor = loss.snr_db < kPoorSnrDb;
    const bool is_harmful = loss.output_error > kHarmfulOutputError;
    if (is_poor && is_harmful) return DiffStatus::fail;
    return is_poor || is_harmful ? DiffStatus::warn : DiffStatus::ok;
  }

  void check_output(size_t i) {
    const TensorId id = graph_.outputs[i];
    const Tensor& expected = original(id);
    const Tensor actual = recast(cumulative_[twin_.outputs[i]], expected.info());
    CheckResult outcome =
        sensitivity_ != nullptr && !tolerance_
            ? check_tensor(graph_.tensor(id), expected, actual, {kLossyDriftLimit * peak(expected)})
            : DriftTracker(graph_, tolerance_, findings_).check_drift(id, expected, actual);
    findings_.record_output(i, outcome.error, peak(expected));
    if (!outcome.failed()) return;
    findings_.blame({DiffCause::drift,
                     {},
                     fmt::format("no operator fails alone, yet output {} drifts too far.", i),
                     std::move(outcome)});
  }

  const std::optional<Tolerance>& tolerance_;
  Findings& findings_;
  const OperatorView& original_view_;
  const OperatorView& twin_view_;
  const Graph& graph_;
  const Graph& twin_;
  /// By the twin's TensorId.
  std::vector<TensorId> matches_;
  std::map<TensorId, Quantization> implied_scales_;
  std::multimap<TensorId, int> readers_;
  /// By the result of a conversion, the twin's operator whose check waits for that result.
  std::map<TensorId, int> waiting_;
  /// By the original's TensorId.
  std::vector<int> producers_;
  std::set<TensorId> checked_;
  std::map<TensorId, int> dropped_;
  Sensitivity* sensitivity_;
  /// By the original's operator: the variables before it, and the calls that it made.
  std::map<int, Variables> states_;
  std::map<int, std::vector<ReferenceHost::Call>> calls_;

  ReferenceHost original_host_;
  ReferenceHost spare_host_;
  ReferenceHost cumulative_host_;
  ReferenceHost isolated_host_;
  LiveTensors original_;
  int next_op_ = 0;
  /// The twin's own run.
  LiveTensors cumulative_;
  /// A run of the twin in which each matched tensor, once checked, takes the original's value.
  LiveTensors isolated_;
};

}  // namespace

void check_twin(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings) {
  const OperatorView original(comparison.program);
  const OperatorView twin(compile_twin(comparison));
  if (const auto problem = port_mismatch(original.graph(), twin.graph())) {
    fail(ErrorCode::invalid_argument, "the candidate is no twin: {}", *problem);
  }
  std::optional<Sensitivity> sensitivity;
  if (is_lossy(original.module(), twin.module())) {
    sensitivity.emplace(comparison.program, inputs);
  }
  TwinCheck(original, twin, inputs, comparison.tolerance, sensitivity ? &*sensitivity : nullptr,
            findings)
      .run();
}

}  // namespace ferrule::verify
