#include "model_flags.h"

#include <cstdint>
#include <filesystem>

#include "compiler/precision.h"
#include "platform/environment.h"

namespace ferrule::cli {
namespace {

Assignment parse_assignment(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) {
    fail(ErrorCode::invalid_argument, "{} is not of the form CONV_2D=cpu, 7=cpu or 7:12=cpu",
         quote(text));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void add_shape(CompileOptions& compile, std::string_view text) {
  const size_t equals = text.rfind('=');
  const auto refuse = [text] {
    fail(ErrorCode::invalid_argument, "{} is not of the form NAME=1x224x224x3", quote(text));
  };
  if (equals == std::string_view::npos) refuse();
  Index dimensions;
  for (const std::string_view part : split(text.substr(equals + 1), 'x')) {
    const auto dimension = parse_number<int64_t>(part);
    if (!dimension) refuse();
    dimensions.push_back(*dimension);
  }
  const std::string name(text.substr(0, equals));
  if (!compile.shapes.emplace(name, Shape(dimensions)).second) {
    fail(ErrorCode::invalid_argument, "input {} is given two shapes", quote(name));
  }
}

void add_backend_option(CompileOptions& compile, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0)
    fail(ErrorCode::invalid_argument, "{} is not of the form KEY=VALUE", quote(text));
  compile.backend_options[text.substr(0, equals)] = text.substr(equals + 1);
}

size_t parse_bytes(std::string_view text) {
  constexpr std::string_view kUnits = "KMG";
  const size_t unit = text.empty() ? std::string_view::npos : kUnits.find(text.back());
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  const auto count = parse_number<size_t>(text.substr(0, text.size() - (shift > 0 ? 1 : 0)));
  if (!count || *count == 0 || *count > SIZE_MAX >> shift) {
    fail(ErrorCode::invalid_argument, "{} is not a size such as 65536, 512K, 100M or 2G",
         quote(text));
  }
  return *count << shift;
}

}  // namespace

std::vector<Option> device_options(CompileOptions& compile) {
  return {
      text_option("--isa", "NAME", compile.isa,
                  "An instruction set from `ferrule devices` (default: the best)"),
      text_option("--device", "GPU", compile.device,
                  "A GPU's number in `ferrule devices`, or part of its name (default: a real one)"),
      {"--backend-option", "KEY=VALUE", "An option for a backend from a library; repeatable",
       [&compile](const std::string& text) { add_backend_option(compile, text); },
       Option::Count::any}};
}

void ModelFlags::add_to(std::vector<Option>& options) {
  compile.cache_dir = platform::user_cache_dir();
  options.push_back(text_option("MODEL", "", path, "A .tflite, ONNX or Paddle model"));
  options.back().count = Option::Count::required;
  for (Option& option : device_options(compile)) options.push_back(std::move(option));
  options.insert(
      options.end(),
      {{"--precision", "fp32|fp16", "How a GPU stores floats (default: fp32)",
        [this](const std::string& text) { compile.precision = parse_precision(text); }},
       repeated_option("--keep-fp32", "OPS", compile.keep_fp32,
                       "Keep these operators' results in fp32: MUL, 7 or 7:12, with commas"),
       {"--assign", "OPS=BACKEND", "Run these operators on that backend; repeatable",
        [this](const std::string& text) { compile.assign.push_back(parse_assignment(text)); },
        Option::Count::any},
       {"--cache-dir", "DIR",
        "Keep GPU pipelines there, or with '' nowhere (default: ~/.cache/ferrule)",
        [this](const std::string& text) { compile.cache_dir = text; }},
       {"--shape", "NAME=1x224x224x3", "Give an input another shape; repeatable",
        [this](const std::string& text) { add_shape(compile, text); }, Option::Count::any},
       text_option("--signature", "NAME", compile.signature,
                   "Use this signature, with its names and order"),
       {"--max-memory", "BYTES", "Refuse a model whose tensors need more, such as 512M or 2G",
        [this](const std::string& text) { compile.max_memory = parse_bytes(text); }},
       number_option("--max-iterations", "N", compile.max_iterations,
                     "The most iterations of a model's loops in one run (default: 10000000)",
                     int64_t{0}, INT64_MAX),
       flag_option("--no-optimize", compile.optimize,
                   "Run each operator alone, in memory of its own", false),
       flag_option("--no-fallback", compile.fallback, "Refuse operators that the backend lacks",
                   false)});
}

void ModelFlags::add_backend_to(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {text_option("--backend", "NAME", compile.backend,
                   "cpu (default), vulkan, reference, or the path of a library"),
       number_option("--threads", "N", compile.threads,
                     "Threads to use (default: the available processors)", 1, kMaxThreads)});
}

void ModelFlags::add_load_to(std::vector<Option>& options) {
  options.push_back(flag_option("--run-from-mapping", load.run_from_mapping,
                                "Read weights in place; the files must not change meanwhile",
                                true));
}

}  // namespace ferrule::cli
