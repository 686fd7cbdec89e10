#include "data/metadata.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "compiler/program_impl.h"
#include "data/metadata/hugging_face.h"
#include "data/metadata/tflite.h"
#include "data/metadata/ultralytics.h"
#include "tensor/parse.h"

namespace ferrule::processing {
namespace {

HuggingFaceFolder folder_of(const Model& model) {
  return HuggingFaceFolder(model.module().file->path());
}

/// An ONNX model has one list of labels, which is for the output called logits or else the first.
bool is_labelled_output(const Model& model, const TensorSpec& output) {
  const std::vector<TensorSpec> outputs = model.outputs();
  const auto logits = std::ranges::find(outputs, "logits", &TensorSpec::name);
  return output.id == (logits == outputs.end() ? outputs.front() : *logits).id;
}

}  // namespace

Metadata::Metadata(Model model, size_t graph) : model_(std::move(model)), graph_(graph) {}

Metadata::Metadata(const Program& program)
    : Metadata(program.impl().model(), program.impl().graph_index()) {}

bool Metadata::has_format(std::string_view format) const {
  return model_ && model_->module().format == format;
}

ImageRecipe Metadata::image(const TensorSpec& input) const {
  if (has_format("tflite")) return {TfliteMetadata(*model_, graph_).normalization(input)};
  if (!has_format("onnx")) return {};
  return is_ultralytics(*model_) ? ultralytics_image(*model_) : folder_of(*model_).image();
}

AudioRecipe Metadata::audio(const TensorSpec& input) const {
  if (has_format("tflite")) {
    const uint32_t rate = TfliteMetadata(*model_, graph_).sample_rate(input);
    if (rate > INT_MAX) refuse_metadata(fmt::format("its sample rate is {}", rate));
    return rate == 0 ? AudioRecipe{} : AudioRecipe{static_cast<int>(rate)};
  }
  if (!has_format("onnx")) return {};
  AudioRecipe recipe = folder_of(*model_).audio();
  const auto& properties = model_->module().metadata;
  if (const auto stated = properties.find("sample_rate"); stated != properties.end()) {
    recipe.sample_rate = parse_number<int>(stated->second);
    if (!recipe.sample_rate) refuse_metadata("its sample rate is " + quote(stated->second));
  }
  return recipe;
}

Labels Metadata::labels(const TensorSpec& output, std::string_view locale) const {
  if (has_format("tflite")) return TfliteMetadata(*model_, graph_).labels(output, locale);
  if (!has_format("onnx") || !is_labelled_output(*model_, output)) return {};
  Labels labels =
      is_ultralytics(*model_) ? ultralytics_labels(*model_) : folder_of(*model_).labels();
  if (!labels.names.empty() && !locale.empty()) {
    fail(ErrorCode::invalid_argument, "the model has no labels in {}: its labels state no locale",
         quote(locale));
  }
  return labels;
}

std::optional<Vocabulary> Metadata::vocabulary() const {
  return has_format("onnx") ? folder_of(*model_).vocabulary() : std::nullopt;
}

bool Metadata::is_multi_label() const {
  return has_format("onnx") && folder_of(*model_).is_multi_label();
}

std::string Metadata::yolo_task() const {
  return has_format("onnx") && is_ultralytics(*model_) ? ultralytics_task(*model_) : "";
}

void refuse_metadata(std::string_view cause) {
  fail(ErrorCode::invalid_model, "the model's metadata is damaged: {}", cause);
}

const TensorSpec& port_at(const std::vector<TensorSpec>& ports, int index, std::string_view kind) {
  if (index < 0 || index >= std::ssize(ports)) {
    fail(ErrorCode::invalid_argument, "there is no {} {}: the model has {}", kind, index,
         ports.size());
  }
  return ports[static_cast<size_t>(index)];
}

std::optional<Normalization> input_normalization(const Program& program, int input) {
  return Metadata(program).image(port_at(program.inputs(), input, "input")).normalization;
}

std::optional<int> input_sample_rate(const Program& program, int input) {
  return Metadata(program).audio(port_at(program.inputs(), input, "input")).sample_rate;
}

std::vector<std::string> output_labels(const Program& program, int output,
                                       std::string_view locale) {
  return Metadata(program).labels(port_at(program.outputs(), output, "output"), locale).names;
}

}  // namespace ferrule::processing
