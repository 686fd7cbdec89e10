// Checks single steps of a plan on the reference's inputs.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/compiler.h"
#include "diff/backend/half_range.h"
#include "diff/backend/run_alone.h"
#include "diff/core/findings.h"

namespace ferrule::verify {

inline Group group_of(const Step& step) {
  return {.nodes = step.nodes,
          .outputs = step.outputs,
          .tile_error = step.tile_error,
          .stores_halves = step.stores_halves};
}

class StepCheck {
 public:
  /// The arguments must outlive this. `reference` must hold a step's operands and results when the
  /// step is checked.
  StepCheck(Compiler& compiler, const Plan& plan, const std::optional<Tolerance>& tolerance,
            const LiveTensors& reference, HalfRangeCheck& half_range, Findings& findings)
      : compiler_(compiler),
        plan_(plan),
        graph_(*plan.graph),
        tolerance_(tolerance),
        reference_(reference),
        half_range_(half_range),
        findings_(findings) {}

  /// Runs `step`, which `backend` made and which covers `ops`, and records the outcome. A fallback
  /// to the reference is skipped.
  std::optional<IsolatedRun> check(const Step& step, const Backend& backend,
                                   const std::vector<int>& ops);
  /// Marks the operators of a checked step as untested, if it runs the reference's own code.
  void discount_reference_code(const Step& step, const std::vector<int>& ops);

 private:
  CheckResult compare_run(const Step& step, const IsolatedRun& run) const;
  /// Those of `ops` that have no product of their own beside `step`, as a padded convolution has.
  std::vector<int> mainly_done_by(const Step& step, std::vector<int> ops) const;
  void explain_failure(const Step& step, const std::vector<int>& ops, const CheckResult& outcome);
  bool blame_parts(const Step& fused);

  Compiler& compiler_;
  const Plan& plan_;
  const Graph& graph_;
  const std::optional<Tolerance>& tolerance_;
  const LiveTensors& reference_;
  HalfRangeCheck& half_range_;
  Findings& findings_;
  std::shared_ptr<const Plan> unfused_;
};

}  // namespace ferrule::verify
