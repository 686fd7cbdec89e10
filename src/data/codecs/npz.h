// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/codecs/zip.h"
#include "ferrule/tensor.h"

namespace ferrule::processing {

/// Whether `bytes` start as a zip archive does.
bool is_npz(std::span<const std::byte> bytes) noexcept;

class NpzFile {
 public:
  /// `bytes` must outlive it.
  explicit NpzFile(std::span<const std::byte> bytes);

  size_t size() const noexcept { return names_.size(); }
  bool contains(std::string_view name) const;
  /// The array `name`, or the only one if that is empty. It may unzip to `limit` bytes.
  Tensor read(std::string_view name, size_t limit) const;

 private:
  std::string list_arrays() const;

  ZipArchive archive_;
  std::vector<std::string> names_;
};

}  // namespace ferrule::processing
