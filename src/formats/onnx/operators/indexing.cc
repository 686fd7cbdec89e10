// Operators that read or write at given indices.
#include <algorithm>
#include <array>
#include <cmath>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/axes.h"
#include "formats/onnx/source.h"
#include "ops/movement/by_element.h"
#include "ops/movement/gather.h"
#include "ops/movement/reshape.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// The indices of `axis` of `x`, as a tensor of `rank` whose other dimensions are 1.
Term coordinates(Term x, int64_t axis, int64_t rank) {
  IntList shape(static_cast<size_t>(rank), 1);
  shape[static_cast<size_t>(axis)] = dimension(x, axis);
  return reshape(iota(dimension(x, axis)), shape);
}

/// The dimension that `index` picks from `list`, if `list` is the shape of a tensor and that
/// dimension is fixed.
std::optional<int64_t> picked_dimension(Term list, Term index) {
  const Node* producer = list.builder().producer(list);
  const std::optional<double> axis = index.number();
  if (producer == nullptr || !producer->op.is<ops::ShapeOf>() || !axis ||
      std::abs(*axis) > kMaxRank) {
    return std::nullopt;
  }
  return Term(list.builder(), producer->inputs[0]).fixed_dimension(static_cast<int64_t>(*axis));
}

Terms take(Source& node) {
  const Term x = node.input(0);
  const Term indices = node.input(1);
  const int64_t axis = node.integer("axis", 0);
  // Branches and attributes often depend on a fixed dimension of a tensor that has free ones too.
  if (const auto fixed = picked_dimension(x, indices); fixed && x.axis(axis) == 0) {
    return reshape(node.builder().integer(*fixed), {dimensions(indices)});
  }
  return gather(x, wrap_negative_indices(indices, dimension(x, axis)), axis);
}

Terms take_elements(Source& node) {
  return gather_elements(node.input(0), node.input(1), node.integer("axis", 0));
}

Terms take_slices(Source& node) {
  const Term x = node.input(0);
  const Term given = node.input(1);
  const int64_t batch_axes = node.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= std::min(x.rank(), given.rank())) {
    fail(ErrorCode::invalid_model, "its batch_dims is {}, and its inputs have {} and {} axes",
         batch_axes, x.rank(), given.rank());
  }
  const Term depth = dimension(given, -1);
  std::vector<Term> columns;
  columns.reserve(static_cast<size_t>(batch_axes) + 1);
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    columns.push_back(
        broadcast_to(coordinates(x, axis, given.rank()), {dimensions(given, 0, -1), 1}));
  }
  columns.push_back(
      wrap_negative_indices(given, slice(dimensions(x, batch_axes), {{0, 0, depth}})));
  PartialInfo info{x.dtype()};
  if (const auto fixed = given.fixed_dimension(-1)) {
    info = PartialInfo::of_rank(x.dtype(), given.rank() - 1 + x.rank() - batch_axes - *fixed);
  }
  return node.builder().add(ops::GatherNd{}, {x, concat(columns, -1)}, info);
}

Term scatter(const ops::Scatter& op, Term x, Term indices, Term updates) {
  DType wide = x.dtype();
  if (op.merge != ops::Merge::replace && dtype_size(wide) < 8 && wide != DType::float32) {
    wide = wide == DType::float16 ? DType::float32 : DType::int64;
  }
  return cast(x.builder().add(op, {cast(x, wide), indices, cast(updates, wide)}, x.info().as(wide)),
              x.dtype());
}

Term put(Source& node, std::optional<int> axis) {
  constexpr size_t kMean = 5;
  const size_t merge = node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const Term x = node.input(0);
  const Term indices = node.input(1);
  const Term updates = node.input(2);
  if (merge != kMean) return scatter({axis, static_cast<ops::Merge>(merge)}, x, indices, updates);

  if (x.dtype() == DType::uint64)
    fail(ErrorCode::unsupported, "a mean of uint64 is not implemented");
  const DType wide = is_float(x.dtype()) ? DType::float64 : DType::int64;
  const ops::Scatter add{axis, ops::Merge::add};
  const Term one = node.builder().scalar(1, wide);
  const Term totals = scatter(add, cast(x, wide), indices, cast(updates, wide));
  const Term counts =
      scatter(add, fill({dimensions(x)}, one), indices, fill({dimensions(updates)}, one));
  return cast(is_float(wide) ? totals / counts : floor_div(totals, counts), x.dtype());
}

Terms put_elements(Source& node) { return put(node, node.input(0).axis(node.integer("axis", 0))); }

Terms put_slices(Source& node) { return put(node, std::nullopt); }

Terms update_cache(Source& node) {
  const Term cache = node.input(0);
  const Term update = node.input(1);
  const int axis = cache.axis(node.integer("axis", -2));
  Term places = coordinates(update, axis, cache.rank());
  if (const Term starts = node.optional_input(2)) {
    places = places +
             reshape(starts, {-1, std::vector<int64_t>(static_cast<size_t>(cache.rank() - 1), 1)});
  }
  if (node.choice("mode", {"linear", "circular"}) == 1)
    places = floor_mod(places, dimension(cache, axis));
  return scatter({axis}, cache, broadcast_to(places, {dimensions(update)}), update);
}

/// Each of `outer` times `size`, plus each of `inner`, as one list.
Term nest(Term outer, Term size, Term inner) {
  return reshape(unsqueeze(outer * size, {1}) + inner, {-1});
}

/// Adds columns of patches, [N, C * patch, places], back into an image.
Terms fold_patches(Source& node) {
  Builder& builder = node.builder();
  const Term x = node.input(0);
  const Term image = node.input(1);
  const Term patch = node.input(2);
  const auto count = static_cast<size_t>(list_length(image));
  const std::vector<int64_t> dilations = node.integers("dilations", std::vector<int64_t>(count, 1));
  const std::vector<int64_t> strides = node.integers("strides", std::vector<int64_t>(count, 1));
  const std::vector<int64_t> pads = node.integers("pads", std::vector<int64_t>(2 * count, 0));
  if (dilations.size() != count || strides.size() != count || pads.size() != 2 * count) {
    fail(ErrorCode::invalid_model, "its dilations, strides and pads do not fit {} axes", count);
  }
  // Positions in the padded image: of each element of a patch, and of each patch.
  Term offsets = builder.integers({0});
  Term corners = offsets;
  IntList padded;
  std::vector<AxisSlice> slices;
  for (size_t i = 0; i < count; ++i) {
    const auto axis = static_cast<int64_t>(i);
    const Term before = builder.integer(pads[i]);
    const Term end = pick(image, 0, axis) + before;
    const Term size = end + builder.integer(pads[count + i]);
    const Term taps = pick(patch, 0, axis);
    const Term dilation = builder.integer(dilations[i]);
    const Term stride = builder.integer(strides[i]);
    offsets = nest(offsets, size, iota(taps) * dilation);
    corners = nest(corners, size, iota((size - (taps - 1) * dilation - 1) / stride + 1) * stride);
    padded.emplace_back(size);
    slices.push_back({axis + 2, before, end});
  }
  const Term places = nest(offsets, builder.integer(1), corners);
  const Term planes = join(builder, {dimension(x, 0), dimension(x, 1) / dimension(offsets, 0)});
  const Term values = reshape(x, {planes, dimension(places, 0)});
  const Term sizes = join(builder, padded);
  const Term zeros = fill({planes, reduce(ops::ReduceKind::prod, sizes, {0}, false)},
                          builder.scalar(0, x.dtype()));
  const Term sums =
      scatter({2, ops::Merge::add}, zeros, broadcast_to(places, {dimensions(values)}), values);
  return slice(reshape(sums, {planes, sizes}), slices);
}

constexpr std::array kIndexingOperators = {
    LoweringRule{"Col2Im", fold_patches},          LoweringRule{"Gather", take},
    LoweringRule{"GatherElements", take_elements}, LoweringRule{"GatherND", take_slices},
    LoweringRule{"Scatter", put_elements},         LoweringRule{"ScatterElements", put_elements},
    LoweringRule{"ScatterND", put_slices},         LoweringRule{"TensorScatter", update_cache},
};

}  // namespace

std::span<const LoweringRule> indexing_operators() { return kIndexingOperators; }

}  // namespace ferrule::onnx
