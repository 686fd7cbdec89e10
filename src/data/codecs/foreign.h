// Files that people give as data, and that Ferrule recognises but does not read.
#pragma once

#include <cstddef>
#include <span>

namespace ferrule::processing {

/// Throws if `bytes` are the text that Git LFS leaves in place of a file.
void refuse_lfs_pointer(std::span<const std::byte> bytes);

/// Throws, naming the kind of file and the remedy, if it is one of these. Otherwise it returns.
void refuse_foreign_file(std::span<const std::byte> bytes);

}  // namespace ferrule::processing
