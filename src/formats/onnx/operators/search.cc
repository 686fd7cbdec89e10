// Operators that choose elements by their values.
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/source.h"
#include "ops/detection/batched_nms.h"
#include "ops/movement/by_element.h"
#include "ops/movement/gather.h"
#include "ops/reduction/search.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// The coordinates of the elements that are not zero: [count, rank].
Term find_nonzero(Term x) {
  return x.builder().add(ops::NonZero{}, {x},
                         {DType::int64, Index{kFree, x.has_rank() ? x.rank() : kFree}});
}

Terms nonzero(Source& node) { return transpose(find_nonzero(node.input(0)), {1, 0}); }

Terms compress(Source& node) {
  const Term x = node.has("axis") ? node.input(0) : reshape(node.input(0), {-1});
  return gather(x, reshape(find_nonzero(node.input(1)), {-1}), node.integer("axis", 0));
}

/// Reverses the order of all values, without overflow. It is its own inverse.
Term mirrored(Term x) {
  if (is_float(x.dtype())) return -x;
  return binary(ops::BinaryKind::bitwise_xor, x, cast(x.builder().integer(-1), x.dtype()));
}

/// The values and the indices of the first `count` along the last axis, in order.
Terms best(Term x, Term count, bool largest) {
  const PartialInfo info = PartialInfo::of_rank(x.dtype(), x.rank());
  Terms found = x.builder().add_several(ops::TopK{}, {largest ? x : mirrored(x), count},
                                        {info, info.as(DType::int64)});
  if (!largest) found[0] = mirrored(found[0]);
  return found;
}

Terms top_k(Source& node) {
  node.ignore("sorted");
  const int64_t axis = node.integer("axis", -1);
  const Term count = node.has("k") ? node.builder().integer(node.integer("k")) : node.input(1);
  const Terms found = best(move_axis(node.input(0), axis, -1), count, node.flag("largest", true));
  return {move_axis(found[0], -1, axis), move_axis(found[1], -1, axis)};
}

/// Merges each of `values` into the one of `count` integers that `groups` names.
Term merge_groups(ops::Merge merge, Term count, int64_t initial, Term groups, Term values) {
  Builder& builder = groups.builder();
  const Term blank = fill({count}, builder.integer(initial));
  return builder.add(ops::Scatter{0, merge}, {blank, groups, values}, blank.info());
}

/// The different values of a vector, where each first appears, the index of each element among
/// them, and their counts.
Terms unique_elements(Term elements, bool sorts) {
  Builder& builder = elements.builder();
  const PartialInfo list = PartialInfo::of_rank(DType::int64, 1);

  const Terms found =
      builder.add_several(ops::Unique{}, {elements}, {list.as(elements.dtype()), list});
  Term values = found[0];
  Term groups = found[1];
  const Term count = dimension(values, 0);
  if (sorts) {
    const Terms sorted = best(values, count, /*largest=*/false);
    values = sorted[0];
    groups = gather(merge_groups(ops::Merge::replace, count, 0, sorted[1], iota(count)), groups, 0);
  }
  const Term length = dimension(elements, 0);
  return {values, merge_groups(ops::Merge::min, count, kToEnd, groups, iota(length)), groups,
          merge_groups(ops::Merge::add, count, 0, groups, fill({length}, builder.integer(1)))};
}

Terms unique(Source& node) {
  const Term x = node.input(0);
  const bool sorts = node.flag("sorted", true);
  if (!node.has("axis")) return unique_elements(reshape(x, {-1}), sorts);
  const int64_t axis = node.integer("axis");
  const Term slices = move_axis(x, axis, 0);
  const Term rows = reshape(slices, {dimension(slices, 0), element_count(slices, 1)});
  Terms found = unique_elements(
      node.builder().add(ops::RankRows{}, {rows}, PartialInfo::of_rank(DType::int64, 1)), sorts);
  found[0] = gather(x, found[1], axis);
  return found;
}

Terms suppress_boxes(Source& node) {
  Builder& builder = node.builder();
  const auto or_zero = [&](size_t i, DType dtype) {
    const Term given = node.optional_input(i);
    return given ? given : builder.scalar(0, dtype);
  };
  const Term taken = builder.add(ops::BatchedNms{node.flag("center_point_box")},
                                 {node.input(0), node.input(1), or_zero(2, DType::int64),
                                  or_zero(3, DType::float32), node.optional_input(4)},
                                 PartialInfo::of_rank(DType::int64, 3));
  const Term places = find_nonzero(taken >= 0);
  const Term boxes =
      builder.add(ops::GatherNd{}, {taken, places}, PartialInfo::of_rank(DType::int64, 1));
  return concat({slice(places, {{1, 0, 2}}), unsqueeze(boxes, {1})}, 1);
}

constexpr std::array kSearchOperators = {
    LoweringRule{"Compress", compress}, LoweringRule{"NonMaxSuppression", suppress_boxes},
    LoweringRule{"NonZero", nonzero},   LoweringRule{"TopK", top_k},
    LoweringRule{"Unique", unique},
};

}  // namespace

std::span<const LoweringRule> search_operators() { return kSearchOperators; }

}  // namespace ferrule::onnx
