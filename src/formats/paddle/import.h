#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/file.h"
#include "graph/graph.h"

namespace ferrule::paddle {

/// Whether the bytes start as a program in either of Paddle's forms.
bool has_identifier(std::span<const std::byte> bytes) noexcept;

/// `parameters` is the content of a `.pdiparams` file. If it is null, the parameters are looked for
/// beside `file`.
Module import_module(std::shared_ptr<const FileBytes> file,
                     const std::shared_ptr<const FileBytes>& parameters = nullptr);

}  // namespace ferrule::paddle
