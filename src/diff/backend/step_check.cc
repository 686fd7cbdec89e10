#include "diff/backend/step_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "diff/verdict.h"

namespace ferrule::verify {

Judgement StepCheck::judge(const Step& step, const LoneRun& run) const {
  return judge_group(group_of(step), reference_, run.outputs, tolerance_);
}

std::optional<LoneRun> StepCheck::check(const Step& step, const Backend& backend,
                                        const std::vector<int>& ops) {
  const bool fell_back = !step.fallback_reason.empty();
  if (fell_back && backend.name() == "reference") {
    findings_.record_isolated(ops, {.status = DiffStatus::untested});
    findings_.annotate(ops, "fallback: " + step.fallback_reason);
    return std::nullopt;
  }
  std::string note = step.name;
  if (ops.size() > 1) note += fmt::format(" (fuses {})", fmt::join(ops, ", "));
  if (fell_back) note += fmt::format(" on {}: {}", backend.name(), step.fallback_reason);
  findings_.annotate(ops, note);

  LoneRun run = run_alone(step, reference_);
  const Judgement judgement = judge(step, run);
  if (run.trespassed) {
    findings_.blame(
        {DiffCause::memory, ops, name_of(graph_, ops) + " writes outside its outputs."});
  }
  if (judgement.failed() && !halves_.blame_overflow(step, reference_, run.outputs)) {
    explain_failure(step, ops, judgement);
  } else {
    findings_.record_isolated(ops, judgement);
  }
  return run;
}

void StepCheck::explain_failure(const Step& step, const std::vector<int>& ops,
                                const Judgement& judgement) {
  const std::string name = name_of(graph_, ops);
  Fault fault{DiffCause::op, ops, name + " is wrong on its own.", judgement};
  if (!judge(step, run_alone(step, reference_, std::byte{0})).failed()) {
    fault.cause = DiffCause::memory;
    fault.what = name + " reads scratch memory that it has not written.";
  } else if (ops.size() > 1) {
    if (blame_parts(step)) return;
    fault.cause = DiffCause::fusion;
    fault.what = name + " is wrong, though each part passes alone.";
  }
  findings_.record_isolated(ops, judgement);
  findings_.blame(std::move(fault));
}

/// Checks the operators of a fused step one by one, and says whether any of them fails.
bool StepCheck::blame_parts(const Step& fused) {
  PlanRequest request = plan_.request;
  request.fuse = false;
  if (!unfused_) unfused_ = compiler_.replan(plan_, request);
  bool found = false;
  for (const Step& step : unfused_->steps) {
    for (const Step& part : parts_of(step)) {
      if (std::ranges::count(fused.nodes, part.nodes.front()) == 0) continue;
      const std::vector<int> ops = source_operators(graph_, part);
      const Judgement judgement = judge(part, run_alone(part, reference_));
      findings_.record_isolated(ops, judgement);
      if (!judgement.failed()) continue;
      findings_.blame(
          {DiffCause::op, ops, name_of(graph_, ops) + " is wrong on its own.", judgement});
      found = true;
    }
  }
  return found;
}

}  // namespace ferrule::verify
