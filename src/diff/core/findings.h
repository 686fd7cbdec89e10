// Collects the outcomes of all checks into a DiffReport.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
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
  /// For an operator of a quantized twin, the output error that it causes alone.
  double harm = 0;
  /// The operator whose submodel shows the fault, if that is the end of a group and not `ops`.
  std::optional<int> group_end;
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
  /// `peak` may be that of one part of the output. The largest error for its peak is kept.
  void record_output(size_t output, double error, double peak, bool is_part = false);
  /// For an operator that runs the reference's own code: it can still fail, but is never `ok`.
  void mark_untested(std::span<const int> ops, const std::string& note);
  bool is_marked_untested(int op) const { return untested_[static_cast<size_t>(op)]; }
  void record_loss(int op, const QuantizationLoss& loss);
  void annotate(std::span<const int> ops, const std::string& note);
  /// Marks the fault's operators as failed. Only one fault is kept: the most harmful, or else
  /// the first in the model.
  void blame(Fault fault);
  /// Adds `ops` to the operators that the report advises keeping in float32.
  void advise_fp32(std::span<const int> ops);
  /// Sets the lines that end the report.
  void advise(std::string lines) { advice_ = std::move(lines); }
  /// Adds a line to the report without failing the comparison. A topic keeps only its first line.
  void remark(const std::string& topic, std::string line);

  struct OutputError {
    double error = 0;
    double peak = 0;
    bool is_part = false;

    double share() const noexcept { return error == 0 ? 0 : error / peak; }
  };
  struct Remark {
    std::string topic;
    std::string line;
  };

  const std::optional<Fault>& fault() const noexcept { return fault_; }
  const std::vector<OutputError>& outputs() const noexcept { return outputs_; }
  const std::vector<Remark>& remarks() const noexcept { return remarks_; }
  const std::string& advice() const noexcept { return advice_; }
  DiffReport& report() noexcept { return report_; }
  const DiffReport& report() const noexcept { return report_; }

 private:
  OperatorDiff& row(int op) { return report_.ops[static_cast<size_t>(op)]; }

  DiffReport report_;
  /// By operator, over all trials.
  std::vector<CheckResult> outcomes_;
  std::vector<OutputError> outputs_;
  std::vector<bool> untested_;
  std::vector<Remark> remarks_;
  std::string advice_;
  std::optional<Fault> fault_;
  int trial_ = 0;
};

/// The operators of one step: "operator 3 (CONV_2D) fused with operator 4 (ADD)".
std::string name_of(const Graph& graph, std::span<const int> ops);

}  // namespace ferrule::verify
