#include "diff/twin/exclusion_advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "base/fail.h"
#include "compiler/program_impl.h"
#include "diff/per_operator/submodel.h"
#include "diff/report/verdict.h"
#include "diff/twin/mixed_model.h"
#include "diff/twin/output_error.h"
#include "diff/twin/quantization_loss.h"
#include "diff/twin/twin_setup.h"
#include "runtime/execution_impl.h"

namespace ferrule::verify {
namespace {

/// The output error at which a list will do. It leaves a margin to the limit of a twin's drift,
/// since a new calibration rounds a little differently.
constexpr double kRestored = 0.2;
/// A list is worth a few more operators if they bring the error down to this.
constexpr double kWellRestored = 0.1;
constexpr int kMostExtraGroups = 4;
/// An operator leaves the list if that costs less output error than this.
constexpr double kNegligibleGain = 0.03;
/// Each try runs the model on every sample.
constexpr size_t kMostTriedRemovals = 64;

using OpSet = std::set<int>;

/// The two models, for inputs of one shape.
struct ShapedPair {
  explicit ShapedPair(const Comparison& comparison)
      : program(comparison.program),
        original(program),
        twin(compile_twin(comparison)),
        mixer(original, twin) {}

  Program program;
  OperatorView original;
  OperatorView twin;
  Mixer mixer;
};

/// Runs the twin with some operators in float, on the inputs of every trial.
class ExclusionTest {
 public:
  ExclusionTest(const Comparison& comparison, int first_trial)
      : comparison_(comparison), order_(static_cast<size_t>(comparison.trials)) {
    std::iota(order_.begin(), order_.end(), 0);
    std::swap(order_.front(), order_[static_cast<size_t>(first_trial)]);
  }

  /// The largest output error. It stops at the first trial that is beyond kRestored.
  double error(const OpSet& excluded) {
    if (errors_.contains(excluded)) return errors_.at(excluded);
    mixed_.reset();
    double largest = 0;
    for (int& trial : order_) {
      largest = std::max(largest, error_in(trial, excluded));
      if (largest <= kRestored) continue;
      std::swap(trial, order_.front());  // It will likely fail the next list too.
      break;
    }
    return errors_[excluded] = largest;
  }

 private:
  double error_in(int number, const OpSet& excluded) {
    const Trial trial = make_trial(comparison_, number);
    if (!pair_ || shapes_of(trial.inputs) != shapes_) {
      mixed_.reset();
      pair_ = std::make_unique<ShapedPair>(trial.comparison);
      shapes_ = shapes_of(trial.inputs);
    }
    const Sensitivity expected(pair_->program, pair_->original, trial.inputs);
    if (!mixed_) compile_mixed(excluded, expected.watched());
    Execution execution(*mixed_);
    execution.impl().host().repeat_draws();
    for (size_t i = 0; i < trial.inputs.size(); ++i) {
      execution.set_input(static_cast<int>(i), recast(trial.inputs[i], mixed_->inputs()[i].info));
    }
    execution.run();
    double largest = 0;
    for (size_t i = 0; i < positions_.size(); ++i) {
      const Tensor& actual = execution.output(static_cast<int>(i));
      largest = std::max(largest, share_of(expected.scale(positions_[i]), actual));
    }
    return largest;
  }

  void compile_mixed(OpSet excluded, std::span<const TensorId> watched) {
    // What is folded, and so what is matched, can depend on the shapes.
    std::erase_if(excluded, [&](int op) { return !pair_->mixer.can_exclude(op); });
    Mixer::Mixed mixed = pair_->mixer.mix(excluded, watched);
    const CompileOptions& options = comparison_.program.impl().options();
    mixed_ = mixed.model.compile({.threads = comparison_.program.threads(),
                                  .max_memory = options.max_memory,
                                  .max_iterations = options.max_iterations});
    positions_ = std::move(mixed.positions);
  }

  double share_of(const OutputScale& scale, const Tensor& actual) const {
    const Tensor value = recast(actual, scale.expected().info());
    if (!comparison_.tolerance) return scale.drift(value);
    const bool is_within =
        compare(scale.expected(), scale.without_padding(value), *comparison_.tolerance).wrong == 0;
    return is_within ? 0 : std::numeric_limits<double>::infinity();
  }

  const Comparison& comparison_;
  std::vector<int> order_;
  std::map<OpSet, double> errors_;
  /// For the shapes of the last trial.
  std::vector<Shape> shapes_;
  std::unique_ptr<ShapedPair> pair_;
  std::optional<Program> mixed_;
  std::vector<size_t> positions_;
};

/// Lists of growing length, each of which leaves one more of the harmful operators in float.
class Candidates {
 public:
  Candidates(const Comparison& comparison, const DiffReport& report, const Mixer& mixer) {
    for (const OperatorDiff* op : rank_by_loss(report)) {
      const OpSet group = mixer.float_group(op->index);
      // With the user's tolerance, any operator may fail without harm to the outputs.
      if (op->status == DiffStatus::fail && !comparison.tolerance) {
        if (group.contains(op->index)) required_.insert(op->index);
        // Its readers can stay quantized only if its weights may be to blame, and not its result.
        if (!mixer.has_weights(op->index) || op->quantization->snr_db < kLostSnrDb) {
          required_.insert(group.begin(), group.end());
        }
        first_.insert(group.begin(), group.end());
      } else if (!group.empty() && op->quantization->output_error > 0) {
        groups_.push_back(group);
      }
    }
  }

  int count() const { return static_cast<int>(groups_.size()) + 1; }
  OpSet operator[](int position) const {
    OpSet ops = first_;
    for (const OpSet& group : groups_ | std::views::take(position)) {
      ops.insert(group.begin(), group.end());
    }
    return ops;
  }
  /// Whether the twin would fail again with this operator quantized, whatever its outputs.
  bool is_required(int op) const { return required_.contains(op); }

 private:
  OpSet first_;
  OpSet required_;
  std::vector<OpSet> groups_;
};

std::optional<OpSet> find_first_that_restores(const Candidates& lists, ExclusionTest& test) {
  const auto restores = [&](int at) {
    return !lists[at].empty() && test.error(lists[at]) <= kRestored;
  };
  const int last = lists.count() - 1;
  int low = 0;
  int high = 0;
  while (!restores(high)) {
    if (high == last) return std::nullopt;
    low = high + 1;
    high = std::min(last, 2 * high + 1);
  }
  const int first = bisect(low, high, restores);
  for (int at = first; at <= std::min(last, first + kMostExtraGroups); ++at) {
    if (test.error(lists[at]) <= kWellRestored) return lists[at];
  }
  return lists[first];
}

/// Tries to do without each operator, from the least harmful up.
OpSet shorten(OpSet list, const Candidates& lists, const DiffReport& report, ExclusionTest& test) {
  const double limit = std::min(kRestored, test.error(list) + kNegligibleGain);
  std::vector<int> order(list.begin(), list.end());
  std::erase_if(order, [&](int op) { return lists.is_required(op); });
  std::ranges::stable_sort(order, {}, [&](int op) {
    return report.ops[static_cast<size_t>(op)]
        .quantization.value_or(QuantizationLoss{})
        .output_error;
  });
  for (const int op : order | std::views::take(kMostTriedRemovals)) {
    list.erase(op);
    if (list.empty() || test.error(list) > limit) list.insert(op);
  }
  return list;
}

/// The name by which the quantizer knows the operator.
std::string name_for_quantizer(const ShapedPair& pair, int op) {
  const Graph& graph = pair.original.graph();
  const SourceOperator& own = graph.operators[static_cast<size_t>(op)];
  if (pair.original.module().format != "onnx") return graph.tensor(own.outputs[0]).name;
  // Dynamic quantization first turns a Gemm into a MatMul, under a new name.
  const auto is_renamed = [&](const SourceOperator& other) {
    return other.name == own.name + "_MatMul_quant";
  };
  return own.type == "Gemm" && std::ranges::any_of(pair.twin.graph().operators, is_renamed)
             ? own.name + "_MatMul"
             : own.name;
}

std::string write_advice(const Comparison& comparison, const ShapedPair& pair, const OpSet& list,
                         double error, DiffReport& report) {
  const std::string effect = fmt::format(
      "With {} in float, the outputs come back to within {}{}.",
      list.size() == 1 ? "1 operator" : fmt::format("{} operators", list.size()),
      comparison.tolerance ? "the tolerance" : fmt::format("{:.1f}% of their scale", 100 * error),
      comparison.trials > 1 ? " on all inputs" : "");
  std::vector<std::string> names;
  std::vector<std::string> quoted;
  for (const int op : list) {
    quoted.push_back(quote(names.emplace_back(name_for_quantizer(pair, op))));
  }
  if (std::ranges::count(names, "") > 0) {
    return fmt::format(
        "{} Their numbers are {}.\nThe quantizer excludes nodes by name, and not all of these "
        "have one. Name the float model's nodes, and quantize it again.",
        effect, fmt::join(list, ", "));
  }
  report.nodes_to_exclude = std::move(names);
  return fmt::format(
      "{} Quantize again, and add to any nodes that you exclude already:\n{}=[{}]", effect,
      pair.original.module().format == "onnx" ? "nodes_to_exclude" : "denylisted_nodes",
      fmt::join(quoted, ", "));
}

/// Whether `list` leaves none of the operators that the twin changes.
bool excludes_everything(const OpSet& list, const DiffReport& report, const Mixer& mixer) {
  return std::ranges::all_of(report.ops, [&](const OperatorDiff& op) {
    return list.contains(op.index) || !op.quantization || !mixer.can_exclude(op.index) ||
           op.quantization->output_error == 0;
  });
}

}  // namespace

void advise_exclusions(const Comparison& comparison, Findings& findings) {
  DiffReport& report = findings.report();
  const Module& module = comparison.program.impl().model().module();
  if (report.ok || report.cause == DiffCause::input || rank_by_loss(report).empty() ||
      !has_integer_numbers(comparison.twin->module()) ||
      (module.format != "onnx" && module.format != "tflite")) {
    return;
  }
  const int trial = findings.fault()->trial;
  const ShapedPair pair(make_trial(comparison, trial).comparison);
  const Candidates lists(comparison, report, pair.mixer);
  ExclusionTest test(comparison, trial);
  const std::optional<OpSet> found = find_first_that_restores(lists, test);
  if (!found) {
    return findings.advise("No list of nodes to exclude brings the outputs back.");
  }
  const OpSet list = shorten(*found, lists, report, test);
  std::string text = write_advice(comparison, pair, list, test.error(list), report);
  if (excludes_everything(list, report, pair.mixer)) {
    text.insert(0, "No shorter list does it than that of every operator that loses anything.\n");
  }
  findings.advise(std::move(text));
}

}  // namespace ferrule::verify
