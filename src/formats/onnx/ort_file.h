// An .ort file is an ONNX model in a FlatBuffer. It is written out as ONNX's own messages, so that
// one importer reads both.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/file.h"

namespace ferrule::onnx {

bool is_ort_file(std::span<const std::byte> bytes) noexcept;

/// The ModelProto. Unless it `copies_weights`, they are external data, whose empty location stands
/// for `file`.
std::shared_ptr<const FileBytes> ort_to_onnx(const FileBytes& file, bool copies_weights);

}  // namespace ferrule::onnx
