#include "diff_output.h"

#include <algorithm>
#include <utility>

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
                      {"name", op.name},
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

/// Prints rows that stand for `ops` below a heading, with any node names as a third column.
void print_named_table(std::string alignment, TextRows rows, const DiffReport& report,
                       const std::vector<const OperatorDiff*>& ops) {
  if (verify::has_node_names(report)) {
    alignment.insert(2, "<");
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i].insert(rows[i].begin() + 2, i == 0 ? "name" : printable(ops[i - 1]->name));
    }
  }
  print_table(alignment, rows);
  fmt::print("\n");
}

void print_operator_errors(const DiffReport& report) {
  TextRows rows = {
      {"op", "type", "status", "isolated", "bound", "cumulative", "worst element", ""}};
  std::vector<const OperatorDiff*> ops;
  for (const OperatorDiff& op : report.ops) {
    ops.push_back(&op);
    rows.push_back({std::to_string(op.index), op.type, std::string(verify::to_string(op.status)),
                    format_error(op.isolated_error), op.worst ? format_error(op.worst->bound) : "-",
                    format_error(op.cumulative_error),
                    op.worst ? fmt::format("{} {:.8g} for {:.8g}", to_string(op.worst->index),
                                           op.worst->actual, op.worst->expected)
                             : "-",
                    op.note});
  }
  print_named_table("><<>>><<", std::move(rows), report, ops);
}

void print_losses(const DiffReport& report) {
  TextRows rows = {{"op", "type", "status", "output error alone", "SNR", "saturated", "levels"}};
  const std::vector<const OperatorDiff*> ranking = verify::rank_by_loss(report);
  for (const OperatorDiff* op : ranking) {
    const QuantizationLoss& loss = *op->quantization;
    rows.push_back({std::to_string(op->index), op->type, std::string(verify::to_string(op->status)),
                    fmt::format("{:.3f}%", 100 * loss.output_error),
                    fmt::format("{:.1f} dB", loss.snr_db),
                    fmt::format("{:.1f}%", 100 * loss.saturated), std::to_string(loss.levels)});
  }
  if (!ranking.empty()) print_named_table("><<>>>>", std::move(rows), report, ranking);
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
          {"nodes_to_exclude", report.nodes_to_exclude},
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
