#include "ferrule/bench.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <set>

#include "base/file.h"
#include "base/thread_pool.h"
#include "bench/measure.h"
#include "bench_html.h"
#include "bench_stream.h"
#include "command.h"
#include "compiler/partitioner.h"
#include "compiler/specialize.h"
#include "fallback_output.h"
#include "input_flags.h"
#include "json.h"
#include "model_flags.h"
#include "platform/memory.h"
#include "platform/processor.h"
#include "text.h"

namespace ferrule::cli {
namespace {

constexpr const char* kBenchExamples = R"(Inputs that are not given are random.

Examples:
  ferrule bench model.tflite
  ferrule bench model.tflite --backend cpu,vulkan --threads 1,2
  ferrule bench model.tflite --profile --trace trace.json
  ferrule bench text.onnx --vary 1=8:64)";

struct BenchFlags {
  ModelFlags model;
  InputFlags inputs;
  BenchOptions options;
  std::optional<VariedAxis> varied;
  std::string trace;
  std::string html;
};

std::string row_name(const BenchResult& result) {
  return fmt::format("{}{}, {} thread{}", result.backend,
                     result.software_gpu ? " on a software GPU" : "", result.threads,
                     result.threads == 1 ? "" : "s");
}

Json step_json(const StepProfile& step) {
  return Json::Object{
      {"ops", step.ops},
      {"types", step.types},
      {"kernel", step.kernel},
      {"backend", step.backend},
      {"median_ms", step.median_ms},
      {"share", step.share},
      {"macs", step.macs},
      {"gflops", step.gflops()},
      {"bytes", step.bytes},
      {"fallback_reason", step.fallback_reason.empty() ? Json() : step.fallback_reason}};
}

Json result_json(const BenchResult& result, bool profile) {
  Json::Object object = {{"backend", result.backend},
                         {"threads", result.threads},
                         {"isa", result.isa},
                         {"runs", result.runs},
                         {"load_ms", result.load_ms},
                         {"compile_ms", result.compile_ms},
                         {"first_ms", result.first_ms},
                         {"min_ms", result.min_ms},
                         {"median_ms", result.median_ms},
                         {"mean_ms", result.mean_ms},
                         {"p90_ms", result.p90_ms},
                         {"p99_ms", result.p99_ms},
                         {"weight_bytes", result.weight_bytes},
                         {"arena_bytes", result.arena_bytes},
                         {"live_bytes", result.live_bytes},
                         {"fallback_ops", result.fallback_ops},
                         {"fallback", fallbacks_json(result.fallbacks)},
                         {"outputs_finite", result.outputs_finite},
                         {"software_gpu", result.software_gpu},
                         {"reference_error", result.reference_error},
                         {"reference_relative_error", result.reference_relative_error},
                         {"stream", stream_json(result)}};
  Json::Array steps;
  for (const StepProfile& step : result.steps) steps.push_back(step_json(step));
  if (profile) object.emplace_back("steps", steps);
  return object;
}

/// Chrome's trace event format: a process for each result, with its steps' medians end to end.
Json trace_json(const BenchReport& report) {
  Json::Array events;
  int process = 0;
  for (const BenchResult& result : report.results) {
    events.emplace_back(Json::Object{{"name", "process_name"},
                                     {"ph", "M"},
                                     {"pid", ++process},
                                     {"args", Json::Object{{"name", row_name(result)}}}});
    // Whole nanoseconds, as viewers keep them: rounding there could make neighbours overlap.
    int64_t start_ns = 0;
    for (const StepProfile& step : result.steps) {
      const auto length_ns = static_cast<int64_t>(step.median_ms * 1e6);
      events.emplace_back(Json::Object{{"name", step_name(step)},
                                       {"ph", "X"},
                                       {"pid", process},
                                       {"tid", process},
                                       {"ts", static_cast<double>(start_ns) / 1e3},
                                       {"dur", static_cast<double>(length_ns) / 1e3},
                                       {"args", step_json(step)}});
      start_ns += length_ns + 1;
    }
  }
  return Json::Object{{"traceEvents", events}, {"displayTimeUnit", "ms"}};
}

void print_profile(const BenchResult& result) {
  std::vector<std::vector<std::string>> rows = {
      {"operators", "type", "kernel", "ms", "share", "MACs", "GFLOP/s", "touches"}};
  for (const StepProfile& step : result.steps) {
    rows.push_back(
        {format_ranges(step.ops), join(step.types, "+"),
         step.kernel + (step.fallback_reason.empty() ? "" : " (fallback to " + step.backend + ")"),
         format_ms(step.median_ms), fmt::format("{:.1f}%", 100 * step.share),
         step.macs == 0 ? "" : format_count(static_cast<double>(step.macs)),
         step.macs == 0 ? "" : fmt::format("{:.1f}", step.gflops()), format_bytes(step.bytes)});
  }
  fmt::print("\nMedian time of each step ({})\n", row_name(result));
  print_table("<<<>>>>>", rows);
}

/// A GPU's own name says whether it is a software one.
std::string format_isa(const BenchResult& result) {
  const bool needs_label = result.software_gpu && !is_device_backend(result.backend);
  return printable(result.isa) + (needs_label ? " + software GPU" : "");
}

std::string format_distance(const BenchResult& result) {
  const std::optional<double> share = result.reference_relative_error;
  return !share ? "" : *share == 0 ? "identical" : fmt::format("{:.1e}", *share);
}

void print_bench_report(const BenchReport& report, bool profile) {
  const bool is_checked = report.results.front().reference_error.has_value();
  std::vector<std::vector<std::string>> rows = {
      {"backend", "threads", "isa", "runs", "median", "min", "mean", "p90", "p99", "load",
       "compile", "first", "weights", "arena", is_checked ? "vs reference" : ""}};
  for (const BenchResult& row : report.results) {
    rows.push_back({row.backend, std::to_string(row.threads), format_isa(row),
                    std::to_string(row.runs), format_ms(row.median_ms), format_ms(row.min_ms),
                    format_ms(row.mean_ms), format_ms(row.p90_ms), format_ms(row.p99_ms),
                    format_ms(row.load_ms), format_ms(row.compile_ms), format_ms(row.first_ms),
                    format_bytes(row.weight_bytes), format_bytes(row.arena_bytes),
                    format_distance(row)});
  }
  fmt::print("Times in milliseconds{}\n",
             is_checked ? "; distance from the reference as a share of the output's peak" : "");
  print_table("<><>>>>>>>>>>>>", rows);
  print_streams(report.results);
  fmt::print("Peak resident memory: {}\n", format_bytes(report.peak_rss_bytes));
  std::set<std::string_view> explained;  // Fallbacks do not depend on the thread count.
  for (const BenchResult& result : report.results) {
    if (explained.insert(result.backend).second) print_fallbacks(result.backend, result.fallbacks);
    if (profile) print_profile(result);
  }
}

void warn_of_doubts(const BenchResult& result) {
  if (result.software_gpu) {
    print_warning(
        fmt::format("{}: the processor emulates this GPU, so its times say nothing of a real one",
                    row_name(result)));
  }
  if (!result.outputs_finite) {
    print_warning(fmt::format(
        "an output is not finite ({}): NaN and infinity can change the speed, so give a real input",
        row_name(result)));
  }
  if (result.threads > platform::available_processors()) {
    print_warning(fmt::format("{}: only {} can run at once here", row_name(result),
                              platform::available_processors()));
  }
}

/// The inputs with the shapes in `options`, which need not fit the model until an axis is varied.
std::vector<TensorSpec> unchecked_specs(const Model& model, const CompileOptions& options) {
  const Signature signature = choose_signature(model.module(), options.signature);
  const auto graph = with_ports(model.module().graphs[signature.graph], signature);
  std::vector<TensorSpec> specs = specs_of(*graph, signature.inputs);
  const std::vector<Shape> shapes = input_shapes(*graph, signature, options.shapes);
  for (size_t i = 0; i < specs.size(); ++i) specs[i].info.shape = shapes[i];
  return specs;
}

/// Sets the inputs, and the shapes that they have.
void load_inputs(const BenchFlags& flags, BenchOptions& options) {
  const Model model = Model::load(flags.model.path);
  const size_t graph = choose_signature(model.module(), flags.model.compile.signature).graph;
  options.compile =
      flags.varied ? flags.model.compile : flags.inputs.with_shapes(model, flags.model.compile);
  const auto load = [&](std::span<const TensorSpec> specs) {
    return flags.inputs.load(specs, Missing::random, {model, graph}, options.compile.max_memory);
  };
  std::vector<TensorSpec> specs =
      flags.varied ? unchecked_specs(model, options.compile) : input_specs(model, options.compile);
  for (size_t call = 0; flags.varied && call < flags.varied->dimensions.size(); ++call) {
    vary_shapes(specs, *flags.varied, call);
    options.stream.push_back(load(specs));
  }
  options.inputs = flags.varied ? options.stream.front() : load(specs);
}

ExitCode run_bench(const BenchFlags& flags, bool json) {
  const size_t idle_rss_bytes = platform::resident_bytes();
  BenchOptions options = flags.options;
  load_inputs(flags, options);
  options.profile |= !flags.trace.empty() || !flags.html.empty();
  const BenchReport report = bench(flags.model.path, options);

  if (!flags.trace.empty()) write_file_atomically(flags.trace, serialize(trace_json(report)));
  if (!flags.html.empty()) write_file_atomically(flags.html, render_html(report, flags.model.path));
  if (json) {
    Json::Array results;
    for (const BenchResult& result : report.results) {
      results.push_back(result_json(result, flags.options.profile));
    }
    print_json({{"results", results},
                {"peak_rss_bytes", report.peak_rss_bytes},
                {"idle_rss_bytes", idle_rss_bytes}});
  } else {
    print_bench_report(report, flags.options.profile);
  }
  std::ranges::for_each(report.results, warn_of_doubts);
  return ExitCode::success;
}

}  // namespace

Command bench_command() {
  const auto flags = std::make_shared<BenchFlags>();
  BenchOptions& bench = flags->options;
  std::vector<Option> options = {
      {"--backend", "NAME,...",
       "Backends to time: cpu (default), vulkan, reference, or paths of libraries",
       [&bench](const std::string& list) {
         for (const std::string_view name : split(list, ',')) bench.backends.emplace_back(name);
       }},
      {"--threads", "N,...", "Thread counts to time (default: the available processors)",
       [&bench](const std::string& list) {
         for (const std::string_view count : split(list, ',')) {
           bench.threads.push_back(number_in(count, 1, kMaxThreads));
         }
       }},
      number_option("--warmup", "N", bench.warmup, "Untimed runs after the first (default: 0.1 s)",
                    0),
      number_option("--runs", "N", bench.runs, "Timed runs (default: until the median is stable)",
                    1),
      {"--vary", "[INPUT:]AXIS=FIRST:LAST[:STEP]",
       "Also time calls that give each of these lengths to that free axis of the inputs",
       [&varied = flags->varied](const std::string& text) { varied = parse_varied_axis(text); }},
      flag_option("--profile", bench.profile, "Also time each step"),
      {"--check", "",
       "Give each row's distance from the reference (default: with a GPU, or several backends)",
       [&bench](const std::string&) { bench.check = true; }, Option::Count::flag},
      {"--no-check", "", "Do not run the reference",
       [&bench](const std::string&) { bench.check = false; }, Option::Count::flag},
      text_option("--trace", "FILE", flags->trace, "Write the steps' times for Perfetto"),
      text_option("--html", "FILE", flags->html, "Write a self-contained report")};
  flags->model.add_to(options);
  flags->inputs.add_to(options);
  return {"bench", "Time a model", std::string(kInputHelp) + kBenchExamples, std::move(options),
          [flags](bool json) { return run_bench(*flags, json); }};
}

}  // namespace ferrule::cli
