#include "ops/movement/slice.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

constexpr size_t kBegin = 1;
constexpr size_t kSize = 2;
constexpr size_t kEnd = 2;
constexpr size_t kStrides = 3;
/// A mask has this many bits.
constexpr int64_t kMaxEntries = 32;

template <typename SliceOp>
Status copy_region(const SliceOp& slice, const EvalContext& context) noexcept {
  SliceRegion region;
  if (const Status status = slice.resolve(context, region); !status.ok()) return status;
  const TensorInfo& data = context.input(0);
  const Index strides = data.shape.strides();
  std::array<movement::CopyAxis, kMaxRank> loops;
  int64_t count = 1;
  int64_t first = 0;
  for (int axis = data.shape.rank() - 1; axis >= 0; --axis) {
    const SliceAxis& taken = region[axis];
    loops[axis] = {taken.count, count, taken.step * strides[axis]};
    count *= taken.count;
    first += taken.begin * strides[axis];
  }
  if (count == 0) return {};
  const std::byte* from = context.input_data[0] + first * dtype_size(data.dtype);
  movement::copy_strided(context.output_data[0], from, loops, data.dtype);
  return {};
}

/// resolve() before the run, when every input but the data must be known.
template <typename SliceOp>
SliceRegion resolve_known(const SliceOp& slice, const InferContext& context) {
  std::array<const std::byte*, 4> data{};
  for (size_t i = 1; i < context.input_count(); ++i) {
    context.known_integers(i);
    data[i] = context.values[i]->bytes().data();
  }
  SliceRegion region;
  if (const Status status = slice.resolve({context, data}, region); !status.ok()) {
    fail(ErrorCode::invalid_model, "{} (the value is {})", status.problem, status.value);
  }
  return region;
}

bool has_bit(uint32_t mask, int64_t entry) noexcept { return ((mask >> entry) & 1U) != 0; }

/// The part that each entry of a strided slice plays.
struct Entries {
  int64_t count = 0;
  uint32_t ellipsis = 0;
  uint32_t new_axes = 0;
  /// How many axes have no entry. The ellipsis stands for them, or else they come last.
  int whole_axes = 0;

  Entries(const StridedSlice& slice, const Operands& operands) noexcept
      : count(operands.input(kBegin).shape.element_count()) {
    const auto used = static_cast<uint32_t>((uint64_t{1} << count) - 1);
    ellipsis = slice.ellipsis_mask & used;
    new_axes = slice.new_axis_mask & used & ~ellipsis;
    whole_axes = operands.input(0).shape.rank() - std::popcount(used & ~ellipsis & ~new_axes);
  }
};

/// What `entry` takes from an axis of `dimension`.
Status resolve_entry(const StridedSlice& slice, const EvalContext& context, int64_t entry,
                     int64_t dimension, SliceAxis& taken) noexcept {
  // Anything this large is past every axis, and limiting it keeps the sums below from overflowing.
  const auto read = [&](size_t input) {
    return std::clamp(context.integer(input, entry), -2 * Shape::kMaxElements,
                      2 * Shape::kMaxElements);
  };
  const auto wrap = [dimension](int64_t index) { return index < 0 ? index + dimension : index; };
  const int64_t step = read(kStrides);
  if (step == 0) return {"a stride must not be zero", step};
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = step > 0 ? dimension : dimension - 1;

  int64_t begin = wrap(read(kBegin));
  if (has_bit(slice.begin_mask, entry)) begin = step > 0 ? lowest : highest;
  if (has_bit(slice.shrink_axis_mask, entry)) {
    if (begin < 0 || begin >= dimension) return {"an index is outside its axis", read(kBegin)};
    taken = {begin, 1, 1};
    return {};
  }
  begin = std::clamp(begin, lowest, highest);
  int64_t end = slice.end_is_offset ? begin + read(kEnd) : wrap(read(kEnd));
  if (has_bit(slice.end_mask, entry)) end = step > 0 ? highest : lowest;
  end = std::clamp(end, lowest, highest);

  const int64_t distance = step > 0 ? end - begin : begin - end;
  const int64_t count = distance <= 0 ? 0 : (distance - 1) / std::abs(step) + 1;
  taken = {count == 0 ? 0 : begin, count <= 1 ? 1 : step, count};
  return {};
}

}  // namespace

void Slice::infer(InferContext& context) const {
  context.expect_operands(3);
  movement::expect_same_type(context);
  const Shape& data = context.input(0).shape;
  movement::expect_integers(context, kBegin, data.rank());
  movement::expect_integers(context, kSize, data.rank());
  Index dimensions(context.known_integers(kSize));
  const bool sizes_decide = std::ranges::equal(
      dimensions, data,
      [](int64_t size, int64_t dimension) { return size >= 0 && size <= dimension; });
  if (context.values[kBegin] != nullptr || !sizes_decide) {
    const SliceRegion region = resolve_known(*this, context);
    for (int axis = 0; axis < data.rank(); ++axis) dimensions[axis] = region[axis].count;
  }
  context.output_shapes[0] = Shape(dimensions);
}

Status Slice::resolve(const EvalContext& context, SliceRegion& region) const noexcept {
  const Shape& data = context.input(0).shape;
  for (int axis = 0; axis < data.rank(); ++axis) {
    const int64_t begin = context.integer(kBegin, axis);
    const int64_t size = context.integer(kSize, axis);
    if (begin < 0 || begin > data[axis]) return {"the slice begins outside its axis", begin};
    const int64_t available = data[axis] - begin;
    if (size < -1 || size > available) return {"the slice's size does not fit its axis", size};
    region[axis] = {begin, 1, size == -1 ? available : size};
  }
  return {};
}

Status Slice::evaluate(const EvalContext& context) const noexcept {
  return copy_region(*this, context);
}

void StridedSlice::list_attributes(Attributes& list) const {
  list.add("begin_mask", begin_mask);
  list.add("end_mask", end_mask);
  list.add("ellipsis_mask", ellipsis_mask);
  list.add("new_axis_mask", new_axis_mask);
  list.add("shrink_axis_mask", shrink_axis_mask);
  list.add("end_is_offset", end_is_offset);
}

void StridedSlice::infer(InferContext& context) const {
  context.expect_operands(4);
  movement::expect_same_type(context);
  const int64_t count = std::min(context.input(kBegin).shape.element_count(), kMaxEntries);
  for (const size_t i : {kBegin, kEnd, kStrides}) movement::expect_integers(context, i, count);
  const Entries entries(*this, context);
  const int rank = context.input(0).shape.rank();
  if (entries.whole_axes < 0) {
    fail(ErrorCode::invalid_model, "it slices {} axes and its input has {}",
         rank - entries.whole_axes, rank);
  }
  if (std::popcount(entries.ellipsis) > 1) {
    fail(ErrorCode::invalid_model, "it has more than one ellipsis");
  }

  const SliceRegion region = resolve_known(*this, context);
  Index dimensions;
  int axis = 0;
  for (int64_t entry = 0; entry < count; ++entry) {
    if (has_bit(entries.ellipsis, entry)) {
      for (int i = 0; i < entries.whole_axes; ++i) dimensions.push_back(region[axis++].count);
    } else if (has_bit(entries.new_axes, entry)) {
      dimensions.push_back(1);
    } else if (has_bit(shrink_axis_mask, entry)) {
      ++axis;
    } else {
      dimensions.push_back(region[axis++].count);
    }
  }
  while (axis < rank) dimensions.push_back(region[axis++].count);
  context.output_shapes[0] = Shape(dimensions);
}

Status StridedSlice::resolve(const EvalContext& context, SliceRegion& region) const noexcept {
  const Shape& data = context.input(0).shape;
  for (int axis = 0; axis < data.rank(); ++axis) region[axis] = {0, 1, data[axis]};
  const Entries entries(*this, context);
  int axis = 0;
  for (int64_t entry = 0; entry < entries.count; ++entry) {
    if (has_bit(entries.ellipsis, entry)) {
      axis += entries.whole_axes;
    } else if (!has_bit(entries.new_axes, entry)) {
      const Status status = resolve_entry(*this, context, entry, data[axis], region[axis]);
      if (!status.ok()) return status;
      ++axis;
    }
  }
  return {};
}

Status StridedSlice::evaluate(const EvalContext& context) const noexcept {
  return copy_region(*this, context);
}

}  // namespace ferrule::ops
