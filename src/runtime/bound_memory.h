// Checks on memory that a caller has bound to an input or an output.
#pragma once

#include <cstddef>
#include <span>

#include "ferrule/dtype.h"

namespace ferrule {

/// Whether kernels can use a caller's memory in place: it is aligned for its elements, and reading
/// the kReadSlack bytes after it cannot fault. False for bools, and under a sanitizer.
bool suits_kernels(std::span<const std::byte> memory, DType dtype) noexcept;

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) noexcept;

}  // namespace ferrule
