#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule {

/// Implements Model::load(). With a non-null `unsupported`, unsupported operators are listed there
/// and not refused; a model that has any can be described but not compiled.
Model load_model(const std::filesystem::path& path, std::vector<UnsupportedOperator>* unsupported,
                 const LoadOptions& options = {});

/// Likewise, from a copy of `bytes`.
Model load_model(std::span<const std::byte> bytes, std::vector<UnsupportedOperator>* unsupported,
                 const LoadOptions& options = {});

/// The same file, loaded with other options.
Model reload_model(const Model& model, const LoadOptions& options);

}  // namespace ferrule
