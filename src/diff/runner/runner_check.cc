// Checks an outside runtime with few calls, since each may start a process or reach a device.
//
// One call runs the model as it is. A few more return every inner tensor, and the reference is
// evaluated on the inputs that the runner gave each operator. Only an operator that fails there is
// extracted and run alone. A QDQ group counts as one operator, and is checked at its last.

#include "diff/runner/runner_check.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "compiler/program_impl.h"
#include "diff/core/drift.h"
#include "diff/core/reference_host.h"
#include "diff/per_operator/operator_check.h"
#include "diff/per_operator/submodel.h"
#include "diff/runner/near_ties.h"
#include "diff/runner/qdq_groups.h"
#include "graph/calls.h"
#include "ops/control/random.h"

namespace ferrule::verify {
namespace {

/// The most bytes of inner tensors to ask for in one call.
constexpr size_t kBytesPerCall = size_t{24} << 20;
/// A submodel is built in memory, so it also ends after this many bytes of weights.
constexpr size_t kWeightBytesPerCall = size_t{256} << 20;
/// Runtimes may flush denormals to zero. That moves each term of a sum by up to 2^-126 times its
/// other factor, for which this leaves 2^26 in all.
constexpr double kFlushFloor = 0x1p-100;

bool draws_numbers(const Module& module, const Node& node) {
  return node.op.is<ops::RandomKey>() ||
         std::ranges::any_of(called_graphs(node), [&](size_t number) {
           return std::ranges::any_of(module.graphs[number].nodes, [&](const Node& inner) {
             return draws_numbers(module, inner);
           });
         });
}

class RunnerCheck {
 public:
  /// `findings` belong to the graph of `view`, which may be a subgraph. `runner_error` belongs to
  /// the whole comparison.
  RunnerCheck(const Comparison& comparison, const OperatorView& view,
              std::span<const Tensor> inputs, Findings& findings,
              std::optional<std::string>& runner_error)
      : comparison_(comparison),
        view_(view),
        inputs_(inputs),
        graph_(view.graph()),
        count_(view.count()),
        groups_(view),
        ties_(view, inputs),
        findings_(findings),
        runner_error_(runner_error),
        host_(view.compiler()),
        candidate_host_(view.compiler()),
        reference_(graph_, inputs, &host_),
        candidate_(graph_, inputs, &candidate_host_),
        drift_(graph_, comparison.tolerance, findings,
               [this](TensorId id, const Tensor& expected, const Tensor& actual) {
                 const bool is_output = std::ranges::count(graph_.outputs, id) > 0;
                 return ties_.explain(id, expected, actual, is_output ? &candidate_[id] : nullptr);
               }) {
    for (LiveTensors* side : {&reference_, &candidate_}) {
      view.hold_inputs(*side);
      // An operator that may assign variables can be included in any later submodel that reads
      // them, so its inputs are kept.
      for (int op = 0; op < count_; ++op) {
        const OperatorView::Operator& own = view.at(op);
        if (!own.state.writes.empty() || !own.subgraphs.empty()) side->hold(own.inputs);
        side->hold(group_inputs(op));
      }
    }
  }

  void run() {
    const LiveTensors whole = run_whole_model();
    if (!check_operators()) return;
    std::optional<Fault> drift =
        drift_.check_outputs(reference_.graph().outputs, reference_,
                             view_.module().has_random_operators ? candidate_ : whole);
    if (!drift || (findings_.fault() && !findings_.fault()->ops.empty())) return;
    // Returning every tensor stops the runner from fusing. If the drift then disappears, a fusion
    // caused it, and not accumulated rounding.
    const bool still_drifts = std::ranges::any_of(graph_.outputs, [&](TensorId id) {
      return drift_.check_drift(id, reference_[id], candidate_[id]).failed();
    });
    findings_.blame(still_drifts ? std::move(*drift) : find_fusion().value_or(*drift));
  }

 private:
  /// What the members of the operator's group read. A submodel of it needs those too.
  std::vector<TensorId> group_inputs(int op) const {
    std::vector<TensorId> ids;
    for (const int member : groups_.members(op)) {
      ids.insert(ids.end(), view_.at(member).inputs.begin(), view_.at(member).inputs.end());
    }
    return ids;
  }

  /// Returns false if it stops early because the two sides differ in a shape.
  bool check_operators() {
    bool shapes_agree = true;
    for (int begin = 0; shapes_agree && begin < count_;) {
      const int end = run_with_inner_outputs(begin);
      for (; shapes_agree && begin < end; ++begin) shapes_agree = check_operator(begin);
    }
    if (wrong_in_context_ && (!findings_.fault() || findings_.fault()->ops.empty())) {
      findings_.blame(std::move(*wrong_in_context_));
    }
    return shapes_agree;
  }

  std::vector<Tensor> call(const std::string& what, std::span<const std::byte> file,
                           const std::vector<Tensor>& inputs, std::span<const TensorId> ids) const {
    try {
      std::vector<Tensor> outputs = comparison_.runner(file, inputs);
      if (outputs.size() != ids.size()) {
        fail(ErrorCode::io, "it wrote {} outputs, not {}", outputs.size(), ids.size());
      }
      for (size_t i = 0; i < ids.size(); ++i) {
        TensorInfo info = graph_.info(ids[i]);
        if (graph_.tensor(ids[i]).dynamic) info.shape = outputs[i].shape();
        if (outputs[i].shape() != info.shape || outputs[i].dtype() != info.dtype) {
          fail(ErrorCode::io, "it wrote a wrong {}: output {} is {} and must be {}",
               outputs[i].shape() != info.shape ? "shape" : "type", i, to_string(outputs[i].info()),
               to_string(info));
        }
        outputs[i] = Tensor::from_bytes(info, outputs[i].bytes());
      }
      return outputs;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::io) throw;
      runner_error_ = fmt::format("on {}{}, {}", what, subgraph_suffix(), error.what());
      throw;
    }
  }

  /// Runs operators [begin, end) on what `from` holds, and puts the results in `to`.
  void run_submodel(int begin, int end, std::span<const TensorId> extra, const LiveTensors& from,
                    LiveTensors& to, bool keeps_groups = true) const {
    const Submodel submodel =
        extract_submodel(view_, begin, end, extra, from,
                         keeps_groups ? std::span(groups_.inner()) : std::span<const TensorId>());
    if (submodel.outputs.empty()) return;
    to.put(submodel.outputs,
           call(name_of(begin, end), submodel.bytes, from.copy(submodel.inputs), submodel.outputs));
  }

  std::string subgraph_suffix() const {
    const bool is_entry = view_.number() == comparison_.program.impl().graph_index();
    return is_entry ? "" : fmt::format(" of subgraph {}", view_.number());
  }

  std::string name_of(int begin, int end) const {
    return end == begin + 1 ? describe_operator(graph_, begin)
                            : fmt::format("operators {} to {}", begin, end - 1);
  }

  LiveTensors run_whole_model() const {
    const ProgramImpl& program = comparison_.program.impl();
    LiveTensors results(graph_, inputs_);
    const Module& module = view_.module();
    const auto is_as_declared = [&](TensorId id) {
      return graph_.info(id) == module.graphs[view_.number()].info(id);
    };
    // A .tflite runner takes its shapes from the file, and an ONNX one from the inputs.
    const bool fits = module.format == "onnx" || std::ranges::all_of(graph_.inputs, is_as_declared);
    if (program.options().signature.empty() && fits) {
      const std::optional<std::vector<std::byte>> gathered = as_single_file(module);
      const auto file = gathered ? std::span(*gathered) : module.file->bytes();
      results.put(graph_.outputs,
                  call("the whole model", file, reference_.copy(graph_.inputs), graph_.outputs));
    } else if (count_ > 0) {
      run_submodel(0, count_, {}, reference_, results);
    }
    return results;
  }

  /// Runs as many operators from `begin` as fit in one call, with every result as an output.
  /// Returns the end of that range.
  int run_with_inner_outputs(int begin) {
    std::vector<TensorId> results;
    int end = begin;
    size_t weights = 0;
    for (size_t bytes = 0; end < count_ && bytes < kBytesPerCall && weights < kWeightBytesPerCall;
         ++end) {
      if (view_.at(end).nodes.empty()) continue;
      for (const TensorId id : view_.at(end).outputs) {
        if (groups_.is_hidden(end)) break;
        results.push_back(id);
        bytes += graph_.info(id).byte_size();
      }
      for (const TensorId id : graph_.operators[static_cast<size_t>(end)].inputs) {
        if (id != TensorId::none && graph_.tensor(id).constant) {
          weights += graph_.info(id).byte_size();
        }
      }
    }
    if (!results.empty()) run_submodel(begin, end, results, candidate_, candidate_);
    return end;
  }

  /// Gives `values` the reference's values for those of `ids` that no runner returns, such as
  /// handles.
  void fill_missing(LiveTensors& values, std::span<const TensorId> ids) const {
    for (const TensorId id : ids) {
      if (!graph_.tensor(id).constant && !values.values().contains(id)) {
        values.put(id, reference_[id]);
      }
    }
  }

  /// No other runtime draws the same numbers as Ferrule, nor as its own call on the whole model.
  bool is_random(int op) const {
    return view_.module().has_random_operators &&
           std::ranges::any_of(view_.at(op).nodes, [&](NodeId id) {
             return draws_numbers(view_.module(), graph_.node(id));
           });
  }

  bool check_operator(int op) {
    const OperatorView::Operator& own = view_.at(op);
    const std::span<const int> ops(&op, 1);
    if (is_random(op)) {
      reference_.put(own.outputs, candidate_.copy(own.outputs));
      findings_.annotate(ops, "random: the reference takes the runner's numbers");
    } else if (!own.nodes.empty()) {
      view_.evaluate(op, reference_);
      fill_missing(candidate_, own.inputs);
      if (groups_.is_hidden(op)) evaluate_hidden(op);
      fill_missing(candidate_, own.outputs);
      for (const ReferenceHost::Call& call : first_and_last(host_.take_calls())) {
        check_nested(op, call);
      }
      const bool flips = !groups_.is_hidden(op) && check_results(op);
      const std::string shapes =
          describe_shapes(own.outputs, reference_, candidate_.copy(own.outputs));
      if (!shapes.empty()) {
        findings_.blame({DiffCause::drift,
                         {},
                         describe_operator(graph_, op) + "'s inputs have drifted." + shapes});
        return false;
      }
      drift_.record_group({.nodes = own.nodes, .outputs = own.outputs, .floor = kFlushFloor}, ops,
                          reference_, candidate_);
      if (flips) drift_.note_flip(own.outputs, op);
    }
    for (LiveTensors* side : {&reference_, &candidate_}) {
      view_.retire(op, *side);
      side->release(group_inputs(op));
    }
    return true;
  }

  /// The runner does not return the floats inside a group. They are what the reference makes of the
  /// runner's integers, so that the group's last operator is checked against the whole group.
  void evaluate_hidden(int op) {
    try {
      view_.evaluate(op, candidate_);
    } catch (const Error& error) {
      // An earlier fault made an index invalid, and the reference's results stand in.
      if (error.code() == ErrorCode::cancelled) throw;
    }
  }

  /// Checks a subgraph as a separate model, on the reference's inputs to it.
  void check_nested(int op, const ReferenceHost::Call& call) {
    if (!can_extract(view_.module(), call.graph)) return;
    const OperatorView subgraph(view_, call.graph, call.inputs);
    if (subgraph.uses_resources()) return;
    Findings inner(subgraph.graph());
    RunnerCheck(comparison_, subgraph, call.inputs, inner, runner_error_).check_operators();
    report_nested(view_, op, call.graph, inner, findings_);
  }

  /// Returns whether the results differ at near ties.
  bool check_results(int op) {
    CheckResult outcome = check_in_context(op);
    if (view_.at(op).outputs.empty()) {
      findings_.annotate(std::span(&op, 1), "no result: it is tested where its variables are read");
      return false;
    }
    std::string shapes;
    if (outcome.failed() && needs_confirming(op, outcome)) {
      outcome = check_alone(op, std::move(outcome), shapes);
    }
    const std::vector<int> ops = checked_with(op);
    if (ops.size() > 1) {
      findings_.annotate(ops,
                         fmt::format("in the QDQ group of operator {}", groups_.principal(op)));
    }
    if (outcome.failed()) {
      ops.size() > 1 ? blame_group(op, std::move(outcome))
                     : blame_operator(op, std::move(outcome), shapes);
      return false;
    }
    findings_.record_isolated(ops, outcome);
    return ends_group(op) ? outcome.error > 0
                          : outcome.status == DiffStatus::warn && can_flip(view_, op);
  }

  bool ends_group(int op) const { return groups_.principal(op) != op; }

  /// `op`, after the members of its group that have no check of their own.
  std::vector<int> checked_with(int op) const {
    std::vector<int> ops = groups_.members(op);
    std::erase_if(ops, [&](int member) { return member != op && !groups_.is_hidden(member); });
    return ops;
  }

  void blame_operator(int op, CheckResult outcome, const std::string& shapes) {
    findings_.record_isolated(std::span(&op, 1), outcome);
    const char* how = view_.at(op).inherits_state
                          ? " is wrong, or an earlier operator left it a wrong state."
                          : " is wrong on its own.";
    findings_.blame(
        {DiffCause::op, {op}, describe_operator(graph_, op) + how + shapes, std::move(outcome)});
  }

  /// Blames the group's float operator, unless a member fails by itself. Members are run apart only
  /// for the first fault, since each takes a call.
  void blame_group(int last, CheckResult outcome) {
    const int op = groups_.principal(last);
    const std::optional<int> first = findings_.report().first_bad_op;
    const std::vector<int> members = checked_with(last);
    const auto fails_apart = [&](int member) { return !check_apart(member); };
    if ((!first || *first > op) && std::ranges::any_of(members, fails_apart)) return;
    findings_.record_isolated(std::span(&op, 1), outcome);
    std::string what = describe_operator(graph_, op) +
                       " is wrong when the runner computes its whole QDQ group in integers.";
    if (groups_.has_huge_bias(op)) what += " Its bias nearly fills 32 bits, so sums can overflow.";
    // Patterns are read as if the channels came last, which in ONNX they do not.
    if (outcome.map && outcome.error > 1) outcome.map->pattern.clear();
    findings_.blame({.cause = DiffCause::op,
                     .ops = {op},
                     .what = std::move(what),
                     .evidence = std::move(outcome),
                     .group_end = last});
  }

  /// Runs one member of a group without the others, and returns whether it passes.
  bool check_apart(int op) {
    const OperatorView::Operator& own = view_.at(op);
    LiveTensors expected(graph_, &candidate_host_);
    expected.put(own.inputs, reference_.copy(own.inputs));
    view_.evaluate(op, expected);
    LiveTensors results(graph_);
    run_submodel(op, op + 1, own.outputs, reference_, results, /*keeps_groups=*/false);
    const std::vector<Tensor> actual = results.copy(own.outputs);
    CheckResult outcome = check_operator_outputs(view_, op, own.outputs, expected, actual,
                                                 comparison_.tolerance, kFlushFloor);
    if (!outcome.failed()) {
      findings_.record_isolated(std::span(&op, 1), outcome);
      return true;
    }
    blame_operator(op, std::move(outcome), describe_shapes(own.outputs, expected, actual));
    return false;
  }

  CheckResult compare_outputs(int op, const LiveTensors& expected,
                              std::span<const Tensor> actual) const {
    if (ends_group(op) && !comparison_.tolerance) {
      CheckResult outcome = check_requantized(view_, op, expected, actual[0]);
      // Integer forms of functions, such as a softmax, are approximations.
      if (outcome.failed() && outcome.error == 1 && !groups_.multiplies(groups_.principal(op))) {
        outcome.status = DiffStatus::warn;
      }
      return outcome;
    }
    return check_operator_outputs(view_, op, view_.at(op).outputs, expected, actual,
                                  comparison_.tolerance, kFlushFloor);
  }

  /// Checks the operator as it ran among the others: against the reference's result on the inputs
  /// that the runner itself gave it.
  CheckResult check_in_context(int op) {
    const OperatorView::Operator& own = view_.at(op);
    const std::vector<Tensor> actual = candidate_.copy(own.outputs);
    if (own.state.is_empty() &&
        same_bytes(reference_.gather(own.inputs), candidate_.gather(own.inputs))) {
      return compare_outputs(op, reference_, actual);
    }
    LiveTensors local(graph_, &candidate_host_);
    local.put(own.inputs, candidate_.copy(own.inputs));
    try {
      view_.evaluate(op, local);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled) throw;
      return {.status = DiffStatus::fail};  // An earlier fault made an index invalid.
    }
    return compare_outputs(op, local, actual);
  }

  /// A runtime that rounds integers its own way is one step off almost everywhere. Once one
  /// operator has failed, a one-step error is not worth a call to confirm.
  bool needs_confirming(int op, const CheckResult& outcome) const {
    const std::optional<int> first = findings_.report().first_bad_op;
    const bool is_rounding =
        outcome.error == 1 && !is_float(graph_.info(view_.at(op).outputs.front()).dtype);
    return !(is_rounding && first && *first <= op);
  }

  CheckResult check_alone(int op, CheckResult in_context, std::string& shapes) {
    const std::vector<TensorId>& ids = view_.at(op).outputs;
    LiveTensors results(graph_);
    run_submodel(op, op + 1, ids, reference_, results);
    fill_missing(results, ids);
    const std::vector<Tensor> actual = results.copy(ids);
    shapes = describe_shapes(ids, reference_, actual);
    CheckResult alone = compare_outputs(op, reference_, actual);
    if (!alone.failed() && !wrong_in_context_) {
      wrong_in_context_ = {DiffCause::memory,
                           {groups_.principal(op)},
                           describe_operator(graph_, groups_.principal(op)) +
                               " is right alone and wrong among others.",
                           std::move(in_context)};
    }
    return alone;
  }

  CheckResult check_range(int begin, int end) const {
    const TestCase test = make_test_case(view_, inputs_, begin, end, groups_.inner());
    const std::vector<TensorId>& ids = test.submodel.outputs;
    if (ids.empty()) return {};
    const std::vector<Tensor> actual =
        call(name_of(begin, end), test.submodel.bytes, test.inputs, ids);
    CheckResult outcome;
    for (size_t i = 0; i < ids.size(); ++i) {
      outcome.merge(drift_.check_drift(ids[i], test.expected[i], actual[i]));
    }
    return outcome;
  }

  /// Bisects for the shortest failing prefix of the model, then for its shortest failing tail.
  std::optional<Fault> find_fusion() const {
    if (count_ < 2) return std::nullopt;
    const int end = bisect(1, count_, [&](int at) { return check_range(0, at).failed(); });
    const int begin = bisect(1, end, [&](int at) { return !check_range(at, end).failed(); }) - 1;
    Fault fault{DiffCause::fusion,
                {},
                name_of(begin, end) + " are wrong together, though each passes alone.",
                check_range(begin, end)};
    for (int op = begin; op < end; ++op) {
      if (!view_.at(op).nodes.empty()) fault.ops.push_back(op);
    }
    return fault.evidence.failed() && fault.ops.size() > 1 ? std::optional(fault) : std::nullopt;
  }

  const Comparison& comparison_;
  const OperatorView& view_;
  std::span<const Tensor> inputs_;
  const Graph& graph_;
  int count_;
  QdqGroups groups_;
  TieEffects ties_;
  Findings& findings_;
  std::optional<std::string>& runner_error_;

  ReferenceHost host_;
  /// Evaluates operators on the runner's inputs to them, so its variables track the runner's.
  ReferenceHost candidate_host_;
  LiveTensors reference_;
  LiveTensors candidate_;
  DriftTracker drift_;
  std::optional<Fault> wrong_in_context_;
};

}  // namespace

void check_runner(const Comparison& comparison, std::span<const Tensor> inputs,
                  Findings& findings) {
  expect_extractable(comparison.program.impl().model().module());
  const OperatorView view(comparison.program);
  try {
    RunnerCheck(comparison, view, inputs, findings, findings.report().runner_error).run();
  } catch (const Error&) {
    if (!findings.report().runner_error) throw;
    findings.report().ok = false;
  }
}

}  // namespace ferrule::verify
