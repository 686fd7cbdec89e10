#include "bench_html.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "diff/report/html.h"
#include "text.h"

namespace ferrule::cli {
namespace {

using html::number_cell;
using HtmlRows = std::vector<std::vector<html::Cell>>;

std::string result_label(const BenchResult& result) {
  return fmt::format("{}{} ({}, {} thread{})", result.backend,
                     result.software_gpu ? " on a software GPU" : "", result.isa, result.threads,
                     result.threads == 1 ? "" : "s");
}

html::Cell count_cell(int count) { return {std::to_string(count), count}; }
html::Cell bytes_cell(size_t bytes) { return {format_bytes(bytes), static_cast<double>(bytes)}; }

std::string summary(const BenchReport& report) {
  const BenchResult& best = *std::ranges::min_element(report.results, {}, &BenchResult::median_ms);
  std::string lines = fmt::format("{:.4g} ms a run on {}", best.median_ms, result_label(best));
  if (!best.steps.empty()) {
    const StepProfile& slowest = *std::ranges::max_element(best.steps, {}, &StepProfile::share);
    lines += fmt::format("\nThe slowest step, {}, takes {:.0f}% of the time.", step_name(slowest),
                         100 * slowest.share);
  }
  if (!best.fallback_ops.empty()) {
    lines += "\nRan on another backend: operators " + format_ranges(best.fallback_ops) + ".";
  }
  if (!best.outputs_finite) lines += "\nAn output is not finite, which can change the speed.";
  lines += "\nPeak resident memory: " + format_bytes(report.peak_rss_bytes) + ".";
  return html::banner(lines, best.fallback_ops.empty() && best.outputs_finite ? "ok" : "warn");
}

std::string totals(const BenchReport& report) {
  HtmlRows rows;
  for (const BenchResult& result : report.results) {
    rows.push_back({{result_label(result)},
                    count_cell(result.runs),
                    number_cell(result.median_ms),
                    number_cell(result.min_ms),
                    number_cell(result.p90_ms),
                    number_cell(result.p99_ms),
                    number_cell(result.load_ms),
                    number_cell(result.compile_ms),
                    number_cell(result.first_ms),
                    bytes_cell(result.weight_bytes),
                    bytes_cell(result.arena_bytes),
                    number_cell(result.reference_relative_error)});
  }
  return html::section("Whole runs", "Times in milliseconds. Click a heading to sort.",
                       html::table("results",
                                   {"backend", "runs", "median", "min", "p90", "p99", "load",
                                    "compile", "first", "weights", "arena", "vs reference"},
                                   rows));
}

std::string profile(const BenchResult& result, size_t number) {
  std::vector<html::Bar> bars;
  HtmlRows rows;
  for (const StepProfile& step : result.steps) {
    const bool fell_back = !step.fallback_reason.empty();
    const int first_op = step.ops.empty() ? -1 : step.ops.front();
    bars.push_back({first_op < 0 ? "" : std::to_string(first_op),
                    fmt::format("{}: {:.3g} ms", step_name(step), step.median_ms), step.median_ms,
                    fell_back ? "warn" : "ok"});
    rows.push_back({{format_ranges(step.ops), first_op},
                    {join(step.types, "+")},
                    number_cell(step.median_ms),
                    number_cell(100 * step.share),
                    number_cell(step.macs == 0 ? std::nullopt : std::optional(step.gflops())),
                    bytes_cell(step.bytes),
                    fell_back ? html::Cell{fmt::format("fallback to {}: {}", step.backend,
                                                       step.fallback_reason),
                                           {},
                                           "warn"}
                              : html::Cell{step.kernel}});
  }
  return html::section(
      "Time by operator: " + result_label(result), "The median of each step, in milliseconds.",
      html::bar_chart(bars, html::Scale::linear) +
          html::table(fmt::format("steps-{}", number),
                      {"operators", "type", "ms", "share %", "GFLOP/s", "touches", "kernel"},
                      rows));
}

}  // namespace

std::string step_name(const StepProfile& step) {
  if (step.ops.empty()) return step.kernel;
  return fmt::format("{} {}", format_ranges(step.ops), join(step.types, "+"));
}

std::string render_html(const BenchReport& report, std::string_view model_path) {
  std::string body = summary(report) + totals(report);
  for (size_t i = 0; i < report.results.size(); ++i) body += profile(report.results[i], i);
  return html::page("Ferrule bench", quote(model_path), body);
}

}  // namespace ferrule::cli
