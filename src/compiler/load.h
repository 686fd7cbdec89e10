#pragma once

#include <filesystem>
#include <vector>

#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule {

/// Model::load(). With `unsupported`, it lists there the operators that it would have refused, and
/// the model can then be described but not compiled.
Model load_model(const std::filesystem::path& path, std::vector<UnsupportedOperator>* unsupported,
                 const LoadOptions& options = {});

}  // namespace ferrule
