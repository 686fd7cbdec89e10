#include "benchmark_model/inputs.h"

#include <algorithm>
#include <string_view>

#include "base/fail.h"
#include "base/file.h"
#include "compiler/specialize.h"
#include "tensor/generate.h"
#include "tensor/parse.h"

namespace ferrule::compat::benchmark_model {
namespace {

std::vector<std::string_view> pieces_of(std::string_view text, char separator) {
  return text.empty() ? std::vector<std::string_view>() : split(text, separator);
}

/// The position of the input that has this name in the signature, or whose tensor has it.
size_t position_of(std::string_view name, const Model& model, const std::string& key) {
  const Signature signature = choose_signature(model.module(), key);
  const Graph& graph = model.module().graphs[signature.graph];
  const auto port = std::ranges::find_if(signature.inputs, [&](const Signature::Port& each) {
    return each.name == name || graph.tensor(each.tensor).name == name;
  });
  if (port == signature.inputs.end()) {
    fail(ErrorCode::invalid_argument, "the model has no input called {}; it has {}", quote(name),
         list_names(signature.inputs));
  }
  return static_cast<size_t>(port - signature.inputs.begin());
}

int64_t whole_number(std::string_view text, const char* flag) {
  if (const auto number = parse_number<int64_t>(text)) return *number;
  fail(ErrorCode::invalid_argument, "--{}: {} is not a whole number", flag, quote(text));
}

/// Both ends are included, and a quantized input gets these as its stored values.
Tensor random_in_range(const TensorInfo& info, std::string_view first, std::string_view last,
                       size_t position) {
  const auto low = static_cast<double>(whole_number(first, "input_layer_value_range"));
  const auto high = static_cast<double>(whole_number(last, "input_layer_value_range"));
  if (low > high) fail(ErrorCode::invalid_argument, "the range from {} to {} is empty", low, high);
  const Generator range{Generator::Kind::uniform, low, is_float(info.dtype) ? high : high + 1};
  return Tensor::from_bytes(info, generate({info.dtype, info.shape}, range, 0, position).bytes());
}

/// "NAME:PATH", where two colons stand for one in the name.
std::pair<std::string, std::string_view> name_and_path(std::string_view text) {
  std::string name;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == ':' && !text.substr(i).starts_with("::")) return {name, text.substr(i + 1)};
    name += text[i];
    if (text[i] == ':') ++i;
  }
  fail(ErrorCode::invalid_argument, "--input_layer_value_files: {} is not NAME:PATH", quote(text));
}

Tensor read_values(const TensorSpec& input, std::string_view path) {
  const std::shared_ptr<const FileBytes> file = FileBytes::map(path);
  if (file->bytes().size() != input.info.byte_size()) {
    fail(ErrorCode::invalid_input, "{} has {} bytes, and the input {} is {}, which takes {}",
         quote(path), file->bytes().size(), quote(input.name), to_string(input.info),
         input.info.byte_size());
  }
  return Tensor::from_bytes(input.info, file->bytes());
}

}  // namespace

std::map<std::string, Shape> requested_shapes(const Flags& flags, const Model& model,
                                              const std::string& signature) {
  const std::vector<std::string_view> names = pieces_of(flags.input_layer, ',');
  const std::vector<std::string_view> shapes = pieces_of(flags.input_layer_shape, ':');
  if (names.size() != shapes.size()) {
    fail(ErrorCode::invalid_argument,
         "--input_layer has {} names, and --input_layer_shape {} shapes", names.size(),
         shapes.size());
  }
  const std::vector<Signature::Port> ports = choose_signature(model.module(), signature).inputs;
  std::map<std::string, Shape> result;
  for (size_t i = 0; i < names.size(); ++i) {
    Index dimensions;
    for (const std::string_view text : pieces_of(shapes[i], ',')) {
      dimensions.push_back(whole_number(text, "input_layer_shape"));
    }
    result[ports[position_of(names[i], model, signature)].name] = Shape(dimensions);
  }
  return result;
}

std::vector<Tensor> make_inputs(const Flags& flags, const Model& model,
                                const CompileOptions& options) {
  const std::vector<TensorSpec> specs = input_specs(model, options);
  std::vector<Tensor> inputs;
  inputs.reserve(specs.size());
  for (const TensorSpec& spec : specs) inputs.push_back(generate(spec.info, {}, 0, inputs.size()));
  for (const std::string_view range : pieces_of(flags.input_layer_value_range, ':')) {
    const std::vector<std::string_view> parts = pieces_of(range, ',');
    if (parts.size() != 3) {
      fail(ErrorCode::invalid_argument, "--input_layer_value_range: {} is not NAME,LOW,HIGH",
           quote(range));
    }
    const size_t position = position_of(parts[0], model, options.signature);
    inputs[position] = random_in_range(specs[position].info, parts[1], parts[2], position);
  }
  for (const std::string_view pair : pieces_of(flags.input_layer_value_files, ',')) {
    const auto [name, path] = name_and_path(pair);
    const size_t position = position_of(name, model, options.signature);
    inputs[position] = read_values(specs[position], path);
  }
  return inputs;
}

}  // namespace ferrule::compat::benchmark_model
