#include "data/metadata/ultralytics.h"

#include "base/fail.h"
#include "data/metadata/json.h"
#include "data/unicode.h"
#include "graph/graph.h"

namespace ferrule::processing {
namespace {

constexpr uint8_t kLetterboxGrey = 114;

std::string property(const Model& model, const std::string& key) {
  const auto& properties = model.module().metadata;
  const auto found = properties.find(key);
  return found == properties.end() ? "" : found->second;
}

/// Returns `read(text of the property)`, and reports its errors as damage.
template <typename Read>
auto read_property(const Model& model, const std::string& key, Read read) {
  try {
    return read(property(model, key));
  } catch (const Error& error) {
    refuse_metadata(fmt::format("its {} cannot be read: {}", key, error.what()));
  }
}

/// `imgsz` is [height, width], or one number for both.
void read_imgsz(const std::string& text, ImageRecipe& recipe) {
  if (text.empty()) return;
  const JsonValue size = parse_json(text);
  const bool is_pair = size.is_array() && size.size() == 2;
  recipe.height = whole_number(is_pair ? size[0] : size, "the height", 1, kMaxImageSide);
  recipe.width = whole_number(is_pair ? size[1] : size, "the width", 1, kMaxImageSide);
}

}  // namespace

bool is_ultralytics(const Model& model) {
  const auto& properties = model.module().metadata;
  return properties.contains("names") &&
         (properties.contains("task") || properties.contains("stride") ||
          properties.contains("imgsz"));
}

std::string ultralytics_task(const Model& model) {
  // RT-DETR is exported as a detector too, but has another preprocessing and other outputs.
  const std::string kind = fold_name(property(model, "description") + property(model, "head"));
  if (kind.find("rtdetr") != std::string::npos) return "";
  std::string task = property(model, "task");
  // YOLOv5 states no task.
  return task.empty() && model.outputs().front().info.shape.rank() == 3 ? "detect" : task;
}

ImageRecipe ultralytics_image(const Model& model) {
  const std::string task = ultralytics_task(model);
  ImageRecipe recipe;
  read_property(model, "imgsz", [&](const std::string& text) { read_imgsz(text, recipe); });
  if (task.empty()) return recipe;
  recipe.normalization = Normalization{.range = PixelRange{0, 1}};
  if (task == "classify") {
    recipe.resize.fit = Fit::crop;
    if (recipe.width > 0 && recipe.width == recipe.height)
      recipe.resize.shortest_edge = recipe.width;
  } else {
    recipe.resize = {.fit = Fit::letterbox, .fill = kLetterboxGrey};
  }
  return recipe;
}

Labels ultralytics_labels(const Model& model) {
  return read_property(model, "names", parse_json_labels);
}

}  // namespace ferrule::processing
