// Compares a model with an edited or quantized twin, both on the reference.

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/fail.h"
#include "runtime/program_impl.h"
#include "tensor/convert.h"
#include "verify/drift.h"
#include "verify/quantization_loss.h"
#include "verify/trials.h"
#include "verify/twin_match.h"

namespace ferrule::verify {
namespace {

// No bound can be derived for a twin that is meant to differ. An operator fails when it keeps less
// than about three bits of its result and that alone moves an output by a tenth of its peak.
constexpr double kPoorSnrDb = 20;
constexpr double kHarmfulOutputError = 0.1;
constexpr double kLossyDriftLimit = 0.25;

/// The types in which a graph holds real numbers.
std::set<DType> number_types(const Graph& graph) {
  std::set<DType> types;
  for (const TensorDef& tensor : graph.tensors) {
    if (is_float(tensor.info.dtype) || tensor.info.is_quantized()) types.insert(tensor.info.dtype);
  }
  return types;
}

Program compile_twin(const Comparison& comparison) {
  const ProgramImpl& program = comparison.program.impl();
  CompileOptions options{.backend = "reference", .signature = program.options().signature};
  const Program unshaped = comparison.twin->compile(options);
  const size_t count = std::min(program.inputs().size(), unshaped.inputs().size());
  for (size_t i = 0; i < count; ++i) {
    const TensorSpec& input = program.inputs()[i];
    if (program.options().shapes.contains(input.name)) {
      options.shapes[unshaped.inputs()[i].name] = input.info.shape;
    }
  }
  return options.shapes.empty() ? unshaped : comparison.twin->compile(options);
}

std::vector<Tensor> recast_inputs(std::span<const Tensor> inputs, const Graph& twin) {
  std::vector<Tensor> recast_values;
  recast_values.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    recast_values.push_back(recast(inputs[i], twin.info(twin.inputs[i])));
  }
  return recast_values;
}

class TwinTrial {
 public:
  TwinTrial(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings)
      : tolerance_(comparison.tolerance),
        findings_(findings),
        twin_program_(compile_twin(comparison)),
        graph_(*comparison.program.impl().main_plan().graph),
        twin_(*twin_program_.impl().main_plan().graph),
        matches_(match_tensors(graph_, twin_)),
        producers_(graph_.tensors.size(), NodeId::none),
        original_(graph_, inputs),
        cumulative_(twin_, recast_inputs(inputs, twin_)),
        isolated_(twin_, recast_inputs(inputs, twin_)) {
    if (number_types(graph_) != number_types(twin_))
      sensitivity_.emplace(comparison.program, inputs);
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      for (const TensorId id : graph_.nodes[i].outputs) {
        producers_[index_of(id)] = static_cast<NodeId>(i);
      }
    }
    for (const Node& node : twin_.nodes) {
      for (const TensorId id : node.outputs) original_.hold(needed_for(id));
    }
  }

  void run() {
    for (size_t i = 0; sensitivity_ && i < graph_.inputs.size(); ++i) {
      check_conversion(graph_.inputs[i], original_[graph_.inputs[i]], isolated_[twin_.inputs[i]]);
    }
    for (const Node& node : twin_.nodes) {
      cumulative_.evaluate(node);
      isolated_.evaluate(node);
      for (const TensorId id : node.outputs) {
        if (matches_[index_of(id)] != TensorId::none) check_result(node, id);
      }
      cumulative_.retire(node);
      isolated_.retire(node);
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) check_output(i);
  }

 private:
  /// The original's tensors that checking the twin's `id` takes.
  std::vector<TensorId> needed_for(TensorId id) const {
    const TensorId match = matches_[index_of(id)];
    if (match == TensorId::none || producers_[index_of(match)] == NodeId::none) return {match};
    std::vector<TensorId> ids = graph_.node(producers_[index_of(match)]).inputs;
    ids.push_back(match);
    return ids;
  }

  /// Runs the original as far as `id`.
  const Tensor& original(TensorId id) {
    for (; next_node_ <= static_cast<int>(producers_[index_of(id)]); ++next_node_) {
      original_.evaluate(graph_.node(NodeId{next_node_}));
      original_.retire(graph_.node(NodeId{next_node_}));
    }
    return original_[id];
  }

  /// An error that no operator of the original answers for: that of quantizing an input.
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

  void check_result(const Node& twin_node, TensorId id) {
    const TensorId match = matches_[index_of(id)];
    const Tensor& value = original(match);
    if (producers_[index_of(match)] == NodeId::none) {
      if (sensitivity_) check_conversion(match, value, isolated_[id]);
    } else if (checked_.insert(match).second) {
      check_operator(twin_node, id, match);
    }
    isolated_.put(id, recast(value, twin_.info(id)));
    original_.release(needed_for(id));
  }

  /// Evaluates `node` on the values that `twin_node` saw, so that the rounding of a tensor counts
  /// against its producer and not against its readers.
  LiveTensors evaluate_like(const Node& node, const Node& twin_node) const {
    LiveTensors values(graph_);
    for (const TensorId id : node.inputs) {
      if (id == TensorId::none || graph_.tensor(id).constant) continue;
      const auto seen = std::ranges::find_if(twin_node.inputs, [&](TensorId other) {
        return other != TensorId::none && matches_[index_of(other)] == id;
      });
      values.put(id, seen == twin_node.inputs.end() ? original_[id]
                                                    : recast(isolated_[*seen], graph_.info(id)));
    }
    values.evaluate(node);
    return values;
  }

  void check_operator(const Node& twin_node, TensorId id, TensorId match) {
    const NodeId& producer = producers_[index_of(match)];
    const int op = graph_.node(producer).source_op;
    const std::span<const int> ops(&op, 1);
    const TensorInfo& info = graph_.info(match);
    findings_.annotate(ops, "the twin's " + describe_operator(twin_, twin_node.source_op));
    findings_.record_cumulative(ops,
                                compare(original_[match], recast(cumulative_[id], info)).error);

    const LiveTensors expected = evaluate_like(graph_.node(producer), twin_node);
    const Tensor actual = recast(isolated_[id], info);
    Judgement judgement;
    if (sensitivity_ && !tolerance_) {
      // The bound that is shown is the noise that kPoorSnrDb allows, at the tensor's peak.
      judgement = judge_tensor(graph_.tensor(match), expected[match], actual,
                               {.absolute = 0.1 * peak(expected[match])});
    } else {
      judgement = judge_group({std::span(&producer, 1), std::span(&match, 1)}, expected,
                              std::span(&actual, 1), tolerance_);
    }
    std::string what = describe_operator(graph_, op) + " gives another result in the twin.";
    if (sensitivity_) {
      const QuantizationLoss loss = measure(match, expected[match], isolated_[id]);
      findings_.record_loss(op, loss);
      if (!tolerance_) judgement.status = grade(loss);
      what = fmt::format(
          "{} keeps {:.1f} dB in the twin, which alone moves an output by {:.1f}% "
          "of its peak.",
          describe_operator(graph_, op), loss.snr_db, 100 * loss.output_error);
    }
    findings_.record_isolated(ops, judgement);
    if (judgement.failed()) findings_.blame({DiffCause::op, {op}, what, std::move(judgement)});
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
    Judgement judgement =
        sensitivity_ && !tolerance_
            ? judge_tensor(graph_.tensor(id), expected, actual, {kLossyDriftLimit * peak(expected)})
            : DriftWatch(graph_, tolerance_, findings_).judge(id, expected, actual);
    findings_.record_output(i, judgement.error, peak(expected));
    if (!judgement.failed()) return;
    findings_.blame({DiffCause::drift,
                     {},
                     fmt::format("no operator fails alone, yet output {} drifts too far.", i),
                     std::move(judgement)});
  }

  const std::optional<Allowance>& tolerance_;
  Findings& findings_;
  Program twin_program_;
  const Graph& graph_;
  const Graph& twin_;
  /// By the twin's TensorId.
  std::vector<TensorId> matches_;
  /// By the original's TensorId.
  std::vector<NodeId> producers_;
  std::set<TensorId> checked_;
  /// There only when the twin holds its numbers in other types, and so is meant to differ.
  std::optional<Sensitivity> sensitivity_;

  LiveTensors original_;
  int next_node_ = 0;
  /// The twin's own run.
  LiveTensors cumulative_;
  /// A run of the twin in which each matched tensor, once checked, takes the original's value.
  LiveTensors isolated_;
};

}  // namespace

void try_twin(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings) {
  TwinTrial(comparison, inputs, findings).run();
}

}  // namespace ferrule::verify
