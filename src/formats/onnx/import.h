#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/file.h"
#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule::onnx {

/// The format has no signature, but every writer starts with a small IR version.
bool starts_like_model(std::span<const std::byte> bytes) noexcept;

/// See import_model() in formats/import.h.
Module import_module(const std::shared_ptr<const FileBytes>& file, const LoadOptions& options);

}  // namespace ferrule::onnx
