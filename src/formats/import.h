// Loading a model file of any supported format as a Module.
#pragma once

#include <filesystem>
#include <memory>

#include "base/file.h"
#include "ferrule/model.h"
#include "graph/graph.h"
#include "ops/core/unsupported.h"

namespace ferrule {

/// The Paddle program or the ONNX file inside `path` if that is a folder; otherwise `path` itself.
/// It is absolute if it exists, so that the files beside it are found after a change of directory.
std::filesystem::path find_model_file(const std::filesystem::path& path);

/// Translates a model file, recognised by its content. The result is yet to be validated, and has
/// an ops::Unsupported node for each operator that could not be translated.
Module import_model(std::shared_ptr<const FileBytes> file, const LoadOptions& options = {});

}  // namespace ferrule
