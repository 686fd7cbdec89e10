#include "ops/movement.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "base/fail.h"

namespace ferrule::ops::movement {
namespace {

/// Loops with strides in bytes, the innermost first, round a copy of `run` adjacent bytes.
struct LoopNest {
  std::array<CopyAxis, kMaxRank> loops;
  size_t depth = 0;
  int64_t run = 0;
};

/// Drops loops that go round once, and merges those that continue each other.
LoopNest simplify(std::span<const CopyAxis> axes, int64_t element_size) noexcept {
  LoopNest nest{.run = element_size};
  for (size_t i = axes.size(); i-- > 0;) {
    if (axes[i].count == 1) continue;
    const CopyAxis loop{axes[i].count, axes[i].to_stride * element_size,
                        axes[i].from_stride * element_size};
    CopyAxis* inner = nest.depth == 0 ? nullptr : &nest.loops[nest.depth - 1];
    if (inner == nullptr && loop.to_stride == nest.run && loop.from_stride == nest.run) {
      nest.run *= loop.count;
    } else if (inner != nullptr && loop.to_stride == inner->to_stride * inner->count &&
               loop.from_stride == inner->from_stride * inner->count) {
      inner->count *= loop.count;
    } else {
      nest.loops[nest.depth++] = loop;
    }
  }
  return nest;
}

/// The two innermost loops. `Size` is a size_t, or a constant that turns memcpy into one move.
template <typename Size>
void copy_plane(std::byte* to, const std::byte* from, CopyAxis rows, CopyAxis columns,
                Size run) noexcept {
  // A transposition reads a new cache line for each column. Taking the columns in bands keeps
  // those lines in the cache until the following rows have used them up.
  constexpr int64_t kBand = 32;
  const bool transposes = std::abs(rows.from_stride) < std::abs(columns.from_stride);
  const int64_t band = transposes ? kBand : columns.count;
  for (int64_t first = 0; first < columns.count; first += band) {
    const int64_t last = std::min(first + band, columns.count);
    for (int64_t row = 0; row < rows.count; ++row) {
      std::byte* to_row = to + row * rows.to_stride;
      const std::byte* from_row = from + row * rows.from_stride;
      for (int64_t column = first; column < last; ++column) {
        std::memcpy(to_row + column * columns.to_stride, from_row + column * columns.from_stride,
                    run);
      }
    }
  }
}

template <size_t kSize>
using Fixed = std::integral_constant<size_t, kSize>;

void copy_nest(std::byte* to, const std::byte* from, const LoopNest& nest, size_t depth) noexcept {
  if (depth > 2) {
    const CopyAxis& loop = nest.loops[depth - 1];
    for (int64_t i = 0; i < loop.count; ++i) {
      copy_nest(to + i * loop.to_stride, from + i * loop.from_stride, nest, depth - 1);
    }
    return;
  }
  const auto copy = [&](auto run) { copy_plane(to, from, nest.loops[1], nest.loops[0], run); };
  // clang-format off
  switch (nest.run) {
    case 1:  return copy(Fixed<1>{});
    case 2:  return copy(Fixed<2>{});
    case 4:  return copy(Fixed<4>{});
    case 8:  return copy(Fixed<8>{});
    case 16: return copy(Fixed<16>{});
    default: return copy(static_cast<size_t>(nest.run));
  }
  // clang-format on
}

}  // namespace

void expect_same_type(const Operands& operands) {
  const DType dtype = operands.input(0).dtype;
  for (const TensorInfo* output : operands.outputs) {
    if (output->dtype != dtype) {
      fail(ErrorCode::invalid_model, "its output is {} and must have the input's type, {}",
           to_string(output->dtype), to_string(dtype));
    }
  }
}

void expect_integers(const Operands& operands, size_t i, int64_t count) {
  const TensorInfo& input = operands.input(i);
  if ((input.dtype != DType::int32 && input.dtype != DType::int64) ||
      input.shape.element_count() != count) {
    fail(ErrorCode::invalid_model, "input {} is {} and must hold {} int32 or int64 value{}", i,
         to_string(input), count, count == 1 ? "" : "s");
  }
}

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::invalid_model, "there is no axis {} among {}", axis, rank);
  }
  return static_cast<int>(wrap_axis(axis, rank));
}

Shape with_axis(const Shape& shape, int axis, int64_t extent) {
  Index extents;
  for (int i = 0; i < axis; ++i) extents.push_back(shape[i]);
  extents.push_back(extent);
  for (int i = axis; i < shape.rank(); ++i) extents.push_back(shape[i]);
  return Shape(extents);
}

Shape without_axis(const Shape& shape, int axis) {
  Index extents;
  for (int i = 0; i < shape.rank(); ++i) {
    if (i != axis) extents.push_back(shape[i]);
  }
  return Shape(extents);
}

void copy_bytes(std::byte* to, const std::byte* from, int64_t size) noexcept {
  if (size > 0 && to != from) std::memcpy(to, from, static_cast<size_t>(size));
}

void copy_strided(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes,
                  DType dtype) noexcept {
  if (std::ranges::any_of(axes, [](const CopyAxis& axis) { return axis.count == 0; })) return;
  const LoopNest nest = simplify(axes, static_cast<int64_t>(dtype_size(dtype)));
  if (nest.depth == 0) return copy_bytes(to, from, nest.run);
  copy_nest(to, from, nest, nest.depth);
}

}  // namespace ferrule::ops::movement
