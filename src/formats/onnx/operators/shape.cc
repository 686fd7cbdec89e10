// Operators that read a shape, or give the same elements another.
#include <algorithm>
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/axes.h"
#include "formats/onnx/source.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/search.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

Terms pass_on(Source& node) { return node.input(0); }

Terms shape(Source& node) {
  return dimensions(node.input(0), node.integer("start", 0), node.integer("end", kMaxRank));
}

Terms size(Source& node) { return element_count(node.input(0)); }

Terms reshape_to(Source& node) {
  const Term x = node.input(0);
  return node.flag("allowzero") ? reshape(x, {node.input(1)})
                                : reshape_keeping_zeros(x, node.input(1));
}

Terms flatten(Source& node) {
  const Term x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  if (x.has_rank() && axis != x.rank()) x.axis(axis);
  const Term columns = element_count(x, axis);
  if (columns.number() > 0.0) return reshape(x, {-1, columns});
  return reshape(x, {element_count(x, 0, axis), columns});
}

/// The positions, among `rank`, that `axes` does not list.
Term other_axes(Term axes, int64_t rank) {
  Builder& builder = axes.builder();
  const Term is_listed =
      scatter_to_axes(fill({dimensions(axes)}, builder.integer(1)), axes, rank, 0);
  const Term found =
      builder.add(ops::NonZero{}, {equal(is_listed, 0)}, {DType::int64, Index{kFree, 1}});
  return reshape(found, {rank - list_length(axes)});
}

Terms drop_axes(Source& node) {
  const Term x = node.input(0);
  const Term axes = node.list("axes", 1);
  if (!axes || axes.fixed_dimension(0) == 0)
    return node.builder().add(ops::Squeeze{}, {x}, x.info().with({}));
  if (const auto known = axes.integers()) return squeeze(x, *known);
  return reshape(x, {gather(dimensions(x), other_axes(axes, x.rank()), 0)});
}

Terms add_axes(Source& node) {
  const Term x = node.input(0);
  const Term axes = node.list("axes", 1);
  if (!axes) fail(ErrorCode::invalid_model, "it has no axes");
  if (const auto known = axes.integers()) return unsqueeze(x, *known);
  const int64_t rank = x.rank() + list_length(axes);
  return reshape(x, {scatter_to_axes(dimensions(x), other_axes(axes, rank), rank, 1)});
}

Terms expand(Source& node) {
  const Term x = node.input(0);
  const Term given = join(node.builder(), {node.input(1)});
  const std::optional<int64_t> length = given.fixed_dimension(0);
  const int64_t rank = x.has_rank() && length ? std::max<int64_t>(x.rank(), *length) : kFree;
  return broadcast_to(x, {node.builder().add(ops::BroadcastShapes{}, {dimensions(x), given},
                                             {DType::int64, Index{rank}})});
}

constexpr std::array kShapeOperators = {
    LoweringRule{"Expand", expand},      LoweringRule{"Flatten", flatten},
    LoweringRule{"Identity", pass_on},

    LoweringRule{"Reshape", reshape_to}, LoweringRule{"Shape", shape},
    LoweringRule{"Size", size},          LoweringRule{"Squeeze", drop_axes},
    LoweringRule{"Unsqueeze", add_axes},
};

}  // namespace

std::span<const LoweringRule> shape_operators() { return kShapeOperators; }

}  // namespace ferrule::onnx
