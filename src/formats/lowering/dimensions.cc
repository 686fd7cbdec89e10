#include "formats/lowering/dimensions.h"

#include <algorithm>
#include <numeric>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/movement.h"
#include "ops/movement/reshape.h"

namespace ferrule::lowering {
namespace {

Term shape_of(Term x) {
  return x.builder().add(ops::ShapeOf{}, {x},
                         {DType::int64, Index{x.has_rank() ? x.rank() : kFree}});
}

int64_t clamp_axis(int64_t axis, int rank) {
  return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
}

}  // namespace

std::optional<std::vector<int64_t>> known_numbers(const IntList& parts) {
  std::vector<int64_t> all;
  for (const ListPart& part : parts) {
    const auto numbers = part.term ? part.term.integers() : part.numbers;
    if (!numbers) return std::nullopt;
    all.insert(all.end(), numbers->begin(), numbers->end());
  }
  return all;
}

std::optional<Index> listed_dimensions(const IntList& parts) {
  std::vector<int64_t> dimensions;
  for (const ListPart& part : parts) {
    if (const auto numbers = known_numbers({part})) {
      for (const int64_t number : *numbers) dimensions.push_back(std::max(number, kFree));
    } else if (const std::optional<Shape> shape = part.term.fixed_shape()) {
      check_rank(shape->element_count());
      dimensions.insert(dimensions.end(), static_cast<size_t>(shape->element_count()), kFree);
    } else {
      return std::nullopt;
    }
  }
  check_rank(std::ssize(dimensions));
  return Index(dimensions);
}

Term join(Builder& builder, const IntList& parts) {
  if (const auto numbers = known_numbers(parts)) return builder.integers(*numbers);
  std::vector<Term> lists;
  for (const ListPart& part : parts) {
    const Term list = part.term ? cast(part.term, DType::int64) : builder.integers(part.numbers);
    lists.push_back(list.has_rank() && list.rank() == 1 ? list : reshape(list, {-1}));
  }
  return concat(lists, 0);
}

Term dimension(Term x, int64_t axis) {
  if (const auto fixed = x.fixed_dimension(axis)) return x.builder().integer(*fixed);
  return pick(shape_of(x), 0, axis);
}

Term dimensions(Term x, int64_t first, int64_t last) {
  if (const std::optional<Index>& known = x.info().dimensions) {
    first = clamp_axis(first, known->rank());
    last = std::max(first, clamp_axis(last, known->rank()));
    const std::vector<int64_t> part(known->begin() + first, known->begin() + last);
    if (std::ranges::count(part, kFree) == 0) return x.builder().integers(part);
    if (last == known->rank()) last = kMaxRank;
  }
  const Term all = shape_of(x);
  return first == 0 && last >= kMaxRank ? all : slice(all, {{0, first, last}});
}

Term element_count(Term x, int64_t first, int64_t last) {
  return reduce(ops::ReduceKind::prod, dimensions(x, first, last), {0}, /*keep_dims=*/false);
}

std::vector<int64_t> axis_range(int64_t first, int64_t last) {
  std::vector<int64_t> axes(static_cast<size_t>(std::max<int64_t>(last - first, 0)));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace ferrule::lowering
