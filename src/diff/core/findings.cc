#include "diff/core/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace ferrule::verify {
namespace {

/// Orders faults. A bad input comes first, since it explains all later faults. Drift comes last,
/// since it matters only when no operator is to blame.
std::pair<double, int> precedence(const Fault& fault) {
  if (fault.cause == DiffCause::input) return {-std::numeric_limits<double>::infinity(), -1};
  return {-fault.harm, fault.ops.empty() ? std::numeric_limits<int>::max() : fault.ops.front()};
}

}  // namespace

Findings::Findings(const Graph& graph)
    : outcomes_(graph.operators.size()), untested_(graph.operators.size()) {
  for (const SourceOperator& op : graph.operators) {
    report_.ops.push_back(
        {.index = static_cast<int>(report_.ops.size()), .type = op.type, .name = op.name});
  }
}

void Findings::record_isolated(std::span<const int> ops, const CheckResult& outcome) {
  for (const int op : ops) {
    CheckResult& overall = outcomes_[static_cast<size_t>(op)];
    overall.merge({outcome.status, outcome.error, outcome.worst});
    if (outcome.status != DiffStatus::ok || !is_marked_untested(op)) {
      row(op).status = std::max(row(op).status, outcome.status);
    }
    row(op).isolated_error = overall.error;
    row(op).worst = overall.worst;
  }
}

void Findings::record_cumulative(std::span<const int> ops, double error) {
  for (const int op : ops) {
    row(op).cumulative_error = std::max(row(op).cumulative_error.value_or(0), error);
  }
}

void Findings::record_output(size_t output, double error, double peak, bool is_part) {
  if (output >= outputs_.size()) outputs_.resize(output + 1);
  const OutputError found{error, peak, is_part};
  if (found.share() >= outputs_[output].share()) outputs_[output] = found;
}

void Findings::mark_untested(std::span<const int> ops, const std::string& note) {
  annotate(ops, note);
  for (const int op : ops) {
    untested_[static_cast<size_t>(op)] = true;
    if (row(op).status == DiffStatus::ok) row(op).status = DiffStatus::untested;
  }
}

void Findings::record_loss(int op, const QuantizationLoss& loss) {
  const QuantizationLoss before = row(op).quantization.value_or(loss);
  row(op).quantization = {
      std::max(before.output_error, loss.output_error), std::min(before.snr_db, loss.snr_db),
      std::max(before.saturated, loss.saturated), std::max(before.levels, loss.levels)};
}

void Findings::annotate(std::span<const int> ops, const std::string& note) {
  for (const int op : ops) {
    if (!is_marked_untested(op)) row(op).note = note;
  }
}

void Findings::blame(Fault fault) {
  for (const int op : fault.ops) row(op).status = DiffStatus::fail;
  if (fault_ && precedence(*fault_) <= precedence(fault)) return;
  fault.trial = trial_;
  report_.ok = false;
  report_.cause = fault.cause;
  report_.first_bad_op = fault.ops.empty() ? std::nullopt : std::optional(fault.ops.front());
  fault_ = std::move(fault);
}

void Findings::advise_fp32(std::span<const int> ops) {
  std::vector<int>& advised = report_.keep_fp32;
  for (const int op : ops) {
    const auto place = std::ranges::lower_bound(advised, op);
    if (place == advised.end() || *place != op) advised.insert(place, op);
  }
}

void Findings::remark(const std::string& topic, std::string line) {
  if (std::ranges::find(remarks_, topic, &Remark::topic) != remarks_.end()) return;
  remarks_.push_back({topic, std::move(line)});
}

std::string name_of(const Graph& graph, std::span<const int> ops) {
  constexpr size_t kMaxNamedOperators = 8;
  if (ops.size() > kMaxNamedOperators) {
    return fmt::format("the step from {} to {}", describe_operator(graph, ops.front()),
                       describe_operator(graph, ops.back()));
  }
  std::string name = describe_operator(graph, ops.front());
  for (const int op : ops.subspan(1)) name += " fused with " + describe_operator(graph, op);
  return name;
}

}  // namespace ferrule::verify
