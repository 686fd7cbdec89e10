#include "kernels/movement/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#include <utility>

namespace ferrule::kernels {
namespace {

/// A transposition reads a new cache line for each column. Taking the columns in bands keeps those
/// lines in the cache until the following rows have used them up.
constexpr int64_t kBand = 32;
constexpr size_t kVectorBytes = 16;

/// A run of kBytes to twice as many, as two moves that may overlap. A call of memcpy would cost
/// more.
template <size_t kBytes>
struct ShortRun {
  size_t size;
};

template <size_t kBytes>
void copy_run(std::byte* to, const std::byte* from, ShortRun<kBytes> run) noexcept {
  std::memcpy(to, from, kBytes);
  std::memcpy(to + run.size - kBytes, from + run.size - kBytes, kBytes);
}
void copy_run(std::byte* to, const std::byte* from, size_t size) noexcept {
  std::memcpy(to, from, size);
}

/// The two innermost loops. `Size` is a size_t, a ShortRun, or a constant that makes one move.
template <typename Size>
void copy_plane(std::byte* to, const std::byte* from, CopyLoop rows, CopyLoop columns,
                Size run) noexcept {
  // A very short inner loop would cost more than its copies.
  const bool swaps = columns.count < 8 && rows.count > columns.count;
  if (swaps) std::swap(rows, columns);
  const bool in_bands = swaps || std::abs(rows.from_stride) < std::abs(columns.from_stride);
  const int64_t band = in_bands ? kBand : columns.count;
  for (int64_t first = 0; first < columns.count; first += band) {
    const int64_t last = std::min(first + band, columns.count);
    for (int64_t row = 0; row < rows.count; ++row) {
      std::byte* to_row = to + row * rows.to_stride;
      const std::byte* from_row = from + row * rows.from_stride;
      for (int64_t column = first; column < last; ++column) {
        copy_run(to_row + column * columns.to_stride, from_row + column * columns.from_stride, run);
      }
    }
  }
}

/// Transposes in registers a square of one vector per line.
template <typename T, size_t... kLane>
void transpose_square(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
                      std::index_sequence<kLane...> /*lanes*/) noexcept {
  using Vector [[gnu::vector_size(kVectorBytes)]] = T;
  constexpr size_t kSide = sizeof...(kLane);
  Vector lines[kSide];
  (std::memcpy(&lines[kLane], from + int64_t{kLane} * from_stride, kVectorBytes), ...);
  // Each round of interleaving moves one bit of a value's line number into its lane number.
#pragma GCC unroll 4
  for (size_t done = 1; done < kSide; done *= 2) {
    const Vector before[] = {lines[kLane]...};
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      const Vector a = before[i];
      const Vector b = before[i + kSide / 2];
      lines[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kSide)...);
      lines[2 * i + 1] =
          __builtin_shufflevector(a, b, (kSide / 2 + kLane / 2 + kLane % 2 * kSide)...);
    }
  }
  (std::memcpy(to + int64_t{kLane} * to_stride, &lines[kLane], kVectorBytes), ...);
}

/// copy_plane() for single elements as wide as T.
template <typename T>
void copy_elements(std::byte* to, const std::byte* from, CopyLoop rows, CopyLoop columns) noexcept {
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kSide = kVectorBytes / kSize;
  const bool transposes = rows.from_stride == kSize && columns.to_stride == kSize;
  if (!transposes || rows.count < kSide || columns.count < kSide) {
    return copy_plane(to, from, rows, columns, std::integral_constant<size_t, kSize>{});
  }
  for (int64_t first = 0; first < columns.count; first += kBand) {
    const int64_t last = std::min(first + kBand, columns.count);
    for (int64_t row = 0; row < rows.count; row += kSide) {
      for (int64_t column = first; column < last; column += kSide) {
        // At an edge the square moves back, and copies some elements a second time.
        const int64_t y = std::min(row, rows.count - kSide);
        const int64_t x = std::min(column, columns.count - kSide);
        transpose_square<T>(to + y * rows.to_stride + x * kSize, rows.to_stride,
                            from + x * columns.from_stride + y * kSize, columns.from_stride,
                            std::make_index_sequence<kSide>{});
      }
    }
  }
}

/// copy_plane() for runs of any other size.
template <size_t kBytes>
void copy_runs(std::byte* to, const std::byte* from, CopyLoop rows, CopyLoop columns,
               size_t run) noexcept {
  if (run > 2 * kBytes || run < 2) return copy_plane(to, from, rows, columns, run);
  if (run >= kBytes) return copy_plane(to, from, rows, columns, ShortRun<kBytes>{run});
  if constexpr (kBytes > 2) copy_runs<kBytes / 2>(to, from, rows, columns, run);
}

}  // namespace

void copy_loops(std::byte* to, const std::byte* from, std::span<const CopyLoop> loops,
                int64_t run) noexcept {
  if (loops.size() > 2) {
    const CopyLoop& loop = loops.back();
    for (int64_t i = 0; i < loop.count; ++i) {
      copy_loops(to + i * loop.to_stride, from + i * loop.from_stride,
                 loops.first(loops.size() - 1), run);
    }
    return;
  }
  const CopyLoop rows = loops.size() == 2 ? loops[1] : CopyLoop{};
  const CopyLoop columns = loops[0];
  // clang-format off
  switch (run) {
    case 1:  return copy_elements<uint8_t>(to, from, rows, columns);
    case 2:  return copy_elements<uint16_t>(to, from, rows, columns);
    case 4:  return copy_elements<uint32_t>(to, from, rows, columns);
    case 8:  return copy_elements<uint64_t>(to, from, rows, columns);
    case 16: return copy_plane(to, from, rows, columns, std::integral_constant<size_t, 16>{});
    default: return copy_runs<64>(to, from, rows, columns, static_cast<size_t>(run));
  }
  // clang-format on
}

}  // namespace ferrule::kernels
