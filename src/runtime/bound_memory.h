#pragma once

#include <cstddef>
#include <span>

#include "ferrule/dtype.h"

namespace ferrule {

/// Whether kernels can work on a caller's memory where it lies: it is aligned for its elements, and
/// the kReadSlack bytes after it, which they may read, cannot fault.
bool suits_kernels(std::span<const std::byte> memory, DType dtype) noexcept;

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) noexcept;

}  // namespace ferrule
