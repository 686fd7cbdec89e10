// The part of lowering/movement.h that reorders and picks elements.
#include "formats/lowering/movement.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "ops/movement/by_element.h"
#include "ops/movement/common.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/reverse.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"

namespace ferrule::lowering {
namespace {

/// Clamps an axis to fit an op's int attribute. The op itself checks it against the rank.
int narrow_axis(int64_t axis) { return static_cast<int>(std::clamp<int64_t>(axis, -99, 99)); }

/// The PartialInfo of `x` with one dimension changed.
PartialInfo with_dimension(Term x, int64_t axis, int64_t dimension) {
  std::optional<Index> dimensions = x.info().dimensions;
  if (dimensions) (*dimensions)[x.axis(axis)] = dimension;
  return x.info().with(dimensions);
}

/// How many indices `range` takes from its axis, or kFree if that is not fixed.
int64_t slice_length(const AxisSlice& range, std::optional<int64_t> dimension) {
  const auto known = known_numbers({range.begin, range.end, range.step});
  if (!dimension || !known || known->size() != 3 || (*known)[2] != 1) return kFree;
  const auto place = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + *dimension : index, 0, *dimension);
  };
  return std::max<int64_t>(place((*known)[1]) - place((*known)[0]), 0);
}

/// The inputs of a strided slice that has an entry for each of `count` axes.
struct SliceEntries {
  explicit SliceEntries(size_t count) : begin(count, 0), end(count, kToEnd), step(count, 1) {}

  void set(size_t entry, const AxisSlice& range) {
    begin[entry] = range.begin;
    end[entry] = range.end;
    step[entry] = range.step;
  }
  Term apply(Term x, const ops::StridedSlice& masks, const PartialInfo& result) const {
    Builder& builder = x.builder();
    return builder.add(masks, {x, join(builder, begin), join(builder, end), join(builder, step)},
                       result);
  }

  IntList begin;
  IntList end;
  IntList step;
};

/// Slices a term of unknown rank. A negative axis is reached by putting an ellipsis before it.
Term slice_of_any_rank(Term x, const AxisSlice& range) {
  const int axis = ops::movement::checked_axis(range.axis, kMaxRank);
  SliceEntries entries(static_cast<size_t>(std::abs(axis - (range.axis < 0 ? kMaxRank : 0))) + 1);
  entries.set(range.axis < 0 ? 1 : static_cast<size_t>(axis), range);
  return entries.apply(x, {.ellipsis_mask = range.axis < 0 ? 1U : 0U}, x.info());
}

}  // namespace

Term with_rank(Term x, int rank) {
  if (!x || x.has_rank()) return x;
  // A transpose that moves nothing, which the passes remove.
  return x.builder().add(ops::Transpose{},
                         {x, x.builder().integers(axis_range(0, rank), DType::int32)},
                         x.info().with(Index::filled(rank, kFree)));
}

Term transpose(Term x, const std::vector<int64_t>& permutation) {
  const int64_t rank = std::ssize(permutation);
  check_rank(rank);
  if (x.has_rank() && x.rank() != rank) {
    fail(ErrorCode::invalid_model, "an input has {} axes and must have {}", x.rank(), rank);
  }
  if (permutation == axis_range(0, rank)) return x;
  Index dimensions;
  for (const int64_t axis : permutation)
    dimensions.push_back(x.fixed_dimension(axis).value_or(kFree));
  Builder& builder = x.builder();
  return builder.add(ops::Transpose{}, {x, builder.integers(permutation, DType::int32)},
                     x.info().with(dimensions));
}

Term move_axis(Term x, int64_t from, int64_t to) {
  if (from == to && !x.has_rank()) return x;
  std::vector<int64_t> order = axis_range(0, x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

Term reverse(Term x, const std::vector<int64_t>& axes) {
  return x.builder().add(ops::Reverse{}, {x, x.builder().integers(axes, DType::int32)}, x.info());
}

Term concat(const std::vector<Term>& parts, int64_t axis) {
  if (parts.empty()) fail(ErrorCode::invalid_model, "it has nothing to join");
  if (parts.size() == 1) return parts[0];
  int64_t total = 0;
  Term model = parts[0];
  for (const Term part : parts) {
    if (!model.has_rank()) model = part;
    const std::optional<int64_t> dimension = part.fixed_dimension(axis);
    total =
        dimension && total != kFree ? std::min(total + *dimension, 2 * Shape::kMaxElements) : kFree;
  }
  return model.builder().add(ops::Concat{narrow_axis(axis)}, parts,
                             with_dimension(model, axis, total));
}

Term stack(const std::vector<Term>& parts, int64_t axis) {
  std::vector<Term> slices;
  slices.reserve(parts.size());
  for (const Term part : parts) slices.push_back(unsqueeze(part, {axis}));
  return concat(slices, axis);
}

Terms split(Term x, int64_t axis, size_t count, const IntList& sizes) {
  if (count == 0) fail(ErrorCode::invalid_model, "it has no outputs");
  Builder& builder = x.builder();
  const auto known = known_numbers(sizes);
  const std::optional<int64_t> whole = x.fixed_dimension(axis);
  std::vector<PartialInfo> infos;
  for (size_t i = 0; i < count; ++i) {
    int64_t size = known && i < known->size() ? std::max((*known)[i], kFree) : kFree;
    if (sizes.empty() && whole) size = *whole / static_cast<int64_t>(count);
    infos.push_back(with_dimension(x, axis, size));
  }
  std::vector<Term> inputs = {x};
  if (!sizes.empty()) inputs = {x, builder.integers({axis}, DType::int32), join(builder, sizes)};
  return builder.add_several(ops::Split{narrow_axis(axis)}, inputs, std::move(infos));
}

Term slice(Term x, const std::vector<AxisSlice>& slices) {
  std::optional<Index> dimensions = x.info().dimensions;
  if (!dimensions) {
    for (const AxisSlice& range : slices) x = slice_of_any_rank(x, range);
    return x;
  }
  SliceEntries entries(static_cast<size_t>(x.rank()));
  uint32_t seen = 0;
  for (const AxisSlice& range : slices) {
    const int axis = x.axis(range.axis);
    if ((seen >> axis & 1U) != 0) fail(ErrorCode::invalid_model, "it slices axis {} twice", axis);
    seen |= 1U << axis;
    entries.set(static_cast<size_t>(axis), range);
    (*dimensions)[axis] = slice_length(range, x.fixed_dimension(axis));
  }
  return slices.empty() ? x : entries.apply(x, {}, x.info().with(dimensions));
}

Term pick(Term x, int64_t axis, int64_t index) {
  const Term position = x.builder().integer(index);
  return gather(x, index < 0 ? position + dimension(x, axis) : position, axis);
}

Term gather(Term x, Term indices, int64_t axis, int batch_dims) {
  std::optional<Index> result;
  const std::optional<Index>& data = x.info().dimensions;
  const std::optional<Index>& picks = indices.info().dimensions;
  if (data && picks) {
    std::vector<int64_t> dimensions(data->begin(), data->end());
    const int shared = std::clamp(batch_dims, 0, picks->rank());
    dimensions.insert(dimensions.erase(dimensions.begin() + x.axis(axis)), picks->begin() + shared,
                      picks->end());
    check_rank(std::ssize(dimensions));
    result = Index(dimensions);
  }
  return x.builder().add(ops::Gather{narrow_axis(axis), batch_dims}, {x, indices},
                         x.info().with(result));
}

Term gather_elements(Term x, Term indices, int64_t axis) {
  return x.builder().add(ops::GatherElements{narrow_axis(axis)}, {x, indices},
                         x.info().with(indices.info().dimensions));
}

Term wrap_negative_indices(Term indices, Term size) {
  const Term wide = cast(indices, DType::int64);
  // A long list that is computed from constants is not worth computing here.
  const bool is_cheap_to_read = indices.builder().stored(indices) || indices.number();
  const auto known = is_cheap_to_read ? indices.integers() : std::nullopt;
  if (known && std::ranges::all_of(*known, [](int64_t index) { return index >= 0; })) return wide;
  return select(wide < 0, wide + size, wide);
}

}  // namespace ferrule::lowering
