#include "diff/backend/step_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/reference/reference_backend.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"

namespace ferrule::verify {

CheckResult StepCheck::compare_run(const Step& step, const IsolatedRun& run) const {
  return check_group(group_of(step), reference_, run.outputs, tolerance_);
}

std::vector<int> StepCheck::mainly_done_by(const Step& step, std::vector<int> ops) const {
  const auto multiplies = [&](const Node& node) {
    return !runs_on_host(graph_, node) && macs(node.op, NodeOperands(graph_, node).view()) > 0;
  };
  if (std::ranges::any_of(step.nodes, [&](NodeId id) { return multiplies(graph_.node(id)); })) {
    return ops;
  }
  std::erase_if(ops, [&](int op) {
    return std::ranges::any_of(std::ranges::equal_range(graph_.nodes, op, {}, &Node::source_op),
                               multiplies);
  });
  return ops;
}

std::optional<IsolatedRun> StepCheck::check(const Step& step, const Backend& backend,
                                            const std::vector<int>& ops) {
  const bool fell_back = !step.fallback_reason.empty();
  if (fell_back && backend.name() == "reference") {
    findings_.record_isolated(ops, {.status = DiffStatus::untested});
    findings_.mark_untested(mainly_done_by(step, ops), "fallback: " + step.fallback_reason);
    return std::nullopt;
  }
  std::string note = step.name;
  if (ops.size() > 1) note += fmt::format(" (fuses {})", fmt::join(ops, ", "));
  if (fell_back) note += fmt::format(" on {}: {}", backend.name(), step.fallback_reason);
  findings_.annotate(ops, note);

  IsolatedRun run = run_alone(step, reference_);
  const CheckResult outcome = compare_run(step, run);
  if (run.wrote_out_of_bounds) {
    findings_.blame(
        {DiffCause::memory, ops, name_of(graph_, ops) + " writes outside its outputs."});
  }
  if (outcome.failed() && !half_range_.blame_overflow(step, reference_, run.outputs)) {
    explain_failure(step, ops, outcome);
  } else {
    findings_.record_isolated(ops, outcome);
  }
  return run;
}

void StepCheck::discount_reference_code(const Step& step, const std::vector<int>& ops) {
  if (dynamic_cast<const ReferenceCode*>(step.kernel.get()) == nullptr) return;
  findings_.mark_untested(mainly_done_by(step, ops), "reference code: " + step.name);
}

void StepCheck::explain_failure(const Step& step, const std::vector<int>& ops,
                                const CheckResult& outcome) {
  const std::string name = name_of(graph_, ops);
  Fault fault{DiffCause::op, ops, name + " is wrong on its own.", outcome};
  if (!compare_run(step, run_alone(step, reference_, std::byte{0})).failed()) {
    fault.cause = DiffCause::memory;
    fault.what = name + " reads scratch memory that it has not written.";
  } else if (ops.size() > 1) {
    if (blame_parts(step)) return;
    fault.cause = DiffCause::fusion;
    fault.what = name + " is wrong, though each part passes alone.";
  }
  findings_.record_isolated(ops, outcome);
  findings_.blame(std::move(fault));
}

/// Checks the operators of a fused step one by one, and returns whether any of them fails.
bool StepCheck::blame_parts(const Step& fused) {
  StepOptions options = plan_.options;
  options.fuse = false;
  if (!unfused_) unfused_ = compiler_.replan(plan_, options);
  bool found = false;
  for (const Step& step : unfused_->steps) {
    for (const Step& part : parts_of(step)) {
      if (std::ranges::count(fused.nodes, part.nodes.front()) == 0) continue;
      const std::vector<int> ops = source_operators(graph_, part);
      const CheckResult outcome = compare_run(part, run_alone(part, reference_));
      findings_.record_isolated(ops, outcome);
      if (!outcome.failed()) continue;
      findings_.blame(
          {DiffCause::op, ops, name_of(graph_, ops) + " is wrong on its own.", outcome});
      found = true;
    }
  }
  return found;
}

}  // namespace ferrule::verify
