#include "data/metadata/hugging_face.h"

#include <algorithm>
#include <climits>
#include <functional>
#include <initializer_list>
#include <string>
#include <system_error>
#include <vector>

#include "data/codecs/foreign.h"
#include "data/metadata/json.h"
#include "data/read_file.h"
#include "data/values.h"

namespace ferrule::processing {
namespace {

namespace fs = std::filesystem;

constexpr const char* kProcessorFile = "preprocessor_config.json";
constexpr const char* kModelFile = "config.json";

std::optional<fs::path> find_configuration(const fs::path& model, const char* name) {
  if (model.empty()) return std::nullopt;
  // Links are not resolved: in the hub's cache they lead to a folder of files without names.
  std::error_code ignored;
  const fs::path folder = model.lexically_normal().parent_path();
  if (fs::exists(folder / name, ignored)) return folder / name;
  fs::path above = folder.parent_path() / name;
  if (folder.filename() == "onnx" && fs::exists(above, ignored)) return above;
  return std::nullopt;
}

/// Returns `read(the file's JSON)`, or an empty result if there is no such file.
template <typename Read>
auto read_configuration(const fs::path& model, const char* name, Read read) {
  const std::optional<fs::path> path = find_configuration(model, name);
  if (!path) return decltype(read(JsonValue())){};
  try {
    return read_file(*path, [&](auto bytes) {
      refuse_lfs_pointer(bytes);
      return read(parse_json(as_text(bytes)));
    });
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unsupported) throw;
    refuse_metadata(error.what());
  }
}

bool is_on(const JsonValue& config, const char* key, bool otherwise) {
  const JsonValue& value = member(config, key);
  return value.is_boolean() ? value.get<bool>() : otherwise;
}

std::string text_of(const JsonValue& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

double real_number(const JsonValue& config, const char* key, double otherwise) {
  const JsonValue& value = member(config, key);
  if (value.is_null()) return otherwise;
  if (!value.is_number()) fail(ErrorCode::invalid_input, "{} is not a number", key);
  return value.get<double>();
}

std::vector<double> channel_numbers(const JsonValue& config, const char* key) {
  std::vector<double> numbers;
  for (const JsonValue& number : member(config, key)) {  // A lone number is a list of one here.
    if (!number.is_number()) fail(ErrorCode::invalid_input, "{} is not a list of numbers", key);
    numbers.push_back(number.get<double>());
  }
  if (numbers.empty()) fail(ErrorCode::invalid_input, "it has no {}", key);
  return numbers;
}

int64_t side_in(const JsonValue& value, std::string_view role) {
  return whole_number(value, role, 1, kMaxImageSide);
}

/// Reads the settings of an image processor, which resizes, crops, rescales and normalises. The
/// same key can mean different things to different classes of processor.
class ImageProcessor {
 public:
  explicit ImageProcessor(const JsonValue& config)
      : config_(config), type_(text_of(member(config, "image_processor_type"))) {
    if (type_.empty()) type_ = text_of(member(config, "feature_extractor_type"));
  }

  ImageRecipe recipe() const {
    ImageRecipe recipe{.normalization = normalization(),
                       .bgr = is_on(config_, "do_flip_channel_order", is_one_of({"MobileViT"}))};
    if (recipe.normalization && member(config_, "image_mean").is_array()) {
      recipe.channels = std::ssize(member(config_, "image_mean")) == 1 ? 1 : 3;
    }
    if (!member(config_, "size").is_null() && is_on(config_, "do_resize", true)) {
      recipe.resize.interpolation = interpolation();
      read_size(recipe);
      read_crop(recipe);
    }
    // Detectors pad only to the largest image of a batch.
    const bool pads = is_on(config_, "do_pad", false) &&
                      (recipe.shortest_edge == 0 || !member(config_, "pad_size").is_null());
    if (pads) refuse_setting("do_pad");
    for (const char* key : {"keep_aspect_ratio", "do_thumbnail", "do_image_splitting"}) {
      if (is_on(config_, key, false)) refuse_setting(key);
    }
    return recipe;
  }

 private:
  [[noreturn]] static void refuse_setting(std::string_view key) {
    fail(ErrorCode::unsupported, "Ferrule cannot prepare an image as its {} asks", key);
  }

  bool is_one_of(std::initializer_list<std::string_view> families) const {
    return std::ranges::any_of(families, [this](auto name) { return type_.starts_with(name); });
  }

  std::optional<Normalization> normalization() const {
    const bool has_mean = !member(config_, "image_mean").is_null();
    const bool only_rescales = is_one_of({"MobileViT"});
    const bool normalizes = is_on(config_, "do_normalize", !only_rescales);
    if (normalizes ? !has_mean : !member(config_, "sampling_rate").is_null()) return std::nullopt;
    const double white = is_on(config_, "do_rescale", true)
                             ? 255 * real_number(config_, "rescale_factor", 1. / 255)
                             : 255;
    const double black = is_on(config_, "rescale_offset", false) ? -1 : 0;
    Normalization found{.range = PixelRange{black, black + white}};
    if (normalizes) {
      found.mean = channel_numbers(config_, "image_mean");
      found.stddev = channel_numbers(config_, "image_std");
      // EfficientNet's processor divides a second time.
      if (is_on(config_, "include_top", false)) {
        for (double& deviation : found.stddev) deviation *= deviation;
      }
    }
    check_normalization(found, std::max(std::ssize(found.mean), std::ssize(found.stddev)));
    return found;
  }

  /// By Pillow's numbers.
  Interpolation interpolation() const {
    const double filter = real_number(config_, "resample", is_one_of({"ConvNext"}) ? 3 : 2);
    if (filter == 0) return Interpolation::nearest;
    if (filter != 2 && filter != 3) refuse_setting("resample");
    return filter == 2 ? Interpolation::bilinear : Interpolation::bicubic;
  }

  /// Reads one number, [height, width] or an object with those two keys.
  static void read_sides(const JsonValue& size, std::string_view key, ImageRecipe& recipe) {
    const bool is_pair = size.is_array() && size.size() == 2;
    if (size.is_object() && !size.contains("height")) refuse_setting(key);
    recipe.height =
        side_in(size.is_object() ? member(size, "height") : (is_pair ? size[0] : size), key);
    recipe.width =
        side_in(size.is_object() ? member(size, "width") : (is_pair ? size[1] : size), key);
  }

  void read_size(ImageRecipe& recipe) const {
    const JsonValue& size = member(config_, "size");
    const bool is_edge =
        size.is_number() &&
        is_one_of({"Bit", "ChineseCLIP", "CLIP", "ConditionalDetr", "ConvNext", "DeformableDetr",
                   "Detr", "Levit", "MobileNet", "MobileViT", "PoolFormer", "Yolos"});
    const JsonValue& shortest = is_edge ? size : member(size, "shortest_edge");
    if (shortest.is_null()) return read_sides(size, "size", recipe);
    recipe.shortest_edge = side_in(shortest, "size");
    const JsonValue& longest = is_edge ? member(config_, "max_size") : member(size, "longest_edge");
    if (!longest.is_null()) recipe.longest_edge = side_in(longest, "the longest edge");
  }

  /// The side that is scaled to, so that a crop of `side` keeps the part `crop_pct` of it.
  int64_t before_crop(int64_t side) const {
    const double part =
        real_number(config_, "crop_pct", is_one_of({"ConvNext", "Levit"}) ? 0.875 : 1);
    if (part < 0.01 || part > 100) fail(ErrorCode::invalid_input, "crop_pct is {}", part);
    return std::clamp<int64_t>(static_cast<int64_t>(static_cast<double>(side) / part), 1,
                               kMaxImageSide);
  }

  void read_crop(ImageRecipe& recipe) const {
    const JsonValue& crop = member(config_, "crop_size");
    const int64_t edge = recipe.shortest_edge;
    if (!crop.is_null() && is_on(config_, "do_center_crop", true)) {
      if (recipe.width != recipe.height) refuse_setting("crop_size");
      recipe.resize.fit = edge > 0 ? Fit::crop : Fit::stretch;
      recipe.resize.shortest_edge = before_crop(edge > 0 ? edge : recipe.width);
      read_sides(crop, "crop_size", recipe);
      recipe.shortest_edge = 0;
    } else if (edge > 0 && (is_one_of({"ConvNext"}) || !member(config_, "crop_pct").is_null())) {
      // ConvNeXt's processor, which ResNet shares, crops only below this size.
      constexpr int64_t kStretchedFrom = 384;
      if (edge < kStretchedFrom) {
        recipe.resize.fit = Fit::crop;
        recipe.resize.shortest_edge = before_crop(edge);
      }
      recipe.width = recipe.height = std::exchange(recipe.shortest_edge, 0);
    }
  }

  const JsonValue& config_;
  std::string type_;
};

/// Whether config.json names no architecture, or one that ends in a CTC layer.
bool may_be_ctc(const JsonValue& config) {
  const JsonValue& names = member(config, "architectures");
  return names.empty() || std::any_of(names.begin(), names.end(), [](const JsonValue& name) {
           return text_of(name).ends_with("ForCTC");
         });
}

}  // namespace

ImageRecipe HuggingFaceFolder::image() const {
  return read_configuration(model_, kProcessorFile, [](const JsonValue& config) {
    return ImageProcessor(config).recipe();
  });
}

AudioRecipe HuggingFaceFolder::audio() const {
  return read_configuration(model_, kProcessorFile, [](const JsonValue& config) {
    const JsonValue& rate = member(config, "sampling_rate");
    if (rate.is_null()) return AudioRecipe{};
    if (real_number(config, "feature_size", 1) > 2 || config.contains("num_mel_bins")) {
      fail(ErrorCode::unsupported,
           "the model takes a spectrogram, which Ferrule does not compute; give it as an array");
    }
    const bool is_wav2vec2 = text_of(member(config, "feature_extractor_type")).starts_with("Wav2");
    return AudioRecipe{static_cast<int>(whole_number(rate, "sampling_rate", 1, INT_MAX)),
                       is_on(config, "do_normalize", is_wav2vec2)};
  });
}

Labels HuggingFaceFolder::labels() const {
  return read_configuration(model_, kModelFile, [](const JsonValue& config) {
    if (member(config, "id2label").empty()) return Labels{};
    std::vector<std::string> names = names_by_number(member(config, "id2label"));
    // transformers makes these up for a model that has no labels.
    const auto is_made_up = [](const std::string& name) { return name.starts_with("LABEL_"); };
    return std::ranges::all_of(names, is_made_up) ? Labels{} : Labels{std::move(names)};
  });
}

bool HuggingFaceFolder::is_multi_label() const {
  return read_configuration(model_, kModelFile, [](const JsonValue& config) {
    return text_of(member(config, "problem_type")) == "multi_label_classification";
  });
}

std::optional<Vocabulary> HuggingFaceFolder::vocabulary() const {
  if (read_configuration(model_, kModelFile, std::not_fn(may_be_ctc))) return std::nullopt;
  return read_configuration(model_, "vocab.json", [](const JsonValue& tokens) {
    const JsonValue& blank = member(tokens, tokens.contains("<pad>") ? "<pad>" : "[PAD]");
    return std::optional(Vocabulary{
        names_by_number(tokens),
        static_cast<size_t>(whole_number(blank, "the blank, <pad> or [PAD],", 0, kMaxLabels))});
  });
}

}  // namespace ferrule::processing
