#include "benchmark_model/flags.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>
#include <variant>

#include "base/fail.h"
#include "tensor/parse.h"

namespace ferrule::compat::benchmark_model {
namespace {

struct Flag {
  std::string_view name;
  std::variant<bool Flags::*, int Flags::*, double Flags::*, std::string Flags::*> member;
  std::string_view help;
};

// clang-format off
constexpr std::array kFlags = std::to_array<Flag>({
    {"graph", &Flags::graph, "The model's file"},
    {"signature_to_run_for", &Flags::signature_to_run_for, "The signature to time"},
    {"list_signatures", &Flags::list_signatures, "Also print the model's signatures"},
    {"num_threads", &Flags::num_threads, "Threads; -1 and 0 mean 1"},
    {"num_runs", &Flags::num_runs, "The fewest timed runs"},
    {"min_secs", &Flags::min_secs, "The shortest time to go on for"},
    {"max_secs", &Flags::max_secs, "The time after which no run starts"},
    {"warmup_runs", &Flags::warmup_runs, "The fewest runs before timing"},
    {"warmup_min_secs", &Flags::warmup_min_secs, "The shortest time to warm up for"},
    {"run_delay", &Flags::run_delay, "Seconds to wait after each run"},
    {"run_frequency", &Flags::run_frequency, "Runs a second, in place of a delay"},
    {"dry_run", &Flags::dry_run, "Only load and compile"},
    {"input_layer", &Flags::input_layer, "The inputs' names, as in a,b"},
    {"input_layer_shape", &Flags::input_layer_shape, "Their shapes, as in 1,224,224,3:1,10"},
    {"input_layer_value_range", &Flags::input_layer_value_range, "Ranges of random values, as in a,0,9:b,1,5"},
    {"input_layer_value_files", &Flags::input_layer_value_files, "Files of raw values, as in a:a.bin,b:b.bin"},
    {"use_gpu", &Flags::use_gpu, "Run on the vulkan backend"},
    {"gpu_precision_loss_allowed", &Flags::gpu_precision_loss_allowed, "Let a GPU that can store tensors as float16 do so"},
    {"require_full_delegation", &Flags::require_full_delegation, "Fail if the backend leaves an operator to another"},
    {"delegate_serialize_dir", &Flags::delegate_serialize_dir, "A folder for compiled GPU pipelines"},
    {"enable_op_profiling", &Flags::enable_op_profiling, "Also time each step, in further runs"},
    {"op_profiling_output_mode", &Flags::op_profiling_output_mode, "stdout or csv"},
    {"op_profiling_output_file", &Flags::op_profiling_output_file, "A file for the profile"},
    {"profiling_output_csv_file", &Flags::profiling_output_csv_file, "A file for the profile as CSV"},
    {"report_peak_memory_footprint", &Flags::report_peak_memory_footprint, "Also print the peak resident memory"},
    {"help", &Flags::help, "Print this text"},
});
// clang-format on

/// Whatever their values, these leave Ferrule's measurement as it is.
constexpr std::array kHarmless = std::to_array<std::string_view>(
    {"use_xnnpack", "use_caching", "verbose", "benchmark_name", "output_prefix",
     "delegate_serialize_token", "max_profiling_buffer_entries",
     "allow_dynamic_profiling_buffer_increase", "memory_footprint_check_interval_ms",
     "gpu_inference_for_sustained_speed"});

/// Ferrule does what these ask only at this value.
constexpr std::array kFixed = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"allow_fp16", "false"},
    {"disable_delegate_clustering", "false"},
    {"enable_builtin_cast_constant_cache", "false"},
    {"external_delegate_path", ""},
    {"gpu_backend", ""},
    {"gpu_experimental_enable_quant", "true"},
    {"max_delegated_partitions", "0"},
    {"optimize_memory_for_large_tensors", "0"},
    {"release_dynamic_tensors", "false"},
    {"use_coreml", "false"},
    {"use_hexagon", "false"},
    {"use_nnapi", "false"},
    {"xnnpack_force_fp16", "false"},
});

/// "true" or "false" for a spelling of one, and else the text itself.
std::string_view as_truth(std::string_view text) {
  if (text == "1" || text == "True") return "true";
  return text == "0" || text == "False" ? "false" : text;
}

void parse_value(std::string_view text, std::string& value) { value = text; }

void parse_value(std::string_view text, bool& value) {
  value = as_truth(text) == "true";
  if (value || as_truth(text) == "false") return;
  fail(ErrorCode::invalid_argument, "{} is neither true nor false", quote(text));
}

template <typename Number>
void parse_value(std::string_view text, Number& value) {
  const std::optional<Number> number = parse_number<Number>(text);
  if (!number || !std::isfinite(*number)) {
    fail(ErrorCode::invalid_argument, "{} is not a number that it takes", quote(text));
  }
  value = *number;
}

void apply(std::string_view name, std::optional<std::string_view> value, Flags& flags) {
  if (const auto flag = std::ranges::find(kFlags, name, &Flag::name); flag != kFlags.end()) {
    if (!value && !std::holds_alternative<bool Flags::*>(flag->member)) {
      fail(ErrorCode::invalid_argument, "it needs a value, after an equals sign");
    }
    std::visit([&](auto member) { parse_value(value.value_or("true"), flags.*member); },
               flag->member);
    return;
  }
  if (std::ranges::count(kHarmless, name) > 0) return;
  const auto fixed = std::ranges::find(kFixed, name, [](const auto& each) { return each.first; });
  if (fixed != kFixed.end() && as_truth(fixed->second) == as_truth(value.value_or("true"))) return;
  fail(fixed == kFixed.end() ? ErrorCode::invalid_argument : ErrorCode::unsupported,
       "Ferrule does not honour it, so the times would not be those that it asks for; see --help");
}

}  // namespace

Flags parse_flags(std::span<const char* const> arguments) {
  Flags flags;
  for (const std::string_view argument : arguments) {
    try {
      if (!argument.starts_with("--")) fail(ErrorCode::invalid_argument, "a flag is --NAME=VALUE");
      const size_t equals = argument.find('=');
      apply(argument.substr(0, equals).substr(2),
            equals == std::string_view::npos ? std::optional<std::string_view>()
                                             : argument.substr(equals + 1),
            flags);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", quote(argument), error.what());
    }
  }
  return flags;
}

std::string usage() {
  std::string text =
      "Times a model on Ferrule, with the flags and the output of LiteRT's benchmark_model.\n\n"
      "Usage: ferrule_benchmark_model --graph=model.tflite [--NAME=VALUE...]\n\n";
  const Flags defaults;
  for (const Flag& flag : kFlags) {
    const std::string shown =
        std::visit([&](auto member) { return fmt::format("--{}={}", flag.name, defaults.*member); },
                   flag.member);
    text += fmt::format("  {:38}{}\n", shown, flag.help);
  }
  text += "\nAccepted, with no effect:\n";
  for (const std::string_view name : kHarmless) text += fmt::format("  --{}\n", name);
  return text + "\nOther flags are refused, unless they only turn off what Ferrule lacks.\n";
}

}  // namespace ferrule::compat::benchmark_model
