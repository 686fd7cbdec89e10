#include <fmt/core.h>

#include <utility>

#include "conformance/layers.h"
#include "conformance/recipes.h"
#include "ops/movement/common.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"

namespace ferrule::conformance {
namespace {

using ops::movement::with_axis;
using ops::movement::without_axis;

/// An input of the case's own type, or now and then of any other.
TensorId any_data(Draft& d, const Shape& shape) {
  if (!d.one_in(3)) return d.input(shape);
  const auto dtype = static_cast<DType>(d.integer(0, static_cast<int>(DType::float64)));
  return d.input(d.values({dtype, shape}));
}

DType any_index_type(Draft& d) { return d.pick({DType::int32, DType::int32, DType::int64}); }

/// `axis`, counted from either end.
int either_way(Draft& d, int axis, int rank) { return d.one_in(2) ? axis : axis - rank; }

int below(Draft& d, int64_t limit) { return d.integer(0, static_cast<int>(limit) - 1); }

void concat(Draft& d, bool new_axis) {
  const Shape shape = d.any_shape(new_axis ? 0 : 1, 4);
  const int rank = shape.rank() + (new_axis ? 1 : 0);
  const int axis = below(d, rank);
  std::vector<TensorId> parts = {any_data(d, shape)};
  for (int i = d.integer(0, 3); i > 0; --i) {
    TensorInfo part = d.info(parts[0]);
    if (!new_axis) part.shape = with_axis(without_axis(shape, axis), axis, d.integer(0, 19));
    if (part.dtype == DType::uint8 && part.is_quantized() && d.one_in(2)) {
      part.quantization = d.any_quantization(part.dtype);
    }
    parts.push_back(d.one_in(8) ? parts[0] : d.input_or_constant(d.values(part)));
  }
  d.add_alike(fmt::format("concat {}", axis), ops::Concat{either_way(d, axis, rank), new_axis},
              parts);
}

void split(Draft& d, bool drop_axis) {
  const Shape part = d.any_shape(1, 4);
  const int axis = below(d, part.rank());
  const int count = d.integer(1, 4);
  const TensorId x =
      any_data(d, with_axis(without_axis(part, axis), axis, count * (drop_axis ? 1 : part[axis])));
  const int given = either_way(d, axis, part.rank());
  std::vector<TensorId> inputs = {x};
  if (!drop_axis) inputs.push_back(d.integers({given}));
  d.add(fmt::format("split {}", axis), ops::Split{drop_axis ? given : 0, drop_axis}, inputs,
        std::vector(static_cast<size_t>(count), d.info(x)));
}

void reshapes(Draft& d) {
  const Shape shape = d.any_shape(0, 4);
  const TensorId x = any_data(d, shape);
  const int axis = d.integer(0, shape.rank());
  const TensorId expanded = d.add_alike("expand dims", ops::ExpandDims{},
                                        {x, d.integers({either_way(d, axis, shape.rank() + 1)})});
  const ops::Squeeze squeeze{d.one_in(2) ? std::vector<int64_t>{axis} : std::vector<int64_t>{}};
  reshape(d, d.add_alike("squeeze", squeeze, {expanded}), {-1, shape.back()});
}

/// Reshapes to what it computes from the input's shape, as converted models do.
void shape_chain(Draft& d) {
  const TensorId x = d.input(d.any_shape(2, 4));
  const TensorId shape = d.add("shape", ops::ShapeOf{}, {x}, {{DType::int32}})[0];
  const TensorId first = d.add_alike("gather", ops::Gather{}, {shape, d.integers({0})});
  const TensorId dimensions = d.add_alike("concat", ops::Concat{}, {first, d.integers({-1})});
  d.add_alike("reshape", ops::Reshape{}, {x, dimensions});
}

void slice(Draft& d) {
  const Shape shape = d.any_shape(1, 5);
  const TensorId x = any_data(d, shape);
  const bool computed_begin = d.one_in(4);
  Index begin;
  Index size;
  for (const int64_t dimension : shape) {
    const bool whole = d.one_in(2);
    const int first = whole ? 0 : below(d, dimension);
    const int64_t count = whole ? dimension : 1 + below(d, dimension - first);
    begin.push_back(first);
    size.push_back(first + count == dimension && !computed_begin ? -1 : count);
  }
  const DType dtype = any_index_type(d);
  TensorId start = d.integers(begin, dtype);
  if (computed_begin) start = d.input(Tensor(d.value(start)));
  d.add_alike(fmt::format("slice {} {}", to_string(begin), to_string(size)), ops::Slice{},
              {x, start, d.integers(size, dtype)});
}

void strided_slice(Draft& d) {
  const Shape shape = d.any_shape(1, 5);
  const TensorId x = any_data(d, shape);
  ops::StridedSlice op;
  Index begin;
  Index end;
  Index strides;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto dimension = static_cast<int>(shape[axis]);
    const int stride = d.pick({1, 1, 1, 2, 3, -1, -2});
    const int low = below(d, dimension);
    const int high = d.integer(low, dimension + 1);
    const bool shrinks = stride == 1 && d.one_in(4);
    begin.push_back(stride > 0 ? either_way(d, low, dimension) : high);
    end.push_back(stride > 0 ? high + 1 : low - dimension - 1);
    strides.push_back(stride);
    op.shrink_axis_mask |= uint32_t{shrinks} << axis;
    op.begin_mask |= uint32_t{d.one_in(3)} << axis;
    op.end_mask |= uint32_t{d.one_in(3)} << axis;
  }
  d.add_alike(fmt::format("strided slice {} {} {} masks {} {} {}", to_string(begin), to_string(end),
                          to_string(strides), op.begin_mask, op.end_mask, op.shrink_axis_mask),
              op, {x, d.integers(begin), d.integers(end), d.integers(strides)});
}

void transpose_any(Draft& d) {
  const Shape shape = d.one_in(3) ? d.image_shape() : d.any_shape(0, 6);
  const TensorId x = any_data(d, shape);
  Index order;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    order.push_back(axis);
    std::swap(order[axis], order[d.integer(0, axis)]);
  }
  d.add_alike("transpose " + to_string(order), ops::Transpose{}, {x, d.integers(order)});
}

void pad_any(Draft& d) {
  const Shape shape = d.any_shape(1, 4);
  const TensorId x = any_data(d, shape);
  const int first = below(d, shape.rank());
  const int last = d.integer(first, shape.rank() - 1);
  pad(d, x, first, last, d.one_in(2));
}

void gather(Draft& d) {
  const Shape shape = d.any_shape(1, 4);
  const TensorId x = any_data(d, shape);
  const int axis = below(d, shape.rank());
  const int batch_dims = d.integer(0, axis);
  Index dimensions(std::span(shape.begin(), static_cast<size_t>(batch_dims)));
  for (int i = d.integer(0, 2); i > 0; --i) dimensions.push_back(d.integer(1, 4));
  const auto draw = [&](const Index&) { return below(d, shape[axis]); };
  const TensorId indices =
      d.input_or_constant(d.one_in(2) ? Tensor::generate<int32_t>(Shape(dimensions), draw)
                                      : Tensor::generate<int64_t>(Shape(dimensions), draw));
  d.add_alike(fmt::format("gather {} {}", axis, batch_dims),
              ops::Gather{either_way(d, axis, shape.rank()), batch_dims}, {x, indices});
}

void gather_nd(Draft& d) {
  const Shape shape = d.any_shape(1, 4);
  const TensorId x = any_data(d, shape);
  const Shape dimensions{d.integer(1, 3), d.integer(1, 5), d.integer(1, shape.rank())};
  const auto draw = [&](const Index& at) { return below(d, shape[static_cast<int>(at[2])]); };
  d.add_alike("gather nd", ops::GatherNd{},
              {x, d.input_or_constant(Tensor::generate<int32_t>(dimensions, draw))});
}

}  // namespace

std::vector<Recipe> movement_recipes() {
  using enum Numbers;
  const std::vector widths = {real, int8};
  return {
      {"concat", {real, int8, uint8}, [](Draft& d) { concat(d, false); }},
      {"pack", widths, [](Draft& d) { concat(d, true); }},
      {"split", widths, [](Draft& d) { split(d, false); }},
      {"unpack", widths, [](Draft& d) { split(d, true); }},
      {"reshapes", widths, reshapes},
      {"shape_chain", {real}, shape_chain},
      {"slice", widths, slice},
      {"strided_slice", widths, strided_slice},
      {"transpose", widths, transpose_any},
      {"pad", {real, int8, uint8}, pad_any},
      {"gather", widths, gather},
      {"gather_nd", widths, gather_nd},
  };
}

}  // namespace ferrule::conformance
