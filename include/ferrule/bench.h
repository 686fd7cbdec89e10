#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/export.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule {

/// Refines BenchOptions::warmup and BenchOptions::runs, where those are given. Times are in
/// seconds.
struct BenchPace {
  /// Each phase goes on past its number of runs until this much time has passed.
  double least_warmup = 0;
  double least_timing = 0;
  /// No phase starts another run after this.
  double longest_phase = std::numeric_limits<double>::infinity();
  /// The wait after each run.
  double pause = 0;
  /// If above 0, the time from the start of one run to the next, in place of `pause`.
  double period = 0;
};

struct BenchOptions {
  /// Each backend is timed at each thread count, but a GPU only at the largest. An empty list takes
  /// the value in `compile`.
  std::vector<std::string> backends;
  std::vector<int> threads;
  CompileOptions compile;
  /// One for each input of the model; empty for random ones.
  std::vector<Tensor> inputs;
  /// Untimed runs after the first. By default, as many as fit in a tenth of a second.
  std::optional<int> warmup;
  /// Timed runs. By default, until the median is stable or three seconds have passed.
  std::optional<int> runs;
  /// Also times each step, in further runs so that it cannot disturb the totals.
  bool profile = false;
  /// Also runs the reference, after all timing, to give each result its distance from it. That can
  /// take seconds, so by default it is done only when there are several backends, or a GPU.
  std::optional<bool> check;
  /// The inputs of further calls, of varying shapes, to time after the others.
  std::vector<std::vector<Tensor>> stream;
  BenchPace pace;
};

/// The times of BenchOptions::stream. Each of its calls is run twice in a row.
struct StreamTiming {
  int calls = 0;
  /// The means of the first runs, which meet new shapes, and of the second ones.
  double new_ms = 0;
  double repeat_ms = 0;
  /// The median and the largest time that a first run spent on binding the program to its shapes.
  /// That includes compiling, if the shapes need other kernels than any before.
  double bind_ms = 0;
  double max_bind_ms = 0;
};

/// An operator that ran on another backend than the one that was timed.
struct FallbackOperator {
  int index = 0;
  std::string type;
  std::string backend;
  std::string reason;
};

/// One kernel call: an operator, or several fused ones. On a GPU the times are those of its own
/// clock, and a further entry with no operators has the rest: transfers, submitting and waiting.
struct StepProfile {
  /// The numbers and types, in the model file, of the operators that it covers.
  std::vector<int> ops;
  std::vector<std::string> types;
  std::string kernel;
  /// Why it ran on another backend than the one that was timed; empty when it did not.
  std::string fallback_reason;
  double median_ms = 0;
  /// Its fraction of the sum of all steps' times, from 0 to 1.
  double share = 0;
  int64_t macs = 0;
  /// The size of its inputs, weights and outputs.
  size_t bytes = 0;
  /// The backend that ran it; "host" for control flow and state.
  std::string backend;

  /// Counts a multiply-accumulate as two operations.
  double gflops() const noexcept {
    return median_ms > 0 ? 2e-6 * static_cast<double>(macs) / median_ms : 0;
  }
};

/// The timing of one backend at one thread count.
struct BenchResult {
  std::string backend;
  int threads = 0;
  std::string isa;
  int runs = 0;

  /// Reading and validating the model, done afresh for each result.
  double load_ms = 0;
  double compile_ms = 0;
  /// The first run, which also sets up the arena and the threads.
  double first_ms = 0;
  double min_ms = 0;
  double median_ms = 0;
  double mean_ms = 0;
  double p90_ms = 0;
  double p99_ms = 0;

  size_t weight_bytes = 0;
  size_t arena_bytes = 0;
  /// The most bytes that the arena's tensors hold at one time.
  size_t live_bytes = 0;
  std::vector<int> fallback_ops;
  /// False when an output holds NaN or infinity, which can change the speed.
  bool outputs_finite = true;
  /// Empty without BenchOptions::profile.
  std::vector<StepProfile> steps;
  /// Where each of `fallback_ops` ran, and why.
  std::vector<FallbackOperator> fallbacks;
  /// Whether it used a GPU that the processor emulates, whose times say nothing of a real one.
  bool software_gpu = false;
  /// The largest difference from the reference's outputs: absolute (in quantization steps for a
  /// quantized output), and as a share of the output's peak. Both describe the output with the
  /// largest share, and are absent unless BenchOptions::check applies.
  std::optional<double> reference_error;
  std::optional<double> reference_relative_error;
  /// Absent without BenchOptions::stream.
  std::optional<StreamTiming> stream;
  /// The time of each run after the first, in order.
  std::vector<double> warmup_ms;
  std::vector<double> runs_ms;
  /// This process's resident memory just before the first run; 0 where the system does not say.
  size_t ready_rss_bytes = 0;
};

struct BenchReport {
  std::vector<BenchResult> results;
  /// The most memory that this process has had resident; 0 where the system does not say.
  size_t peak_rss_bytes = 0;
};

FERRULE_API BenchReport bench(const std::filesystem::path& path, const BenchOptions& options = {});
/// `load_ms` is that of parsing the model's bytes again, and 0 for a graph built in code.
FERRULE_API BenchReport bench(const Model& model, const BenchOptions& options = {});

}  // namespace ferrule
