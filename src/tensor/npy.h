// NumPy's .npy format. It lives in the engine because it needs no library and because outside
// runners exchange tensors in it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include "ferrule/tensor.h"

namespace ferrule {

/// Whether `bytes` start as a .npy file does.
bool is_npy(std::span<const std::byte> bytes) noexcept;

/// Reads any header version, byte order and memory order into a row-major tensor with no
/// quantization. Throws `invalid_input` at a damaged file or an element type that is not a DType.
Tensor decode_npy(std::span<const std::byte> bytes);
/// decode_npy() for a file. Errors name the file.
Tensor read_npy(const std::filesystem::path& path);

/// What comes before the stored values in a file of format version 1.0.
std::string npy_header(const TensorInfo& info);
/// Writes the header and the stored values atomically.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);
/// Whether the file has a header as npy_header() spells it, and so was not saved with NumPy.
bool is_own_npy(const std::filesystem::path& path);

}  // namespace ferrule
