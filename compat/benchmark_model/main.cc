#include <algorithm>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <span>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "bench/measure.h"
#include "benchmark_model/flags.h"
#include "benchmark_model/inputs.h"
#include "benchmark_model/report.h"
#include "ferrule/bench.h"
#include "interpreter/gpu_options.h"
#include "platform/memory.h"

namespace ferrule::compat::benchmark_model {
namespace {

template <typename... Args>
void inform(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("INFO: {}\n", fmt::format(format, std::forward<Args>(args)...));
}

void check(const Flags& flags) {
  if (flags.graph.empty()) fail(ErrorCode::invalid_argument, "give --graph=MODEL; see --help");
  if (flags.num_threads < -1 || flags.num_runs < 0 || flags.warmup_runs < 0) {
    fail(ErrorCode::invalid_argument, "a number of threads or of runs is negative");
  }
  if (flags.op_profiling_output_mode != "stdout" && flags.op_profiling_output_mode != "csv") {
    fail(ErrorCode::unsupported, "--op_profiling_output_mode can be stdout or csv");
  }
}

std::string signature_of(const Flags& flags, const Model& model) {
  const std::vector<std::string> keys = model.signatures();
  if (flags.list_signatures) {
    inform("The model has {} signatures.", keys.size());
    for (const std::string& key : keys) inform("-> Signature: {}", printable(key));
  }
  if (keys.size() > 1 && flags.signature_to_run_for.empty()) {
    fail(ErrorCode::invalid_argument,
         "the model has {} signatures; choose one with --signature_to_run_for, and see them with "
         "--list_signatures",
         keys.size());
  }
  return flags.signature_to_run_for;
}

CompileOptions compile_options(const Flags& flags, const Model& model) {
  CompileOptions options;
  if (flags.use_gpu) {
    options = lite::gpu_options(flags.gpu_precision_loss_allowed, flags.delegate_serialize_dir);
  }
  options.threads = std::max(flags.num_threads, 1);
  options.signature = signature_of(flags, model);
  options.shapes = requested_shapes(flags, model, options.signature);
  options.fallback = !flags.require_full_delegation;
  return options;
}

bool warms_up(const Flags& flags) { return flags.warmup_runs > 0 || flags.warmup_min_secs > 0; }

/// bench() counts the first run apart, and benchmark_model with the first phase that has any.
BenchOptions bench_options(const Flags& flags) {
  const Model model = Model::load(flags.graph);
  BenchOptions options{
      .compile = compile_options(flags, model),
      .warmup = std::max(flags.warmup_runs - 1, 0),
      .runs = std::max(flags.num_runs - (warms_up(flags) ? 0 : 1), 1),
      .profile = flags.enable_op_profiling,
      .check = false,
      .pace = {flags.warmup_min_secs, flags.min_secs, flags.max_secs, flags.run_delay,
               flags.run_frequency > 0 ? 1 / flags.run_frequency : 0}};
  options.inputs = make_inputs(flags, model, options.compile);
  return options;
}

void count_first_run(const Flags& flags, BenchResult& result) {
  std::vector<double>& phase = warms_up(flags) ? result.warmup_ms : result.runs_ms;
  phase.insert(phase.begin(), result.first_ms);
  if (!warms_up(flags) && flags.num_runs <= 1 && flags.min_secs <= 0) phase.resize(1);
}

BenchReport compile_only(const Flags& flags, const CompileOptions& options) {
  const Stopwatch watch;
  const Program program = Model::load(flags.graph).compile(options);
  return {{{.backend = options.backend,
            .threads = program.threads(),
            .isa = program.isa(),
            .compile_ms = watch.milliseconds(),
            .ready_rss_bytes = platform::resident_bytes()}},
          platform::peak_resident_bytes()};
}

void print_report(const Flags& flags, const BenchReport& report, size_t idle_bytes) {
  const BenchResult& result = report.results.front();
  const auto mebibytes = [](size_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  const auto growth = [&](size_t bytes) { return mebibytes(bytes - std::min(bytes, idle_bytes)); };
  const double start_ms = result.load_ms + result.compile_ms;
  inform("Loaded model {}", printable(flags.graph));
  inform("Ferrule's backend: {} ({}), threads: {}", result.backend, printable(result.isa),
         result.threads);
  inform("The input model file size (MB): {:.6g}",
         static_cast<double>(std::filesystem::file_size(flags.graph)) / 1e6);
  inform("Initialized session in {:.3f}ms.", start_ms);
  inform("{}\n", statistics_line(result.warmup_ms));
  inform("{}\n", statistics_line(result.runs_ms));
  inform(
      "Inference timings in us: Init: {:.0f}, First inference: {:.0f}, Warmup (avg): {:.6g}, "
      "Inference (avg): {:.6g}",
      1000 * start_ms, 1000 * result.first_ms, mean_us(result.warmup_ms), mean_us(result.runs_ms));
  inform("Memory footprint delta from the start of the tool (MB): init={:.6g} overall={:.6g}",
         growth(result.ready_rss_bytes), growth(report.peak_rss_bytes));
  if (flags.report_peak_memory_footprint) {
    inform("Overall peak memory footprint (MB) via periodic monitoring: {:.6g}",
           mebibytes(report.peak_rss_bytes));
  }
  if (result.software_gpu) {
    std::fputs("WARN: the processor emulates this GPU, so its times say nothing of a real one\n",
               stderr);
  }
}

void write_profile(const Flags& flags, const BenchResult& result, const std::string& signature) {
  const bool has_csv_file = !flags.profiling_output_csv_file.empty();
  const std::string& path =
      has_csv_file ? flags.profiling_output_csv_file : flags.op_profiling_output_file;
  const std::string tables =
      profile_tables(result.steps, Model::load(flags.graph), signature,
                     has_csv_file || flags.op_profiling_output_mode == "csv");
  if (path.empty()) return inform("{}", tables);
  write_file_atomically(path, tables);
}

void run(const Flags& flags) {
  if (flags.help) return fmt::print("{}", usage());
  check(flags);
  const size_t idle_bytes = platform::resident_bytes();
  inform("STARTING!");
  const BenchOptions options = bench_options(flags);
  if (flags.dry_run) return print_report(flags, compile_only(flags, options.compile), idle_bytes);
  BenchReport report = bench(std::filesystem::path(flags.graph), options);
  count_first_run(flags, report.results.front());
  print_report(flags, report, idle_bytes);
  if (flags.enable_op_profiling)
    write_profile(flags, report.results.front(), options.compile.signature);
}

}  // namespace
}  // namespace ferrule::compat::benchmark_model

int main(int argc, char** argv) {
  namespace tool = ferrule::compat::benchmark_model;
  try {
    tool::run(tool::parse_flags({argv + std::min(argc, 1), argv + argc}));
    return std::fflush(stdout) == 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "ERROR: %s\n", error.what());
    return 1;
  }
}
