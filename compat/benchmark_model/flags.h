// The flags of LiteRT's benchmark_model, with its defaults.
#pragma once

#include <span>
#include <string>

namespace ferrule::compat::benchmark_model {

struct Flags {
  std::string graph;
  std::string signature_to_run_for;
  bool list_signatures = false;
  int num_threads = -1;

  int num_runs = 50;
  double min_secs = 1;
  double max_secs = 150;
  int warmup_runs = 1;
  double warmup_min_secs = 0.5;
  double run_delay = -1;
  double run_frequency = -1;
  bool dry_run = false;

  std::string input_layer;
  std::string input_layer_shape;
  std::string input_layer_value_range;
  std::string input_layer_value_files;

  bool use_gpu = false;
  bool gpu_precision_loss_allowed = true;
  bool require_full_delegation = false;
  std::string delegate_serialize_dir;

  bool enable_op_profiling = false;
  std::string op_profiling_output_mode = "stdout";
  std::string op_profiling_output_file;
  std::string profiling_output_csv_file;
  bool report_peak_memory_footprint = false;
  bool help = false;
};

/// Throws at a flag that is unknown, or that would change the measurement and is not honoured.
Flags parse_flags(std::span<const char* const> arguments);
std::string usage();

}  // namespace ferrule::compat::benchmark_model
