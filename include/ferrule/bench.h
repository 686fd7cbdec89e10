#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/export.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule {

struct BenchOptions {
  /// Each backend is timed at each thread count. An empty list takes the value in `compile`.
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
};

/// One kernel call: an operator, or several fused ones.
struct StepProfile {
  /// The numbers and types, in the model file, of the operators that it covers.
  std::vector<int> ops;
  std::vector<std::string> types;
  std::string kernel;
  /// Why it ran on the reference in place of the backend; empty when it did not.
  std::string fallback_reason;
  double median_ms = 0;
  /// Of the sum of all steps' times, from 0 to 1.
  double share = 0;
  int64_t macs = 0;
  /// The size of its inputs, weights and outputs.
  size_t bytes = 0;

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
