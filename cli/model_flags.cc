#include "model_flags.h"

#include <cstdint>

namespace ferrule::cli {
namespace {

void check_precision(const std::string& text) {
  if (text == "fp16") fail(ErrorCode::unsupported, "no backend of this build has fp16; use fp32");
  if (text != "fp32") fail(ErrorCode::invalid_argument, "{} is not fp32 or fp16", quote(text));
}

void add_shape(CompileOptions& compile, std::string_view text) {
  const size_t equals = text.rfind('=');
  const auto refuse = [text] {
    fail(ErrorCode::invalid_argument, "{} is not of the form NAME=1x224x224x3", quote(text));
  };
  if (equals == std::string_view::npos) refuse();
  Index extents;
  for (const std::string_view piece : split(text.substr(equals + 1), 'x')) {
    const auto extent = parse_number<int64_t>(piece);
    if (!extent) refuse();
    extents.push_back(*extent);
  }
  const std::string name(text.substr(0, equals));
  if (!compile.shapes.emplace(name, Shape(extents)).second) {
    fail(ErrorCode::invalid_argument, "input {} is given two shapes", quote(name));
  }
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

void ModelFlags::add_to(std::vector<Option>& options) {
  options.push_back(text_option("MODEL", "", path, "A .tflite file"));
  options.back().count = Option::Count::required;
  options.insert(
      options.end(),
      {text_option("--isa", "NAME", compile.isa,
                   "An instruction set from `ferrule devices` (default: the best)"),
       {"--precision", "fp32|fp16", "Precision of float arithmetic (default: fp32)",
        check_precision},
       {"--shape", "NAME=1x224x224x3", "Give an input another shape; repeatable",
        [this](const std::string& text) { add_shape(compile, text); }, Option::Count::any},
       text_option("--signature", "NAME", compile.signature,
                   "Use this signature, with its names and order"),
       {"--max-memory", "BYTES", "Refuse a model whose tensors need more, such as 512M or 2G",
        [this](const std::string& text) { compile.max_memory = parse_bytes(text); }},
       number_option("--max-iterations", "N", compile.max_iterations,
                     "The most turns of a model's loops in one run (default: 10000000)", int64_t{0},
                     INT64_MAX),
       flag_option("--no-optimize", compile.optimize,
                   "Run each operator alone, in memory of its own", false),
       flag_option("--no-fallback", compile.fallback, "Refuse operators that the backend lacks",
                   false)});
}

void ModelFlags::add_backend_to(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {text_option("--backend", "NAME", compile.backend, "cpu (default) or reference"),
       number_option("--threads", "N", compile.threads,
                     "Threads to use (default: the available processors)", 1, kMaxThreads)});
}

}  // namespace ferrule::cli
