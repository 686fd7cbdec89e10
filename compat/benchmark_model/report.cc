#include "benchmark_model/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

#include "base/fail.h"
#include "bench/measure.h"
#include "compiler/specialize.h"

namespace ferrule::compat::benchmark_model {
namespace {

using Row = std::vector<std::string>;

/// A spreadsheet would take a cell that starts with one of these signs for a formula.
std::string csv_cell(const std::string& text) {
  const bool is_formula = text.find_first_of("=+-@") == 0;
  if (!is_formula && text.find_first_of(",\"") == std::string::npos) return text;
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char each : text) cell.append(each == '"' ? 2 : 1, each);
  return cell + '"';
}

std::string table(std::string_view title, const Row& headings, const std::vector<Row>& rows,
                  bool as_csv) {
  const auto line = [as_csv](const Row& cells, bool is_heading) {
    std::string text;
    for (const std::string& cell : cells) {
      const std::string shown = is_heading ? fmt::format("[{}]", cell) : cell;
      text += as_csv ? (text.empty() ? "" : ",") + csv_cell(cell)
                     : fmt::format("\t{:>{}}", shown, text.empty() ? 40 : 9);
    }
    return text + '\n';
  };
  std::string text = fmt::format("{0:=<30} {1} {0:=<30}\n", "", title) + line(headings, true);
  for (const Row& row : rows) text += line(row, false);
  return text + '\n';
}

std::string type_of(const StepProfile& step) {
  return step.types.empty() ? step.kernel : fmt::format("{}", fmt::join(step.types, "+"));
}

/// The tensors that the step gives, and the number of its last operator.
std::string name_of(const StepProfile& step, const Graph& graph) {
  if (step.ops.empty()) return "[]";
  std::vector<std::string> names;
  for (const TensorId id : graph.operators[static_cast<size_t>(step.ops.back())].outputs) {
    names.push_back(printable(graph.tensor(id).name));
  }
  return fmt::format("[{}]:{}", fmt::join(names, ", "), step.ops.back());
}

std::string decimal(double value) { return fmt::format("{:.3f}", value); }
std::string percent(double share) { return decimal(100 * share) + '%'; }

std::vector<Row> rows_by_type(std::span<const StepProfile> steps) {
  struct Total {
    std::string type;
    int count = 0;
    double ms = 0;
    double share = 0;
  };
  std::map<std::string, Total> by_type;
  for (const StepProfile& step : steps) {
    Total& total = by_type[type_of(step)];
    total = {type_of(step), total.count + 1, total.ms + step.median_ms, total.share + step.share};
  }
  std::vector<Total> totals;
  totals.reserve(by_type.size());
  for (const auto& [type, total] : by_type) totals.push_back(total);
  std::ranges::stable_sort(totals, std::greater(), &Total::ms);
  std::vector<Row> rows;
  double so_far = 0;
  for (const auto& [type, count, ms, share] : totals) {
    so_far += share;
    rows.push_back({type, std::to_string(count), decimal(ms), percent(share), percent(so_far),
                    decimal(0), std::to_string(count)});
  }
  return rows;
}

}  // namespace

double mean_us(std::span<const double> runs_ms) {
  const auto count = static_cast<double>(std::max<size_t>(runs_ms.size(), 1));
  return 1000 * std::accumulate(runs_ms.begin(), runs_ms.end(), 0.0) / count;
}

std::string statistics_line(std::span<const double> runs_ms) {
  if (runs_ms.empty()) return "count=0";
  const auto us = [](double ms) { return std::llround(1000 * ms); };
  const double mean = mean_us(runs_ms) / 1000;
  double squares = 0;
  for (const double ms : runs_ms) squares += (ms - mean) * (ms - mean);
  return fmt::format(
      "count={} first={} curr={} min={} max={} avg={:.6g} std={} p5={} median={} p95={}",
      runs_ms.size(), us(runs_ms.front()), us(runs_ms.back()), us(quantile(runs_ms, 0)),
      us(quantile(runs_ms, 1)), 1000 * mean,
      us(std::sqrt(squares / static_cast<double>(runs_ms.size()))), us(quantile(runs_ms, 0.05)),
      us(quantile(runs_ms, 0.5)), us(quantile(runs_ms, 0.95)));
}

std::string profile_tables(std::span<const StepProfile> steps, const Model& model,
                           const std::string& signature, bool as_csv) {
  const Graph& graph = model.module().graphs[choose_signature(model.module(), signature).graph];
  std::vector<Row> rows;
  double so_far = 0;
  for (const StepProfile& step : steps) {
    so_far += step.share;
    // A step allocates nothing.
    rows.push_back({type_of(step), decimal(step.median_ms), decimal(step.median_ms),
                    percent(step.share), percent(so_far), decimal(0), "1", name_of(step, graph)});
  }
  return "Operator-wise Profiling Info for Regular Benchmark Runs:\n" +
         table("Run Order",
               {"node type", "first", "avg ms", "%", "cdf%", "mem KB", "times called", "Name"},
               rows, as_csv) +
         fmt::format("Number of nodes executed: {}\n", steps.size()) +
         table("Summary by node type",
               {"Node type", "count", "avg ms", "avg %", "cdf %", "mem KB", "times called"},
               rows_by_type(steps), as_csv);
}

}  // namespace ferrule::compat::benchmark_model
