#include "input_flags.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "base/memory_account.h"
#include "compiler/specialize.h"
#include "graph/validate.h"
#include "image_flags.h"

namespace ferrule::cli {
namespace {

std::string describe_inputs(std::span<const TensorSpec> inputs) {
  std::vector<std::string> descriptions;
  for (const TensorSpec& input : inputs) {
    descriptions.push_back(fmt::format("{} {}", quote(input.name), to_string(input.info)));
  }
  return inputs.empty() ? "no input" : join(descriptions);
}

bool is_media_file(const std::string& source) {
  return processing::is_image_file(source) || processing::is_audio_file(source);
}

/// The input that `argument` names as NAME=INPUT. Both names and paths may hold an equals sign, so
/// the model's names decide where to split.
std::optional<size_t> named_input(const std::string& argument, std::span<const TensorSpec> inputs) {
  std::optional<size_t> longest;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!argument.starts_with(inputs[i].name + "=")) continue;
    if (!longest || inputs[i].name.size() > inputs[*longest].name.size()) longest = i;
  }
  std::error_code ignored;
  const size_t equals = argument.find('=');
  if (!longest && equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
    fail(ErrorCode::invalid_argument, "there is no file {} and no input {}; the model takes {}",
         quote(argument), quote(argument.substr(0, equals)), describe_inputs(inputs));
  }
  return longest;
}

/// Gives each .npz file among `unnamed` to the free inputs that it has arrays for, if any.
void place_archives(std::vector<std::string>& unnamed, std::span<const TensorSpec> inputs,
                    std::vector<std::optional<std::string>>& named) {
  std::vector<std::string> left;
  for (const std::string& argument : unnamed) {
    std::vector<size_t> places = processing::inputs_in_archive(argument, inputs);
    std::erase_if(places, [&named](size_t i) { return named[i].has_value(); });
    for (const size_t i : places) named[i] = argument;
    if (places.empty()) left.push_back(argument);
  }
  unnamed = std::move(left);
}

}  // namespace

const char* const kInputHelp = R"(Inputs come in the model's order, or as NAME=INPUT:
  FILE.npy                 an array, converted or quantized to the input's type
  FILE.npz                 arrays for one or several inputs, by name or in order
  FILE.jpg, .png, .webp    an image, also .bmp, turned upright and resized; see --range
  FILE.wav, .flac, .mp3    a recording, also .ogg, resampled for the model; see --rate
  FILE.raw, .bin           the tensor's bytes, little-endian
  random[:SEED], uniform:LO:HI, normal:MEAN:SD, ramp:LO:HI, zeros

)";

void InputFlags::add_to(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {repeated_option("INPUT", "", arguments, "A file or a generator for each input; see below"),
       {"--seed", "N",
        "Seed of generated inputs (default: 0) and of random operators (default: none)",
        [this](const std::string& text) {
          seed = reading.seed = number_in<uint64_t>(text, 0, UINT64_MAX);
        }}});
  add_conversions_to(options);
}

void InputFlags::add_conversions_to(std::vector<Option>& options) {
  options.push_back(flag_option("--real-values", reading.real_values,
                                "Quantize integer arrays, as real values, for a quantized input"));
  add_image_flags(reading.image, reading.background, options);
  options.insert(
      options.end(),
      {number_option("--rate", "HZ", reading.audio.sample_rate,
                     "The sample rate that the model takes (default: from its metadata)", 1),
       number_option("--start", "SECONDS", reading.audio.start,
                     "Take the part of a recording that begins there", 0.0)});
}

std::vector<std::string> InputFlags::sources(std::span<const TensorSpec> inputs,
                                             Missing missing) const {
  if (arguments.size() > inputs.size()) {
    fail(ErrorCode::invalid_argument, "too many inputs: {} given, and the model takes {}",
         arguments.size(), describe_inputs(inputs));
  }
  std::vector<std::optional<std::string>> named(inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const std::optional<size_t> i = named_input(argument, inputs);
    if (!i) {
      unnamed.push_back(argument);
    } else if (named[*i]) {
      fail(ErrorCode::invalid_argument, "input {} is given twice", quote(inputs[*i].name));
    } else {
      named[*i] = argument.substr(inputs[*i].name.size() + 1);
    }
  }

  place_archives(unnamed, inputs, named);

  std::vector<std::string> found;
  auto next = unnamed.begin();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!named[i] && next != unnamed.end()) named[i] = *next++;
    if (!named[i] && missing == Missing::refuse) {
      fail(ErrorCode::invalid_argument,
           "input {} is missing: give a file, or a generator such as `random`; the model takes {}",
           quote(inputs[i].name), describe_inputs(inputs));
    }
    found.push_back(named[i].value_or(missing == Missing::random ? "random" : ""));
  }
  if (next != unnamed.end()) {
    fail(ErrorCode::invalid_argument,
         "too many inputs: a .npz file leaves none for {}; give it as NAME=INPUT to replace one",
         quote(*next));
  }
  return found;
}

CompileOptions InputFlags::with_shapes(const Model& model, CompileOptions options) const {
  options.seed = seed;
  const Signature signature = choose_signature(model.module(), options.signature);
  const Graph& graph = model.module().graphs[signature.graph];
  const std::vector<TensorSpec> inputs = specs_of(graph, signature.inputs);
  const std::vector<std::string> found = sources(inputs, Missing::random);
  processing::InputOptions described = reading;
  described.metadata = {model, signature.graph};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorDef& input = graph.tensor(signature.inputs[i].tensor);
    const bool is_given =
        options.shapes.contains(inputs[i].name) || options.shapes.contains(std::to_string(i));
    if (input.free_axes == 0 || is_given) continue;
    // A .tflite file stores a shape to use, which only a photo or a recording overrides.
    if (!has_fixed_input_dimensions(model.module()) && !is_media_file(found[i])) continue;
    const std::optional<Shape> shape = shape_of_source(found[i], inputs[i], i, described);
    if (shape && fits_free_axes(input, *shape)) {
      options.shapes[inputs[i].name] = *shape;
    } else if (!shape && (has_placeholder_shape(input) || input.info.shape.rank() == 1)) {
      print_warning(
          fmt::format("input {} has free axes, and is taken as {}; choose them with --shape",
                      quote(input.name), to_string(input.info.shape)));
    }
  }
  return options;
}

std::vector<InputFlags> InputFlags::samples(size_t input_count) const {
  if (input_count != 1 || std::ranges::none_of(arguments, is_media_file)) return {*this};
  std::vector<InputFlags> each;
  each.reserve(arguments.size());
  for (const std::string& argument : arguments) each.push_back({{argument}, reading, seed});
  return each;
}

std::vector<Tensor> InputFlags::load(std::span<const TensorSpec> inputs, Missing missing,
                                     const processing::Metadata& metadata,
                                     size_t max_memory) const {
  const std::vector<std::string> found = sources(inputs, missing);
  size_t bytes = 0;
  for (const TensorSpec& input : inputs) bytes += input.info.byte_size();
  MemoryAccount(max_memory).charge(bytes);
  processing::InputOptions options = reading;
  options.metadata = metadata;
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors.push_back(load_input(found[i], inputs[i], i, options));
  }
  return tensors;
}

}  // namespace ferrule::cli
