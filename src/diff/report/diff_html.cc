#include "diff/report/diff_html.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "diff/report/html.h"
#include "diff/report/verdict.h"

namespace ferrule::verify {
namespace {

std::string error_chart(const DiffReport& report) {
  std::vector<html::Bar> bars;
  bars.reserve(report.ops.size());
  for (const OperatorDiff& op : report.ops) {
    bars.push_back({std::to_string(op.index),
                    fmt::format("{} {}: {}, isolated {}, cumulative {}", op.index, op.type,
                                to_string(op.status), html::number_cell(op.isolated_error).text,
                                html::number_cell(op.cumulative_error).text),
                    op.isolated_error.value_or(0), to_string(op.status), op.cumulative_error});
  }
  return html::section("Error by operator",
                       "Bars: isolated, when both sides get the same inputs. Dots: cumulative. "
                       "Quantized tensors count in steps.",
                       html::bar_chart(bars, html::Scale::logarithmic));
}

std::string heat_map(const ErrorMap::Grid& grid, std::string_view size, std::string_view caption) {
  const float most = std::ranges::max(grid.shares);
  std::string markup =
      fmt::format(R"(<figure><svg class="fail" {} viewBox="0 0 {} {}" preserveAspectRatio="none">)",
                  size, grid.columns, grid.rows);
  for (int64_t cell = 0; cell < std::ssize(grid.shares); ++cell) {
    const float share = grid.shares[static_cast<size_t>(cell)];
    if (share == 0) continue;
    markup += fmt::format(R"(<rect x="{}" y="{}" width="1" height="1" opacity="{:.2f}"/>)",
                          cell % grid.columns, cell / grid.columns, 0.25 + 0.75 * share / most);
  }
  return markup + fmt::format(R"(</svg><p class="caption">{}; darkest: {:.3g}% wrong</p></figure>)",
                              caption, 100 * most);
}

std::string heat_maps(const CheckResult& evidence) {
  const ErrorMap& map = *evidence.map;
  std::string markup = R"(<div class="maps">)";
  if (map.by_position.shares.size() > 1) {
    markup += heat_map(map.by_position, R"(id="by-position" width="140" height="140")", "By pixel");
  }
  markup += heat_map(map.by_channel, R"(id="by-channel" width="100%" height="140")",
                     fmt::format("By channel, 0 to {}", map.shape.back() - 1));
  return html::section(
      "Where it is wrong",
      fmt::format("Elements beyond the bound in {} {}. A border points at padding, a stripe at a "
                  "channel.",
                  short_name(evidence.worst->tensor), ferrule::to_string(map.shape)),
      markup + "</div>");
}

html::Cell index_cell(const OperatorDiff& op) { return {std::to_string(op.index), op.index}; }

html::Cell status_cell(const OperatorDiff& op) {
  return {.text = std::string(to_string(op.status)), .tone = to_string(op.status)};
}

/// A table whose rows start with index_cell(). Any node names become its third column.
std::string named_table(std::string_view id, std::vector<std::string_view> headings,
                        std::vector<std::vector<html::Cell>> rows, const DiffReport& report) {
  if (has_node_names(report)) {
    headings.insert(headings.begin() + 2, "name");
    for (std::vector<html::Cell>& row : rows) {
      const std::string& name = report.ops[static_cast<size_t>(row[0].number.value_or(0))].name;
      row.insert(row.begin() + 2, {name.empty() ? "" : quote(name)});
    }
  }
  return html::table(id, headings, rows);
}

std::string operator_table(const DiffReport& report) {
  std::vector<std::vector<html::Cell>> rows;
  for (const OperatorDiff& op : report.ops) {
    std::string details = op.note;
    if (op.worst) {
      details +=
          fmt::format("{}{} is {:.8g} for {:.8g}", details.empty() ? "" : "; ",
                      ferrule::to_string(op.worst->index), op.worst->actual, op.worst->expected);
    }
    rows.push_back({index_cell(op),
                    {op.type},
                    status_cell(op),
                    html::number_cell(op.isolated_error),
                    html::number_cell(op.worst ? std::optional(op.worst->bound) : std::nullopt),
                    html::number_cell(op.cumulative_error),
                    {details}});
  }
  return html::section(
      "Operators", "The bound is that of the worst element. Click a heading to sort.",
      named_table(
          "operators",
          {"op", "type", "status", "isolated", "bound", "cumulative", "kernel and worst element"},
          std::move(rows), report));
}

std::string loss_table(const DiffReport& report) {
  std::vector<std::vector<html::Cell>> rows;
  for (const OperatorDiff* op : rank_by_loss(report)) {
    const QuantizationLoss& loss = *op->quantization;
    rows.push_back({index_cell(*op),
                    {op->type},
                    status_cell(*op),
                    html::number_cell(100 * loss.output_error),
                    html::number_cell(loss.snr_db),
                    html::number_cell(100 * loss.saturated),
                    {std::to_string(loss.levels), loss.levels},
                    {op->note}});
  }
  if (rows.empty()) return {};
  return html::section("Quantization blame",
                       "Ranked by status, then by how far the outputs move when only that "
                       "operator is quantized.",
                       named_table("quantization",
                                   {"op", "type", "status", "output error %", "SNR dB",
                                    "saturated %", "levels", "matched with"},
                                   std::move(rows), report));
}

}  // namespace

std::string render_html(const Findings& findings, std::string_view subtitle) {
  const DiffReport& report = findings.report();
  std::string body = html::banner(report.verdict, report.ok ? "ok" : "fail");
  if (!findings.outputs().empty()) body += error_chart(report);
  const std::optional<Fault>& fault = findings.fault();
  if (fault && fault->evidence.map) body += heat_maps(fault->evidence);
  return html::page("Ferrule diff", subtitle, body + loss_table(report) + operator_table(report));
}

}  // namespace ferrule::verify
