#include "ferrule/bench.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <span>
#include <thread>

#include "backends/registry.h"
#include "base/fail.h"
#include "bench/measure.h"
#include "bench/profile.h"
#include "bench/stream.h"
#include "compiler/program_impl.h"
#include "compiler/specialize.h"
#include "diff/core/compare.h"
#include "ferrule/execution.h"
#include "formats/import.h"
#include "graph/validate.h"
#include "platform/memory.h"
#include "tensor/convert.h"
#include "tensor/generate.h"

namespace ferrule {
namespace {

constexpr double kWarmupMs = 100;
constexpr double kShortestTimingMs = 500;
constexpr double kLongestTimingMs = 3000;
constexpr size_t kFewestRuns = 3;
constexpr size_t kFewestRunsForStability = 20;
constexpr int kMostRuns = 10'000'000;
constexpr size_t kMostProfiledRuns = 1000;
/// How far apart the medians of the two halves of stable samples may be.
constexpr double kStableSpread = 0.01;

/// Gives the model, and sets the time that loading it took.
using Loader = std::function<Model(double& load_ms)>;

double time_run(Execution& execution) {
  const Stopwatch watch;
  execution.run();
  return watch.milliseconds();
}

bool is_stable(std::span<const double> samples) {
  if (samples.size() < kFewestRunsForStability) return false;
  const double early = quantile(samples.first(samples.size() / 2), 0.5);
  const double late = quantile(samples.subspan(samples.size() / 2), 0.5);
  return std::abs(early - late) <= kStableSpread * late;
}

std::vector<double> time_until_stable(Execution& execution) {
  std::vector<double> samples;
  const Stopwatch watch;
  for (int round = 1; round * kShortestTimingMs <= kLongestTimingMs && !is_stable(samples);
       ++round) {
    const double until = round * kShortestTimingMs;
    while (samples.size() < kFewestRuns ||
           (watch.milliseconds() < until && std::ssize(samples) < kMostRuns)) {
      samples.push_back(time_run(execution));
    }
  }
  return samples;
}

/// At least `count` runs and `least_seconds`, as far as `pace` allows.
std::vector<double> time_phase(Execution& execution, int count, double least_seconds,
                               const BenchPace& pace) {
  std::vector<double> samples;
  const Stopwatch watch;
  const auto seconds = [&watch] { return watch.milliseconds() / 1000; };
  while (std::ssize(samples) < count ||
         (seconds() < least_seconds && std::ssize(samples) < kMostRuns)) {
    samples.push_back(time_run(execution));
    const double wait = pace.period > 0
                            ? pace.period * static_cast<double>(samples.size()) - seconds()
                            : pace.pause;
    if (seconds() + std::max(wait, 0.0) > pace.longest_phase) break;
    if (wait > 0) std::this_thread::sleep_for(std::chrono::duration<double>(wait));
  }
  return samples;
}

void time_runs(Execution& execution, const BenchOptions& options, BenchResult& result) {
  const BenchPace& pace = options.pace;
  const double warmup_ms = options.warmup ? 1000 * pace.least_warmup : kWarmupMs;
  result.warmup_ms =
      time_phase(execution, options.warmup.value_or(0), (warmup_ms - result.first_ms) / 1000, pace);
  result.runs_ms = options.runs ? time_phase(execution, *options.runs, pace.least_timing, pace)
                                : time_until_stable(execution);
}

void set_or_generate_inputs(const Program& program, const std::vector<Tensor>& given,
                            Execution& execution) {
  if (!given.empty()) return set_inputs(execution, given);
  const std::vector<TensorSpec>& inputs = program.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    execution.set_input(static_cast<int>(i), generate(inputs[i].info, {}, 0, i));
  }
}

void summarize(std::span<const double> samples, BenchResult& result) {
  result.runs = static_cast<int>(samples.size());
  result.min_ms = quantile(samples, 0);
  result.median_ms = quantile(samples, 0.5);
  result.mean_ms = std::accumulate(samples.begin(), samples.end(), 0.0) / result.runs;
  result.p90_ms = quantile(samples, 0.9);
  result.p99_ms = quantile(samples, 0.99);
}

std::vector<Tensor> outputs_of(const Program& program, const Execution& execution) {
  std::vector<Tensor> outputs;
  outputs.reserve(program.outputs().size());
  for (int i = 0; i < std::ssize(program.outputs()); ++i) outputs.push_back(execution.output(i));
  return outputs;
}

/// Times one configuration. A non-null `first_outputs` receives the outputs of the first run: in a
/// model with variables, later outputs depend on the number of runs.
BenchResult measure(const Loader& load, const CompileOptions& compile, const BenchOptions& options,
                    std::vector<Tensor>* first_outputs) {
  BenchResult result{.backend = compile.backend};
  const Model model = load(result.load_ms);
  const Stopwatch compiling;
  const Program program = for_inputs(model.compile(compile), options.inputs);
  result.compile_ms = compiling.milliseconds();
  result.threads = program.threads();
  result.isa = program.isa();
  result.weight_bytes = program.weight_bytes();
  result.arena_bytes = program.arena_bytes();
  result.live_bytes =
      program.impl().main_plan().memory.live_bytes + program.impl().main_plan().device_arena_bytes;
  result.fallback_ops = program.fallback_ops();
  result.fallbacks = list_fallbacks(program);
  result.software_gpu = uses_software_gpu(program);

  Execution execution(program);
  set_or_generate_inputs(program, options.inputs, execution);
  result.ready_rss_bytes = platform::resident_bytes();
  result.first_ms = time_run(execution);
  if (first_outputs != nullptr) *first_outputs = outputs_of(program, execution);
  time_runs(execution, options, result);
  summarize(result.runs_ms, result);
  for (int i = 0; i < std::ssize(program.outputs()); ++i) {
    if (count_non_finite(execution.output(i)) > 0) result.outputs_finite = false;
  }
  if (options.profile) {
    result.steps = profile_steps(execution, std::min(result.runs_ms.size(), kMostProfiledRuns));
  }
  if (!options.stream.empty()) result.stream = time_stream(execution, options.stream);
  return result;
}

std::vector<CompileOptions> configurations(const BenchOptions& options) {
  const CompileOptions& base = options.compile;
  const auto backends = options.backends.empty() ? std::vector{base.backend} : options.backends;
  const auto counts = options.threads.empty() ? std::vector{base.threads} : options.threads;
  std::vector<CompileOptions> all;
  for (const std::string& backend : backends) {
    // A GPU uses threads only for fallback operators, so it is timed at one thread count.
    for (const int threads :
         is_device_backend(backend) ? std::vector{std::ranges::max(counts)} : counts) {
      all.push_back(options_for(backend, backends, base));
      all.back().threads = threads;
    }
    make_backend(all.back());  // Refuses a wrong name before the others are timed.
  }
  return all;
}

std::vector<Tensor> run_reference(const Loader& load, const BenchOptions& options) {
  CompileOptions compile = options.compile;
  compile.backend = "reference";
  compile.precision = Precision::fp32;
  compile.assign.clear();
  double load_ms = 0;
  const Program program = for_inputs(load(load_ms).compile(compile), options.inputs);
  Execution execution(program);
  set_or_generate_inputs(program, options.inputs, execution);
  execution.run();
  return outputs_of(program, execution);
}

void record_distance(std::span<const Tensor> expected, std::span<const Tensor> actual,
                     BenchResult& result) {
  result.reference_error = result.reference_relative_error = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = expected[i].shape() == actual[i].shape()
                             ? verify::compare(expected[i], actual[i]).error
                             : std::numeric_limits<double>::infinity();
    const double share = error == 0 ? 0 : error / verify::peak(expected[i]);
    if (share <= *result.reference_relative_error) continue;
    result.reference_error = error;
    result.reference_relative_error = share;
  }
}

BenchReport measure_all(const Loader& load, const BenchOptions& options) {
  if (options.runs && (*options.runs < 1 || *options.runs > kMostRuns)) {
    fail(ErrorCode::invalid_argument, "cannot time {} runs; give 1 to {}", *options.runs,
         kMostRuns);
  }
  if (options.warmup && *options.warmup < 0) {
    fail(ErrorCode::invalid_argument, "cannot warm up with {} runs", *options.warmup);
  }
  const std::vector<CompileOptions> rows = configurations(options);
  const bool checks =
      options.check.value_or(options.backends.size() > 1 || uses_device(rows.front()));
  BenchReport report;
  std::vector<std::vector<Tensor>> outputs(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    report.results.push_back(measure(load, rows[i], options, checks ? &outputs[i] : nullptr));
  }
  report.peak_rss_bytes = platform::peak_resident_bytes();
  if (!checks) return report;
  const std::vector<Tensor> expected = run_reference(load, options);
  for (size_t i = 0; i < rows.size(); ++i) record_distance(expected, outputs[i], report.results[i]);
  return report;
}

}  // namespace

BenchReport bench(const std::filesystem::path& path, const BenchOptions& options) {
  const auto load = [&path](double& load_ms) {
    const Stopwatch watch;
    Model model = Model::load(path);
    load_ms = watch.milliseconds();
    return model;
  };
  return measure_all(load, options);
}

BenchReport bench(const Model& model, const BenchOptions& options) {
  const auto parse_again = [&model](double& load_ms) {
    if (!model.module().file) return model;
    const Stopwatch watch;
    Module module = import_model(model.module().file);
    validate(module);
    load_ms = watch.milliseconds();
    return model;
  };
  return measure_all(parse_again, options);
}

}  // namespace ferrule
