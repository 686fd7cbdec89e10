// Collects the outcomes of all checks into a DiffReport.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "diff/core/tensor_check.h"
#include "ferrule/diff.h"

namespace ferrule::verify {

/// Something that fails a comparison.
struct Fault {
  DiffCause cause = DiffCause::op;
  /// The operators to blame, in order; none for an input or for drift.
  std::vector<int> ops;
  /// One sentence.
  std::string what;
  CheckResult evidence;
  int trial = 0;
};

/// The worst errors of each operator, the first fault and any remarks, over all trials so far.
class Findings {
 public:
  /// Every operator of `graph` starts as untested.
  explicit Findings(const Graph& graph);

  void start_trial(int trial) noexcept { trial_ = trial; }

  /// The isolated error is that of `ops` when both sides get the same inputs. The cumulative error
  /// is that when each side runs from the model's inputs.
  void record_isolated(std::span<const int> ops, const CheckResult& outcome);
  void record_cumulative(std::span<const int> ops, double error);
  void record_output(size_t output, double error, double peak);
  void record_loss(int op, const QuantizationLoss& loss);
  void annotate(std::span<const int> ops, const std::string& note);
  /// Marks the fault's operators as failed. Only the fault that comes first in the model is kept.
  void blame(Fault fault);
  /// Adds `ops` to the operators that the report advises keeping in float32.
  void advise_fp32(std::span<const int> ops);
  /// Adds a line to the report without failing the comparison. A topic keeps only its first line.
  void remark(const std::string& topic, std::string line);

  struct OutputError {
    double error = 0;
    double peak = 0;
  };
  struct Remark {
    std::string topic;
    std::string line;
  };

  const std::optional<Fault>& fault() const noexcept { return fault_; }
  const std::vector<OutputError>& outputs() const noexcept { return outputs_; }
  const std::vector<Remark>& remarks() const noexcept { return remarks_; }
  DiffReport& report() noexcept { return report_; }
  const DiffReport& report() const noexcept { return report_; }

 private:
  OperatorDiff& row(int op) { return report_.ops[static_cast<size_t>(op)]; }

  DiffReport report_;
  /// By operator, over all trials.
  std::vector<CheckResult> outcomes_;
  std::vector<OutputError> outputs_;
  std::vector<Remark> remarks_;
  std::optional<Fault> fault_;
  int trial_ = 0;
};

/// The operators of one step: "operator 3 (CONV_2D) fused with operator 4 (ADD)".
std::string name_of(const Graph& graph, std::span<const int> ops);

}  // namespace ferrule::verify
