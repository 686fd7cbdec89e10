// Copies bytes between two strided layouts, which is the work of nearly every operator that only
// moves values. It needs no vectors but those of 16 bytes, which every supported processor has, so
// it is compiled once and is called directly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ferrule::kernels {

struct CopyLoop {
  int64_t count = 1;
  /// In bytes.
  int64_t to_stride = 0;
  int64_t from_stride = 0;
};

/// Runs one or more nested loops, the innermost first, that copy `run` adjacent bytes in each
/// iteration.
void copy_loops(std::byte* to, const std::byte* from, std::span<const CopyLoop> loops,
                int64_t run) noexcept;

}  // namespace ferrule::kernels
