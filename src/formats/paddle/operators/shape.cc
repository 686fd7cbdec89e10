// Operators that give a tensor another shape, or repeat it to fill one.
#include <algorithm>
#include <array>

#include "formats/paddle/source.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;

bool is_known_as(const ListPart& part, int64_t number) {
  return !part.term && part.numbers.front() == number;
}

Terms assign(Source& source) { return source.input(); }

Terms reshape_to(Source& source) {
  const Term x = source.input();
  IntList shape = source.list("ShapeTensor|Shape|shape");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_known_as(shape[axis], 0)) shape[axis] = dimension(x, static_cast<int64_t>(axis));
  }
  return reshape(x, shape);
}

Terms flatten_range(Source& source) {
  const Term x = source.input().rank() == 0 ? unsqueeze(source.input(), {0}) : source.input();
  const int first = x.axis(source.integer("start_axis", 1));
  const int last = x.axis(source.integer("stop_axis", 1)) + 1;
  if (first >= last) fail(ErrorCode::invalid_model, "start_axis is after stop_axis");
  // Listing the dimensions one by one keeps known those that the file fixes.
  IntList shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == first) shape.emplace_back(element_count(x, first, last));
    if (axis < first || axis >= last) shape.emplace_back(dimension(x, axis));
  }
  return reshape(x, shape);
}

Terms flatten_to_matrix(Source& source) {
  return as_matrix(source.input(), source.integer("axis", 1));
}

Terms squeeze_axes(Source& source) {
  const Term x = source.input();
  const std::vector<int64_t> given = source.integers("axes|axis");
  const Index declared = source.declared_dimensions(x);
  if (given.empty() && std::ranges::count(declared, kFree) > 0) {
    fail(ErrorCode::unsupported, "with free dimensions, it must list its axes");
  }
  // A listed axis whose dimension is not 1 is left alone.
  std::vector<int64_t> axes;
  for (const int64_t axis : given.empty() ? axis_range(0, x.rank()) : given) {
    const int64_t size = x.rank() > 0 ? declared[x.axis(axis)] : 0;
    if (size == 1 || size == kFree) axes.push_back(axis);
  }
  return squeeze(x, axes);
}

Terms unsqueeze_axes(Source& source) {
  Term x = source.input();
  // Each axis is a position in the result of the insertions before it.
  for (const int64_t axis : source.integers("AxesTensorList|AxesTensor|axes|axis")) {
    x = unsqueeze(x, {axis});
  }
  return x;
}

/// `x` with leading dimensions of 1, if it has fewer than `rank` axes.
Term with_leading_ones(Term x, int64_t rank) {
  check_rank(rank);
  return unsqueeze(x, axis_range(0, rank - x.rank()));
}

Terms expand(Source& source) {
  IntList shape = source.list("Shape|expand_shapes_tensor|shape");
  const Term x = with_leading_ones(source.input(), std::ssize(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    ListPart& part = shape[axis];
    if (!part.term && !is_known_as(part, -1)) continue;
    const Term own = dimension(x, static_cast<int64_t>(axis));
    part = part.term ? select(equal(part.term, -1), own, part.term) : own;
  }
  return broadcast_to(x, shape);
}

Terms expand_as(Source& source) {
  const Term model = source.optional_input("Y");
  const IntList listed = source.list("target_shape");
  return broadcast_to(source.input(), model ? IntList{dimensions(model)} : listed);
}

Terms repeat(Source& source) {
  IntList copies = source.list(
      "RepeatTimes|repeat_times_tensor|repeat_times|ExpandTimes|expand_times_tensor|expand_times");
  const Term x = with_leading_ones(source.input(), std::ssize(copies));
  copies.insert(copies.begin(), static_cast<size_t>(x.rank()) - copies.size(), 1);
  return tile(x, copies);
}

constexpr auto kShapeOperators = std::to_array<LoweringRule>({
    {"assign share_data", "assign share_data", assign},
    {"", "assign_out", assign, "X -"},
    {"expand_as_v2", "expand_as", expand_as, "X Y"},
    {"expand_v2", "expand", expand, "X Shape"},
    {"flatten flatten2", "", flatten_to_matrix},
    {"flatten_contiguous_range", "flatten", flatten_range},
    {"reshape reshape2", "reshape", reshape_to, "X Shape"},
    {"squeeze squeeze2", "squeeze", squeeze_axes, "X axes"},
    {"tile expand", "tile", repeat, "X RepeatTimes"},
    {"unsqueeze unsqueeze2", "unsqueeze", unsqueeze_axes, "X axes"},
});

}  // namespace

Term as_matrix(Term x, int64_t row_axes) {
  if (row_axes < 0 || row_axes > x.rank()) {
    fail(ErrorCode::invalid_model, "it takes {} axes of {} as rows", row_axes, x.rank());
  }
  if (x.rank() == 2 && row_axes == 1) return x;
  return reshape(x, {element_count(x, 0, row_axes), element_count(x, row_axes)});
}

std::span<const LoweringRule> shape_operators() { return kShapeOperators; }

}  // namespace ferrule::paddle
