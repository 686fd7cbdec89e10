#include "diff_output.h"

#include <algorithm>

#include "base/fail.h"
#include "diff/report/verdict.h"
#include "text.h"

namespace ferrule::cli {
namespace {

Json worst_to_json(const WorstElement& worst) {
  return Json::Object{{"tensor", worst.tensor},
                      {"index", worst.index},
                      {"expected", worst.expected},
                      {"actual", worst.actual}};
}

Json loss_to_json(const QuantizationLoss& loss) {
  return Json::Object{{"output_error", loss.output_error},
                      {"snr_db", loss.snr_db},
                      {"saturated", loss.saturated},
                      {"levels", loss.levels}};
}

Json operator_to_json(const OperatorDiff& op) {
  return Json::Object{{"index", op.index},
                      {"type", op.type},
                      {"status", verify::to_string(op.status)},
                      {"isolated_error", op.isolated_error},
                      {"cumulative_error", op.cumulative_error},
                      {"bound", op.worst ? Json(op.worst->bound) : Json()},
                      {"worst", op.worst ? worst_to_json(*op.worst) : Json()},
                      {"quantization", op.quantization ? loss_to_json(*op.quantization) : Json()},
                      {"note", op.note},
                      {"subgraph", op.subgraph},
                      {"inner_op", op.inner_op}};
}

std::string format_error(std::optional<double> error) {
  return error ? fmt::format("{:.3g}", *error) : "-";
}

void print_operator_errors(const DiffReport& report) {
  TextRows rows = {
      {"op", "type", "status", "isolated", "bound", "cumulative", "worst element", ""}};
  for (const OperatorDiff& op : report.ops) {
    rows.push_back({std::to_string(op.index), op.type, std::string(verify::to_string(op.status)),
                    format_error(op.isolated_error), op.worst ? format_error(op.worst->bound) : "-",
                    format_error(op.cumulative_error),
                    op.worst ? fmt::format("{} {:.8g} for {:.8g}", to_string(op.worst->index),
                                           op.worst->actual, op.worst->expected)
                             : "-",
                    op.note});
  }
  print_table("><<>>><<", rows);
  fmt::print("\n");
}

void print_losses(const DiffReport& report) {
  TextRows rows = {{"op", "type", "output error alone", "SNR", "saturated", "levels"}};
  for (const OperatorDiff* op : verify::rank_by_loss(report)) {
    const QuantizationLoss& loss = *op->quantization;
    rows.push_back({std::to_string(op->index), op->type,
                    fmt::format("{:.3f}%", 100 * loss.output_error),
                    fmt::format("{:.1f} dB", loss.snr_db),
                    fmt::format("{:.1f}%", 100 * loss.saturated), std::to_string(loss.levels)});
  }
  if (rows.size() == 1) return;
  print_table("><>>>>", rows);
  fmt::print("\n");
}

}  // namespace

Json::Object to_json(const DiffReport& report) {
  Json::Array ops;
  for (const OperatorDiff& op : report.ops) ops.push_back(operator_to_json(op));
  Json::Array ranking;
  for (const OperatorDiff* op : verify::rank_by_loss(report)) ranking.emplace_back(op->index);
  return {{"ok", report.ok},
          {"cause", report.cause ? Json(verify::to_string(*report.cause)) : Json()},
          {"first_bad_op", report.first_bad_op},
          {"verdict", report.verdict},
          {"runner_error", report.runner_error},
          {"keep_fp32", report.keep_fp32},
          {"ranking", std::move(ranking)},
          {"ops", std::move(ops)}};
}

void print_report(const DiffReport& report) {
  const auto was_run = [](const OperatorDiff& op) { return op.isolated_error.has_value(); };
  if (std::ranges::any_of(report.ops, was_run)) print_operator_errors(report);
  print_losses(report);
  fmt::print("{}\n", report.verdict);
}

}  // namespace ferrule::cli
