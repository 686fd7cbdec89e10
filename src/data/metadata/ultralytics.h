// What Ultralytics' exporters store in an ONNX file's metadata_props, as Python prints it.
#pragma once

#include <string>

#include "data/metadata.h"

namespace ferrule::processing {

/// The other functions require this.
bool is_ultralytics(const Model& model);

/// Empty for a model that is not a YOLO, or whose task is not known.
std::string ultralytics_task(const Model& model);
ImageRecipe ultralytics_image(const Model& model);
Labels ultralytics_labels(const Model& model);

}  // namespace ferrule::processing
