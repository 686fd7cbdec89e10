// The part of lowering/movement.h that gives a tensor a shape.
#include <algorithm>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/movement.h"
#include "ops/movement/common.h"
#include "ops/movement/generate.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"

namespace ferrule::lowering {

Term identity(Term x) {
  const Term shape = dimensions(x);
  if (const auto known = shape.integers())
    return x.builder().add(ops::Reshape{known}, {x}, x.info());
  return x.builder().add(ops::Reshape{}, {x, shape}, x.info());
}

Term reshape(Term x, const IntList& shape) {
  Builder& builder = x.builder();
  const PartialInfo info = x.info().with(listed_dimensions(shape));
  if (auto known = known_numbers(shape))
    return builder.add(ops::Reshape{std::move(known)}, {x}, info);
  return builder.add(ops::Reshape{}, {x, join(builder, shape)}, info);
}

Term reshape_keeping_zeros(Term x, Term shape) {
  if (const auto known = shape.integers()) {
    check_rank(std::ssize(*known));
    IntList parts;
    for (const int64_t given : *known) {
      parts.push_back(given == 0 ? ListPart(dimension(x, std::ssize(parts))) : ListPart(given));
    }
    return reshape(x, parts);
  }
  const Term given = join(x.builder(), {shape});
  const Term padded = join(x.builder(), {dimensions(x), std::vector<int64_t>(kMaxRank, 0)});
  return reshape(x, {select(equal(given, 0), slice(padded, {{0, 0, dimension(given, 0)}}), given)});
}

Term squeeze(Term x, const std::vector<int64_t>& axes) {
  if (axes.empty()) return x;
  std::optional<Index> dimensions;
  if (const std::optional<Index>& known = x.info().dimensions) {
    uint32_t dropped = 0;
    for (const int64_t axis : axes) dropped |= 1U << x.axis(axis);
    dimensions.emplace();
    for (int axis = 0; axis < known->rank(); ++axis) {
      if ((dropped >> axis & 1U) == 0) dimensions->push_back((*known)[axis]);
    }
  }
  return x.builder().add(ops::Squeeze{axes}, {x}, x.info().with(dimensions));
}

Term unsqueeze(Term x, const std::vector<int64_t>& axes) {
  Builder& builder = x.builder();
  if (axes.size() == 1 && !x.has_rank()) {
    return builder.add(ops::ExpandDims{}, {x, builder.integers(axes)}, x.info());
  }
  const int64_t rank = x.rank() + std::ssize(axes);
  check_rank(rank);
  std::vector<int> places;
  places.reserve(axes.size());
  for (const int64_t axis : axes) {
    places.push_back(ops::movement::checked_axis(axis, static_cast<int>(rank)));
  }
  std::ranges::sort(places);
  if (std::ranges::adjacent_find(places) != places.end()) {
    fail(ErrorCode::invalid_model, "it adds one axis twice");
  }
  for (const int place : places) {
    const Index before = x.info().dimensions.value_or(Index());
    std::vector<int64_t> dimensions(before.begin(), before.end());
    dimensions.insert(dimensions.begin() + place, 1);
    x = builder.add(ops::ExpandDims{}, {x, builder.integers({place})},
                    x.info().with(Index(dimensions)));
  }
  return x;
}

Term pad(Term x, const IntList& amounts, Term value) {
  std::optional<Index> dimensions = x.info().dimensions;
  const auto known = known_numbers(amounts);
  for (int axis = 0; dimensions && axis < dimensions->rank(); ++axis) {
    const size_t first = 2 * static_cast<size_t>(axis);
    const bool stays =
        known && first + 1 < known->size() && (*known)[first] == 0 && (*known)[first + 1] == 0;
    if (!stays) (*dimensions)[axis] = kFree;
  }
  std::vector<Term> inputs = {x, reshape(join(x.builder(), amounts), {-1, 2})};
  if (value) inputs.push_back(value);
  return x.builder().add(ops::Pad{}, inputs, x.info().with(dimensions));
}

Term broadcast_to(Term x, const IntList& shape) {
  return x.builder().add(ops::BroadcastTo{}, {x, join(x.builder(), shape)},
                         x.info().with(listed_dimensions(shape)));
}

Term tile(Term x, const IntList& copies) {
  std::optional<Index> dimensions = x.info().dimensions;
  const std::optional<Index> counts = listed_dimensions(copies);
  for (int axis = 0; dimensions && axis < dimensions->rank(); ++axis) {
    if (!counts || axis >= counts->rank() || (*counts)[axis] != 1) (*dimensions)[axis] = kFree;
  }
  return x.builder().add(ops::Tile{}, {x, join(x.builder(), copies)}, x.info().with(dimensions));
}

Term fill(const IntList& shape, Term value) {
  Builder& builder = value.builder();
  return builder.add(ops::Fill{}, {join(builder, shape), value},
                     value.info().with(listed_dimensions(shape)));
}

Term iota(Term count) {
  Builder& builder = count.builder();
  return builder.add(ops::Progression{},
                     {builder.integer(0), cast(count, DType::int64), builder.integer(1)},
                     PartialInfo::of_rank(DType::int64, 1));
}

}  // namespace ferrule::lowering
