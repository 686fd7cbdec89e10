// Checks an outside runtime with few calls, since each may start a process or reach a device.
//
// One call runs the model as it is. A few more return every inner tensor, and the reference is
// evaluated on the very inputs that the runner gave each operator. Only suspects are cut out alone.

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "runtime/program_impl.h"
#include "verify/drift.h"
#include "verify/piece.h"
#include "verify/reference_host.h"
#include "verify/trials.h"

namespace ferrule::verify {
namespace {

/// The most bytes of inner tensors to ask for in one call.
constexpr size_t kBytesPerCall = size_t{24} << 20;
/// Runtimes may flush denormals to zero. That moves each term of a sum by up to 2^-126 times its
/// other factor, for which this leaves 2^26 in all.
constexpr double kFlushFloor = 0x1p-100;

class RunnerTrial {
 public:
  RunnerTrial(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings)
      : comparison_(comparison),
        inputs_(inputs),
        graph_(*comparison.program.impl().main_plan().graph),
        count_(comparison.program.operator_count()),
        findings_(findings),
        nodes_(graph_.operators.size()),
        host_(*comparison.program.impl().compiler()),
        reference_(graph_, inputs, &host_),
        candidate_(graph_, inputs),
        drift_(graph_, comparison.tolerance, findings) {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      nodes_[static_cast<size_t>(graph_.nodes[i].source_op)].push_back(static_cast<NodeId>(i));
    }
    // A piece also takes the tensors that only its folded operators read.
    for (const SourceOperator& op : graph_.operators) {
      reference_.hold(op.inputs);
      candidate_.hold(op.inputs);
    }
  }

  void run() {
    const LiveTensors whole = run_whole_model();
    for (int begin = 0; begin < count_;) {
      const int end = run_exposed(begin);
      for (; begin < end; ++begin) check_operator(begin);
    }
    std::optional<Fault> drift = drift_.judge_outputs(reference_, whole);
    if (findings_.fault() && !findings_.fault()->ops.empty()) return;
    if (wrong_in_company_) {
      findings_.blame(std::move(*wrong_in_company_));
    } else if (drift) {
      // What goes away once every tensor is an output was not the growth of rounding errors.
      const bool exposed_drifts = std::ranges::any_of(graph_.outputs, [&](TensorId id) {
        return drift_.judge(id, reference_[id], candidate_[id]).failed();
      });
      findings_.blame(exposed_drifts ? std::move(*drift) : find_fusion().value_or(*drift));
    }
  }

 private:
  const SourceOperator& source(int op) const { return graph_.operators[static_cast<size_t>(op)]; }
  Group group_of(int op) const {
    return {.nodes = nodes_[static_cast<size_t>(op)],
            .outputs = source(op).outputs,
            .floor = kFlushFloor};
  }

  std::vector<Tensor> call(const std::string& what, std::span<const std::byte> file,
                           const std::vector<Tensor>& inputs, std::span<const TensorId> ids) const {
    try {
      std::vector<Tensor> outputs = comparison_.runner(file, inputs);
      if (outputs.size() != ids.size()) {
        fail(ErrorCode::io, "it wrote {} outputs, not {}", outputs.size(), ids.size());
      }
      for (size_t i = 0; i < ids.size(); ++i) {
        const TensorInfo& info = graph_.info(ids[i]);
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
      findings_.report().runner_error = fmt::format("on {}, {}", what, error.what());
      throw;
    }
  }

  /// Runs operators [begin, end) on what `from` holds, and puts the results in `to`.
  void run_piece(int begin, int end, std::span<const TensorId> extra, const LiveTensors& from,
                 LiveTensors& to) const {
    const Cut cut = cut_piece(comparison_.program, begin, end, extra);
    to.put(cut.outputs, call(name_of(begin, end), cut.bytes, from.copy(cut.inputs), cut.outputs));
  }

  std::string name_of(int begin, int end) const {
    return end == begin + 1 ? describe_operator(graph_, begin)
                            : fmt::format("operators {} to {}", begin, end - 1);
  }

  LiveTensors run_whole_model() const {
    const ProgramImpl& program = comparison_.program.impl();
    LiveTensors results(graph_, inputs_);
    if (program.options().signature.empty() && program.options().shapes.empty()) {
      results.put(graph_.outputs, call("the whole model", program.model().module().file->bytes(),
                                       reference_.copy(graph_.inputs), graph_.outputs));
    } else if (count_ > 0) {
      run_piece(0, count_, {}, reference_, results);
    }
    return results;
  }

  /// Has the runner go on from `begin` and return every result. Gives the operator it stops before.
  int run_exposed(int begin) {
    std::vector<TensorId> results;
    int end = begin;
    for (size_t bytes = 0; end < count_ && bytes < kBytesPerCall; ++end) {
      if (group_of(end).nodes.empty()) continue;
      for (const TensorId id : source(end).outputs) {
        results.push_back(id);
        bytes += graph_.info(id).byte_size();
      }
    }
    if (!results.empty()) run_piece(begin, end, results, candidate_, candidate_);
    return end;
  }

  void check_operator(int op) {
    const Group group = group_of(op);
    if (!group.nodes.empty()) {
      for (const NodeId id : group.nodes) reference_.evaluate(graph_.node(id));
      Judgement judgement = judge_in_company(op);
      if (judgement.failed() && needs_confirming(op, judgement)) {
        judgement = judge_alone(op, std::move(judgement));
      }
      findings_.record_isolated(std::span(&op, 1), judgement);
      if (judgement.failed()) {
        findings_.blame({DiffCause::op,
                         {op},
                         describe_operator(graph_, op) + " is wrong on its own.",
                         std::move(judgement)});
      }
      drift_.follow(group, std::span(&op, 1), reference_, candidate_);
    }
    for (LiveTensors* side : {&reference_, &candidate_}) {
      for (const NodeId id : group.nodes) side->retire(graph_.node(id));
      side->release(source(op).inputs);
    }
  }

  /// Against the reference's result on the inputs that the runner itself gave the operator.
  Judgement judge_in_company(int op) const {
    const Group group = group_of(op);
    const std::vector<Tensor> actual = candidate_.copy(group.outputs);
    const std::vector<TensorId>& inputs = source(op).inputs;
    if (same_bytes(reference_.gather(inputs), candidate_.gather(inputs))) {
      return judge_group(group, reference_, actual, comparison_.tolerance);
    }
    ReferenceHost first_run(*comparison_.program.impl().compiler());
    LiveTensors local(graph_, &first_run);
    for (const TensorId id : inputs) {
      if (id != TensorId::none && !graph_.tensor(id).constant) local.put(id, candidate_[id]);
    }
    try {
      for (const NodeId id : group.nodes) local.evaluate(graph_.node(id));
    } catch (const Error&) {
      return {.status = DiffStatus::fail};  // An earlier fault made an index invalid.
    }
    return judge_group(group, local, actual, comparison_.tolerance);
  }

  /// A runtime that rounds integers its own way is one step off almost everywhere. Once that is
  /// shown, it is not worth a call per operator.
  bool needs_confirming(int op, const Judgement& judgement) const {
    const std::optional<int> first = findings_.report().first_bad_op;
    const bool is_rounding =
        judgement.error == 1 && !is_float(graph_.info(source(op).outputs.front()).dtype);
    return !(is_rounding && first && *first <= op);
  }

  Judgement judge_alone(int op, Judgement in_company) {
    const Group group = group_of(op);
    LiveTensors results(graph_);
    run_piece(op, op + 1, group.outputs, reference_, results);
    Judgement alone =
        judge_group(group, reference_, results.copy(group.outputs), comparison_.tolerance);
    if (!alone.failed() && !wrong_in_company_) {
      wrong_in_company_ = {
          DiffCause::memory,
          {op},
          describe_operator(graph_, op) + " is right alone and wrong among others.",
          std::move(in_company)};
    }
    return alone;
  }

  Judgement judge_range(int begin, int end) const {
    const TestCase test = make_test_case(comparison_.program, inputs_, begin, end);
    const std::vector<TensorId>& ids = test.cut.outputs;
    const std::vector<Tensor> actual = call(name_of(begin, end), test.cut.bytes, test.inputs, ids);
    Judgement judgement;
    for (size_t i = 0; i < ids.size(); ++i) {
      judgement.merge(drift_.judge(ids[i], test.expected[i], actual[i]));
    }
    return judgement;
  }

  /// Bisects for the shortest failing prefix of the model, then for its shortest failing tail.
  std::optional<Fault> find_fusion() const {
    if (count_ < 2) return std::nullopt;
    const int end = bisect(1, count_, [&](int at) { return judge_range(0, at).failed(); });
    const int begin = bisect(1, end, [&](int at) { return !judge_range(at, end).failed(); }) - 1;
    Fault fault{DiffCause::fusion,
                {},
                name_of(begin, end) + " are wrong together, though each passes alone.",
                judge_range(begin, end)};
    for (int op = begin; op < end; ++op) {
      if (!group_of(op).nodes.empty()) fault.ops.push_back(op);
    }
    return fault.evidence.failed() && fault.ops.size() > 1 ? std::optional(fault) : std::nullopt;
  }

  const Comparison& comparison_;
  std::span<const Tensor> inputs_;
  const Graph& graph_;
  int count_;
  Findings& findings_;
  /// By operator; none for one that is folded.
  std::vector<std::vector<NodeId>> nodes_;

  ReferenceHost host_;
  LiveTensors reference_;
  LiveTensors candidate_;
  DriftWatch drift_;
  std::optional<Fault> wrong_in_company_;
};

}  // namespace

void try_runner(const Comparison& comparison, std::span<const Tensor> inputs, Findings& findings) {
  if (!comparison.program.impl().model().module().file) {
    fail(ErrorCode::unsupported, "a runner needs a model file, and this model was built in code");
  }
  try {
    RunnerTrial(comparison, inputs, findings).run();
  } catch (const Error&) {
    if (!findings.report().runner_error) throw;
    findings.report().ok = false;
  }
}

}  // namespace ferrule::verify
