#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule::tflite {

/// The offset of the root table, then the format's identifier.
inline constexpr size_t kHeaderSize = 8;

bool has_identifier(std::span<const std::byte> bytes) noexcept;

/// Keeps the file's numbering: tensor i becomes TensorId i, and operator i becomes node i.
Module import_module(std::shared_ptr<const FileBytes> file, const LoadOptions& options = {});

/// The builtin operators that can be imported, such as "CONV_2D".
std::vector<std::string_view> importable_operators();

}  // namespace ferrule::tflite
