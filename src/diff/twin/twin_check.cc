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
#include "diff/twin/output_error.h"
#include "diff/twin/quantization_loss.h"
#include "diff/twin/twin_match.h"
#include "diff/twin/twin_setup.h"
#include "tensor/convert.h"

namespace ferrule::verify {
namespace {

/// No bound can be derived for a twin that is meant to differ, so these are a matter of choice. All
/// but the first are output errors.
struct LossLimits {
  double poor_snr_db;
  /// Below this, a poor result does not matter.
  double noticeable;
  double harmful;
  double drift;
};

/// A result is poor when it keeps less than about three bits.
constexpr LossLimits kIntegerLimits{20, 0.02, 0.1, 0.25};
/// Narrower floats keep eight bits or more of every value, so a sound twin loses far less.
constexpr LossLimits kFloatLimits{35, 0.002, 0.01, 0.1};

DiffStatus grade(const QuantizationLoss& loss, const LossLimits& limits) {
  const double harm = loss.output_error;
  const bool is_poor = loss.snr_db < limits.poor_snr_db;
  const bool is_lost = loss.snr_db < kLostSnrDb;
  if (harm > (is_lost ? limits.noticeable : is_poor ? limits.harmful : limits.drift)) {
    return DiffStatus::fail;
  }
  return harm > (is_poor ? limits.noticeable : limits.harmful) ? DiffStatus::warn : DiffStatus::ok;
}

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
        limits_(has_integer_numbers(twin.module()) ? kIntegerLimits : kFloatLimits),
        padding_(find_padding(graph_, inputs)),
        original_host_(original.compiler()),
        spare_host_(original.compiler()),
        cumulative_host_(twin.compiler()),
        isolated_host_(twin.compiler()),
        original_(graph_, inputs, &original_host_),
        cumulative_(twin_, recast_inputs(inputs, twin_), &cumulative_host_),
        isolated_(twin_, recast_inputs(inputs, twin_), &isolated_host_) {
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const TensorId decided = logits_of_class(graph_, graph_.outputs[i]);
      outputs_by_logits_.emplace(decided, i);
      outputs_by_logits_.emplace(
          logits_of_distribution(graph_, decided == TensorId::none ? graph_.outputs[i] : decided),
          i);
    }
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
    const QuantizationLoss loss =
        measure_loss(value, Parts(original_view_.labels(id), value), quantized);
    if (loss.snr_db >= limits_.poor_snr_db) return;
    const double harm = sensitivity_->output_error(id, recast(quantized, value.info()));
    const std::string what = fmt::format(
        "{} does not suit the twin's quantization: {:.1f} dB, {:.0f}% clipped, {} levels used.\n"
        "Give inputs like those that the twin was calibrated on.",
        describe_tensor(graph_, id), loss.snr_db, 100 * loss.saturated, loss.levels);
    if (harm > limits_.harmful && !tolerance_) {
      findings_.blame({DiffCause::input, {}, "the input " + what});
    } else {
      findings_.remark("input", "The input " + what);
    }
  }

  /// The result of a conversion, if that is all that reads `id`.
  TensorId sole_conversion(TensorId id) const {
    if (readers_.count(id) != 1 || std::ranges::count(twin_.outputs, id) > 0) return TensorId::none;
    const int reader = readers_.find(id)->second;
    return changes_only_the_type(twin_view_, reader) ? twin_view_.at(reader).outputs.front()
                                                     : TensorId::none;
  }

  /// What a conversion that only the twin has makes of `id`, if that is all that reads it. Integers
  /// that have no match are followed until they are floats again.
  TensorId converted(TensorId id) const {
    TensorId result = sole_conversion(id);
    if (result != TensorId::none && matches_[index_of(result)] == TensorId::none) {
      result = sole_conversion(result);
    }
    const bool is_same =
        result != TensorId::none && matches_[index_of(result)] == matches_[index_of(id)];
    return is_same ? result : TensorId::none;
  }

  void check_result(int twin_op, TensorId id) {
    const TensorId match = matches_[index_of(id)];
    const Tensor& value = original(match);
    const auto waiting = waiting_.extract(id);
    const int producer_op = waiting ? waiting.mapped() : twin_op;
    const TensorId next =
        is_float(twin_.info(id).dtype) && !waiting ? converted(id) : TensorId::none;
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
      first_stored_.emplace(match, info_with_scales(id));
      const Tensor given = recast(activate(match, value), info_with_scales(id));
      isolated_.put(id, with_scales(given, twin_.info(id).quantization));
    }
    if (waiting) isolated_.release(twin_view_.at(producer_op).inputs);
    original_.release(needed_for(id));
  }

  /// Evaluates `op` on the values that `twin_op` saw, so that the rounding of a tensor counts
  /// against its producer and not against its readers. A later change of its scale is made for a
  /// reader, and counts against that.
  LiveTensors evaluate_like(int op, int twin_op) {
    LiveTensors values(graph_, &spare_host_);
    if (states_.contains(op)) spare_host_.variables() = states_[op];
    const std::vector<TensorId>& twin_inputs = twin_view_.at(twin_op).inputs;
    for (const TensorId id : original_view_.at(op).inputs) {
      const auto seen = std::ranges::find_if(
          twin_inputs, [&](TensorId other) { return matches_[index_of(other)] == id; });
      if (seen == twin_inputs.end()) {
        values.put(id, original_[id]);
      } else if (sensitivity_ != nullptr && first_stored_.contains(id) &&
                 info_with_scales(*seen).is_quantized()) {
        values.put(id, recast(recast(original_[id], first_stored_.at(id)), graph_.info(id)));
      } else {
        values.put(id, recast(twin_value(isolated_, *seen), graph_.info(id)));
      }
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
    if (sensitivity_ != nullptr) check_logits(match, run_on);
    check_nested(op, twin_op);

    LiveTensors expected = evaluate_like(op, twin_op);
    expected.put(match, activate(match, expected[match]));
    const Tensor own = twin_value(isolated_, id);
    const std::array actual = {recast(own, info)};
    const std::span<const TensorId> ids(&match, 1);
    const std::string shapes = describe_shapes(ids, expected, actual);
    Fault fault{DiffCause::op,
                {op},
                describe_operator(graph_, op) + " gives another result in the twin." + shapes};
    const bool is_graded =
        sensitivity_ != nullptr && shapes.empty() && actual[0].shape() == original_[match].shape();
    if (!is_graded || tolerance_) {
      fault.evidence =
          check_operator_outputs(original_view_, op, ids, expected, actual, tolerance_);
    }
    if (is_graded) grade_operator(match, expected[match], own, fault);
    findings_.record_isolated(ops, fault.evidence);
    // A small error that the model amplifies has no element to point at.
    if (is_graded && !fault.evidence.map) fault.evidence.worst.reset();
    if (fault.evidence.failed()) findings_.blame(std::move(fault));
  }

  /// Records what quantizing the producer of `match` costs, and puts the outcome in `fault`.
  void grade_operator(TensorId match, const Tensor& expected, const Tensor& actual, Fault& fault) {
    const int op = fault.ops.front();
    const Labels labels = original_view_.labels(match);
    const Parts parts(labels, expected);
    QuantizationLoss loss = measure_loss(expected, parts, actual);
    if (!std::isinf(loss.snr_db) || loss.snr_db < 0) {
      const bool has_coarse_scores = labels.has(Labels::kScores) && actual.info().is_quantized() &&
                                     actual.quantization().scale() > kCoarsestScoreStep;
      loss.output_error =
          sensitivity_->output_error(match, with_error(match, expected, actual), has_coarse_scores);
    }
    findings_.record_loss(op, loss);
    fault.harm = loss.output_error;
    fault.what = fmt::format(
        "{} keeps {:.1f} dB{} in the twin, which alone moves an output by {:.1f}% of its scale.",
        describe_operator(graph_, op), loss.snr_db,
        parts.count() > 1 ? " of one part of its result" : "", 100 * loss.output_error);
    if (tolerance_) return;
    // The bound that is shown is the noise of a poor result, at the peak of each part.
    const double noise = std::pow(10, -limits_.poor_snr_db / 20);
    fault.evidence =
        check_tensor(graph_.tensor(match), expected, recast(actual, graph_.info(match)),
                     parts.tolerance([&](const Parts::Part& part) { return noise * part.peak; }));
    fault.evidence.status = grade(loss, limits_);
  }

  /// The original's tensor with the operator's own error added.
  Tensor with_error(TensorId match, const Tensor& expected, const Tensor& actual) const {
    Tensor changed = dequantize(original_[match]);
    const std::vector<double> wanted = real_values(expected);
    const std::vector<double> got = real_values(actual);
    const std::span<float> values = changed.mutable_values<float>();
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] =
          static_cast<float>(std::isfinite(wanted[i]) ? values[i] + (got[i] - wanted[i]) : got[i]);
    }
    return recast(changed, graph_.info(match));
  }

  /// If a softmax or an argmax makes an output of `id`, checks the twin's `value` of it too.
  void check_logits(TensorId id, const Tensor& value) {
    const auto [first, last] = outputs_by_logits_.equal_range(id);
    for (auto at = first; !tolerance_ && at != last; ++at) {
      const size_t i = at->second;
      check_lossy_output(i, id, original_[id], value);
      judged_by_logits_.insert(i);
    }
  }

  void check_output(size_t i) {
    const TensorId id = graph_.outputs[i];
    const Tensor& expected = original(id);
    const Tensor actual = recast(cumulative_[twin_.outputs[i]], expected.info());
    if (judged_by_logits_.contains(i) && logits_of_class(graph_, id) != TensorId::none) {
      if (same_bytes(expected, actual)) return;
      findings_.remark("class", fmt::format("Output {} has other classes in the twin; it is judged "
                                            "by the logits behind them.",
                                            i));
    } else if (sensitivity_ != nullptr && !tolerance_) {
      check_lossy_output(i, id, expected, actual);
    } else {
      CheckResult outcome =
          DriftTracker(graph_, tolerance_, findings_).check_drift(id, expected, actual);
      findings_.record_output(i, outcome.error, peak(expected));
      if (outcome.failed()) blame_drift(i, std::move(outcome));
    }
  }

  void check_lossy_output(size_t i, TensorId id, const Tensor& expected, const Tensor& actual) {
    const OutputScale scale(original_view_.labels(id), expected, padding_);
    const OutputScale::Difference difference = scale.measure(actual);
    if (id == graph_.outputs[i] || logits_of_class(graph_, graph_.outputs[i]) == id) {
      findings_.record_output(i, difference.error, difference.peak, scale.has_several_parts());
    }
    const bool has_logits = judged_by_logits_.contains(i) || id != graph_.outputs[i];
    if ((has_logits ? scale.drift(actual) : difference.share) <= limits_.drift) return;
    blame_drift(i, check_tensor(graph_.tensor(id), scale.expected(), scale.without_padding(actual),
                                scale.tolerance(limits_.drift)));
  }

  void blame_drift(size_t output, CheckResult evidence) {
    findings_.blame({DiffCause::drift,
                     {},
                     fmt::format("no operator fails alone, yet output {} drifts too far.", output),
                     std::move(evidence)});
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
  /// The type in which the twin held a tensor when it was checked.
  std::map<TensorId, TensorInfo> first_stored_;
  std::map<TensorId, int> dropped_;
  Sensitivity* sensitivity_;
  LossLimits limits_;
  std::optional<Tensor> padding_;
  /// The positions of the outputs that a softmax or an argmax makes of a tensor.
  std::multimap<TensorId, size_t> outputs_by_logits_;
  std::set<size_t> judged_by_logits_;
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
    sensitivity.emplace(comparison.program, original, inputs);
  }
  TwinCheck(original, twin, inputs, comparison.tolerance, sensitivity ? &*sensitivity : nullptr,
            findings)
      .run();
}

}  // namespace ferrule::verify
