#include "diff/report/verdict.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "base/fail.h"
#include "compiler/program_impl.h"

namespace ferrule::verify {
namespace {

constexpr size_t kListedOperators = 8;
constexpr size_t kRankedOperators = 3;
constexpr size_t kLongestName = 40;

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<int> operators_where(const DiffReport& report,
                                 const std::function<bool(const OperatorDiff&)>& wanted) {
  std::vector<int> ops;
  for (const OperatorDiff& op : report.ops) {
    if (wanted(op)) ops.push_back(op.index);
  }
  return ops;
}

std::vector<int> with_status(const DiffReport& report, DiffStatus status) {
  return operators_where(report, [&](const OperatorDiff& op) { return op.status == status; });
}

/// A line such as "Heading: 2 operators (3, 7).", or nothing when there are none.
std::string list_line(std::string_view heading, const std::vector<int>& ops) {
  if (ops.empty()) return {};
  std::string list;
  for (size_t i = 0; i < std::min(ops.size(), kListedOperators); ++i) {
    list += fmt::format("{}{}", i == 0 ? "" : ", ", ops[i]);
  }
  return fmt::format("\n{}: {} ({}{}).", heading, count_of(ops.size(), "operator"), list,
                     ops.size() > kListedOperators ? ", ..." : "");
}

/// Says which node and which sample the fault is at, where they have names.
std::string describe_place(const Comparison& comparison, const DiffReport& report) {
  std::string text;
  if (report.first_bad_op) {
    const OperatorDiff& op = report.ops[static_cast<size_t>(*report.first_bad_op)];
    if (!op.name.empty())
      text = fmt::format("\nOperator {} is the node {}.", op.index, quote(op.name));
  }
  if (const std::optional<int> sample = report.failing_sample) {
    text += fmt::format("\nIt shows on sample {}.", comparison.sample_file
                                                        ? quote(comparison.sample_file(*sample))
                                                        : std::to_string(*sample));
  }
  return text;
}

int trials_per_sample(const Comparison& comparison) {
  return comparison.trials / std::max(comparison.samples, 1);
}

std::string describe_fault(const Comparison& comparison, const Findings& findings) {
  const Fault& fault = *findings.fault();
  std::string text = "FAIL: " + fault.what + describe_place(comparison, findings.report());
  if (const auto& worst = fault.evidence.worst) {
    text += fmt::format(
        "\nAt {} of {} it gives {:.9g} for {:.9g}; {}{}.", to_string(worst->index),
        short_name(worst->tensor), worst->actual, worst->expected,
        worst->bound == 0 ? "it must be exact" : fmt::format("the bound is {:.3g}", worst->bound),
        trials_per_sample(comparison) > 1 ? fmt::format(" (trial {})", fault.trial) : "");
  }
  if (const auto& map = fault.evidence.map) {
    text += fmt::format("\nBeyond the bound: {} of {} elements.{}{}", map->wrong,
                        map->shape.element_count(), map->pattern.empty() ? "" : " ", map->pattern);
  }
  return text;
}

std::string describe_pass(const Comparison& comparison, const Findings& findings) {
  const DiffReport& report = findings.report();
  const size_t tested = report.ops.size() - with_status(report, DiffStatus::untested).size();
  if (tested == 0) {
    return fmt::format("PASS, but no operator of {} was tested.", describe_candidate(comparison));
  }
  std::string extent = count_of(static_cast<size_t>(trials_per_sample(comparison)), "trial");
  if (comparison.samples > 0) {
    extent += " of " + count_of(static_cast<size_t>(comparison.samples), "sample");
  }
  return fmt::format("PASS: {} {} the reference on {} of {} in {}.", describe_candidate(comparison),
                     rank_by_loss(report).empty() ? "agrees with" : "stays close to", tested,
                     count_of(report.ops.size(), "operator"), extent);
}

std::string describe_outputs(const std::vector<Findings::OutputError>& outputs) {
  if (outputs.empty()) return {};
  const auto worst = std::ranges::max_element(outputs, {}, &Findings::OutputError::share);
  if (worst->error == 0) return "\nThe outputs are identical.";
  return fmt::format("\n{} {} is off by up to {:.3g}, against a peak of {:.3g}.",
                     worst->is_part ? "A part of output" : "Output", worst - outputs.begin(),
                     worst->error, worst->peak);
}

std::string describe_ranking(const DiffReport& report) {
  const std::vector<const OperatorDiff*> ranking = rank_by_loss(report);
  std::string text;
  for (size_t i = 0; i < std::min(ranking.size(), kRankedOperators); ++i) {
    text +=
        fmt::format("{}operator {} ({}{}) {:.3g}%",
                    i == 0 ? "\nMost output error when quantized alone: " : ", ", ranking[i]->index,
                    ranking[i]->type, ranking[i]->name.empty() ? "" : " " + quote(ranking[i]->name),
                    100 * ranking[i]->quantization->output_error);
  }
  return text.empty() ? text : text + ".";
}

std::string describe_coverage(const Comparison& comparison, const DiffReport& report) {
  const auto untested = [&](std::string_view reason) {
    return operators_where(report, [&](const OperatorDiff& op) {
      return op.status == DiffStatus::untested && op.note.starts_with(reason);
    });
  };
  std::string text =
      list_line("Not tested, since they ran on the fallback", untested("fallback")) +
      list_line("Not tested, since they run the reference's own code", untested("reference code")) +
      list_line("Not tested, since they are folded or unused", untested("not run")) +
      list_line("Not tested, since the twin has no match", untested("no match"));
  if (comparison.runner || comparison.twin) return text;
  std::map<std::string, std::vector<int>> moved;
  for (const Fallback& fallback : comparison.program.impl().fallbacks()) {
    if (fallback.backend != "reference") moved[fallback.backend].push_back(fallback.op);
  }
  for (const auto& [backend, ops] : moved) text += list_line("Ran on " + backend + " instead", ops);
  if (comparison.program.impl().backend().name() == "reference" && moved.empty()) {
    text += "\nThe candidate has the reference's own kernels, so this checks only its memory plan.";
  }
  return text;
}

/// The line that suggests --keep-fp32. Consecutive operators are written as half-open ranges.
std::string describe_fp32_advice(std::span<const int> ops) {
  if (ops.empty()) return {};
  std::string list;
  for (size_t first = 0, last = 0; first < ops.size(); first = ++last) {
    while (last + 1 < ops.size() && ops[last + 1] == ops[last] + 1) ++last;
    list += fmt::format("{}{}", first == 0 ? "" : ",", ops[first]);
    if (last > first) list += fmt::format(":{}", ops[last] + 1);
  }
  return "\nTo keep in fp32 what fp16 cannot hold, add --keep-fp32 " + list;
}

}  // namespace

std::string_view to_string(DiffStatus status) noexcept {
  constexpr std::array kNames{"untested", "ok", "warn", "fail"};
  return kNames[static_cast<size_t>(status)];
}

std::string_view to_string(DiffCause cause) noexcept {
  constexpr std::array kNames{"input", "operator", "fusion", "memory", "drift"};
  return kNames[static_cast<size_t>(cause)];
}

std::string short_name(std::string_view name) {
  return quote(name.substr(0, kLongestName)) + (name.size() > kLongestName ? "..." : "");
}

bool has_node_names(const DiffReport& report) {
  return std::ranges::any_of(report.ops, [](const OperatorDiff& op) { return !op.name.empty(); });
}

std::string describe_candidate(const Comparison& comparison) {
  if (comparison.runner) return "the runner";
  if (comparison.twin) return "the twin";
  const Program& program = comparison.program;
  const bool is_half = program.impl().options().precision == Precision::fp16;
  return fmt::format("the {} backend ({}, {}{})", program.impl().backend().name(), program.isa(),
                     is_half ? "fp16, " : "",
                     count_of(static_cast<size_t>(program.threads()), "thread"));
}

std::vector<const OperatorDiff*> rank_by_loss(const DiffReport& report) {
  std::vector<const OperatorDiff*> ranking;
  for (const OperatorDiff& op : report.ops) {
    if (op.quantization) ranking.push_back(&op);
  }
  std::ranges::stable_sort(ranking, std::greater(), [](const OperatorDiff* op) {
    return std::pair(op->status, op->quantization->output_error);
  });
  return ranking;
}

std::string write_verdict(const Comparison& comparison, const Findings& findings) {
  const DiffReport& report = findings.report();
  std::string text;
  if (findings.fault()) text = describe_fault(comparison, findings);
  std::string remarks;
  for (const Findings::Remark& remark : findings.remarks()) remarks += "\n" + remark.line;
  if (report.runner_error) {
    return fmt::format("{}{}FAIL: the runner gave no result: {}{}", text, text.empty() ? "" : "\n",
                       *report.runner_error, remarks);
  }
  if (report.ok) text = describe_pass(comparison, findings);
  text += describe_outputs(findings.outputs()) + describe_ranking(report);

  std::vector<int> others = with_status(report, DiffStatus::fail);
  std::erase_if(others, [&](int op) { return std::ranges::count(findings.fault()->ops, op) > 0; });
  text += list_line("Also failing", others) +
          list_line(comparison.twin ? "Worth a look" : "Rounding more than usual, within the bound",
                    with_status(report, DiffStatus::warn));
  if (!findings.outputs().empty()) text += describe_coverage(comparison, report);
  text += remarks;
  if (!findings.advice().empty()) text += "\n" + findings.advice();
  return text + describe_fp32_advice(report.keep_fp32);
}

}  // namespace ferrule::verify
