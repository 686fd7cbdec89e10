// The small parsers, each given the whole input: labels, generators, tensor references, the
// FlexBuffer options of a custom operator, and the values of the command line's options.
#include <string>
#include <vector>

#include "command.h"
#include "data/labels.h"
#include "data/read_file.h"
#include "ferrule/execution.h"
#include "formats/tflite/flex_map.h"
#include "fuzzer.h"
#include "tensor/generate.h"

namespace ferrule::fuzzing {
namespace {

void generate_from(std::string_view text) {
  const std::optional<Generator> generator = parse_generator(text);
  if (!generator) return;
  for (int dtype = 0; dtype <= static_cast<int>(DType::complex64); ++dtype) {
    attempt([&] { generate({static_cast<DType>(dtype), {3}}, *generator); });
  }
  generate({DType::int8, {3}, {.scales = {0.5F}, .zero_points = {-3}}}, *generator);
}

void read_options(Bytes flexbuffer) {
  const tflite::FlexMap options(flexbuffer);
  for (const char* key : {"a", "scale", "missing"}) attempt([&] { options.number(key); });
}

/// `text` is an option's name, a space and a value. No command runs.
void store_option(std::string_view text) {
  if (!text.starts_with("--")) return;
  for (const auto make : {cli::run_command, cli::bench_command, cli::diff_command,
                          cli::eval_command, cli::inspect_command}) {
    const cli::Command command = make();
    for (const cli::Option& option : command.options) {
      if (!text.starts_with(option.name + " ")) continue;
      return option.store(std::string(text.substr(option.name.size() + 1)));
    }
  }
}

}  // namespace

void fuzz(Bytes input) {
  const std::string_view text = processing::as_text(input);
  attempt([&] { processing::parse_labels(text); });
  attempt([&] { generate_from(text); });
  attempt([&] { const TensorRef reference{std::string(text)}; });
  attempt([&] { read_options(input); });
  attempt([&] { store_option(text); });
}

}  // namespace ferrule::fuzzing
