#include <algorithm>
#include <bitset>
#include <numeric>

#include "graph/symbolic/rules.h"
#include "ops/control/random.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/blockwise.h"
#include "ops/linear/matmul.h"
#include "ops/movement/by_element.h"
#include "ops/movement/common.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/generate.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/reverse.h"
#include "ops/movement/scatter.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/bfloat16.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/explicit_scales.h"
#include "ops/reduction/normalize.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/reduction/sums.h"
#include "ops/sequence/cached_attention.h"
#include "ops/sequence/recurrent_scan.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_axis.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule {
namespace {

using Prediction = DimsPrediction;

Prediction proved(const Dims& dims) { return {{dims}, true}; }
Prediction predicted(const Dims& dims) { return {{dims}, false}; }

int axis_of(Dim axis, int rank) {
  return static_cast<int>(ops::movement::wrap_axis(guard_value(axis), rank));
}

Dims joined(std::initializer_list<std::span<const Dim>> parts) {
  Dims dims;
  for (const std::span<const Dim> part : parts) {
    for (const Dim dim : part) dims.push_back(dim);
  }
  return dims;
}

std::span<const Dim> before(const Dims& dims, int axis) {
  return {dims.begin(), dims.begin() + axis};
}
std::span<const Dim> from(const Dims& dims, int axis) { return {dims.begin() + axis, dims.end()}; }

Dims with_axis(const Dims& dims, int axis, Dim added) {
  return joined({before(dims, axis), {&added, 1}, from(dims, axis)});
}

Dims without_axes(const Dims& dims, std::bitset<kMaxRank> dropped, bool keeps_ones = false) {
  Dims rest;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if (!dropped[axis] || keeps_ones) rest.push_back(dropped[axis] ? 1 : dims[axis]);
  }
  return rest;
}

/// A dimension of 1 is always a constant, so any two others must be equal.
Dims broadcast(Dims a, const Dims& b) {
  if (a.rank() < b.rank()) return broadcast(b, a);
  for (int axis = 0; axis < b.rank(); ++axis) {
    Dim& dim = a[a.rank() - b.rank() + axis];
    if (dim == 1) dim = b[axis];
    if (b[axis] != 1) guard_equal(dim, b[axis]);
  }
  return a;
}

Prediction broadcast_all(const RuleContext& context) {
  Dims dims;
  for (size_t i = 0; i < context.node.inputs.size(); ++i) dims = broadcast(dims, context.dims(i));
  return proved(dims);
}

Prediction rule(const ops::Select& op, const RuleContext& context) {
  return op.by_rows ? predicted(context.dims(1)) : broadcast_all(context);
}

Prediction rule(const ops::Reshape& op, const RuleContext& context) {
  const std::optional<Elements> wanted =
      op.shape ? Elements(op.shape->begin(), op.shape->end()) : context.elements(1);
  const Dim count = context.dims(0).element_count();
  if (!wanted || count == 0) return {};
  Dims dims = joined({*wanted});
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if (!guard_less(dims[axis], 0)) continue;
    dims[axis] = 1;
    const Dim others = dims.element_count();
    dims[axis] = exact_div(count, others).value_or(floor_div(count, others));
  }
  return {{dims}, op.shape && dims.element_count() == count};
}

Prediction rule(const ops::Squeeze& op, const RuleContext& context) {
  const Dims dims = context.dims(0);
  std::bitset<kMaxRank> dropped;
  for (const int64_t axis : op.axes) dropped[axis_of(axis, dims.rank())] = true;
  for (int axis = 0; op.axes.empty() && axis < dims.rank(); ++axis) dropped[axis] = dims[axis] == 1;
  return proved(without_axes(dims, dropped));
}

Prediction rule(const ops::ExpandDims& /*op*/, const RuleContext& context) {
  const std::optional<Elements> axis = context.elements(1);
  const Dims dims = context.dims(0);
  return axis ? proved(with_axis(dims, axis_of(axis->front(), dims.rank() + 1), 1)) : Prediction{};
}

Prediction rule(const ops::Transpose& /*op*/, const RuleContext& context) {
  const std::optional<Elements> axes = context.elements(1);
  if (!axes) return {};
  const Dims input = context.dims(0);
  Dims dims;
  for (const Dim axis : *axes) dims.push_back(input[axis_of(axis, input.rank())]);
  return proved(dims);
}

Prediction rule(const ops::Concat& op, const RuleContext& context) {
  Dims dims = context.dims(0);
  const bool stacks = op.new_axis || dims.rank() == 0;
  const int along = axis_of(op.axis, dims.rank() + (stacks ? 1 : 0));
  for (size_t i = 1; i < context.node.inputs.size(); ++i) {
    const Dims part = context.dims(i);
    for (int axis = 0; axis < dims.rank(); ++axis) {
      if (axis == along && !stacks) {
        dims[axis] = dims[axis] + part[axis];
      } else {
        guard_equal(dims[axis], part[axis]);
      }
    }
  }
  return predicted(stacks ? with_axis(dims, along, std::ssize(context.node.inputs)) : dims);
}

Prediction rule(const ops::Split& op, const RuleContext& context) {
  const Dims whole = context.dims(0);
  const size_t parts = context.node.outputs.size();
  const std::optional<Elements> given =
      context.has_input(1) ? context.elements(1) : Elements{op.axis};
  if (!given) return {};
  const int axis = axis_of(given->front(), whole.rank());
  if (op.drop_axis) return {std::vector(parts, without_axes(whole, 1U << axis))};
  const std::optional<Elements> sizes =
      context.has_input(2) ? context.elements(2)
                           : Elements(parts, floor_div(whole[axis], static_cast<int64_t>(parts)));
  if (!sizes) return {};
  const Dim total = std::reduce(sizes->begin(), sizes->end());
  Prediction pieces{std::vector(parts, whole)};
  for (size_t i = 0; i < parts; ++i) {
    pieces.outputs[i][axis] = guard_less((*sizes)[i], 0) ? whole[axis] - total - 1 : (*sizes)[i];
  }
  return pieces;
}

Prediction rule(const ops::Slice& /*op*/, const RuleContext& context) {
  const std::optional<Elements> begins = context.elements(1);
  const std::optional<Elements> sizes = context.elements(2);
  if (!sizes) return {};
  Dims dims = context.dims(0);
  for (int axis = 0; axis < dims.rank(); ++axis) {
    const auto entry = static_cast<size_t>(axis);
    if (!guard_less((*sizes)[entry], 0)) {
      dims[axis] = (*sizes)[entry];
    } else if (begins) {
      dims[axis] = dims[axis] - (*begins)[entry];
    } else {
      return {};
    }
  }
  return predicted(dims);
}

/// How many indices one entry of a strided slice takes. A null bound is the axis's own end.
Dim slice_length(Dim dimension, std::optional<Dim> begin, std::optional<Dim> end, int64_t step) {
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = dimension + lowest;
  const auto place = [&](std::optional<Dim> index, Dim otherwise) {
    if (!index) return otherwise;
    constexpr int64_t kPastAnyAxis = 2 * Shape::kMaxElements;
    if (index->is_constant()) index = std::clamp(index->example(), -kPastAnyAxis, kPastAnyAxis);
    return guard_less(*index, 0) ? max(*index + dimension, lowest) : min(*index, highest);
  };
  const Dim distance = step > 0 ? place(end, highest) - place(begin, lowest)
                                : place(begin, highest) - place(end, lowest);
  return ceil_div(max(distance, 0), step > 0 ? step : 0 - Dim(step));
}

Prediction rule(const ops::StridedSlice& op, const RuleContext& context) {
  const std::optional<Elements> begins = context.elements(1);
  const std::optional<Elements> ends = context.elements(2);
  const std::optional<Elements> steps = context.elements(3);
  if (!begins || !ends || !steps || op.end_is_offset || op.ellipsis_mask != 0) return {};
  const Dims input = context.dims(0);
  Dims dims;
  int axis = 0;
  for (size_t entry = 0; entry < begins->size(); ++entry) {
    const auto is_set = [entry](uint32_t mask) { return (mask >> entry & 1U) != 0; };
    const auto bound = [&](uint32_t mask, const Elements& given) {
      return is_set(mask) ? std::nullopt : std::optional(given[entry]);
    };
    if (is_set(op.new_axis_mask)) {
      dims.push_back(1);
    } else if (is_set(op.shrink_axis_mask)) {
      ++axis;
    } else {
      dims.push_back(slice_length(input[axis++], bound(op.begin_mask, *begins),
                                  bound(op.end_mask, *ends), guard_value((*steps)[entry])));
    }
  }
  return predicted(joined({dims, from(input, axis)}));
}

Prediction rule(const ops::Gather& op, const RuleContext& context) {
  const Dims data = context.dims(0);
  const Dims indices = context.dims(1);
  const int axis = axis_of(op.axis, data.rank());
  return predicted(
      joined({before(data, axis), from(indices, axis_of(op.batch_dims, indices.rank())),
              from(data, axis + 1)}));
}

Prediction rule(const ops::GatherNd& /*op*/, const RuleContext& context) {
  const Dims indices = context.dims(1);
  return predicted(joined({before(indices, indices.rank() - 1),
                           from(context.dims(0), static_cast<int>(guard_value(indices.back())))}));
}

/// For an op whose input `i` lists its result's dimensions.
Prediction listed(const RuleContext& context, size_t i) {
  const std::optional<Elements> dims = context.elements(i);
  return dims ? predicted(joined({*dims})) : Prediction{};
}

/// For an op that makes each dimension from its input's and from `count` entries of input 1.
template <typename Combine>
Prediction by_axis(const RuleContext& context, size_t count, const Combine& combine) {
  const std::optional<Elements> entries = context.elements(1);
  if (!entries) return {};
  Dims dims = context.dims(0);
  for (int axis = 0; axis < dims.rank(); ++axis) {
    dims[axis] = combine(dims[axis], &(*entries)[count * static_cast<size_t>(axis)]);
  }
  return predicted(dims);
}

Prediction rule(const ops::Progression& /*op*/, const RuleContext& context) {
  const std::optional<Elements> start = context.elements(0);
  const std::optional<Elements> limit = context.elements(1);
  const std::optional<Elements> step = context.elements(2);
  if (!start || !limit || !step || is_float(context.graph.info(context.node.outputs[0]).dtype) ||
      !guard_less(0, step->front())) {
    return {};
  }
  return predicted({ceil_div(limit->front() - start->front(), step->front())});
}

Prediction reduced(const RuleContext& context, bool keeps_dims) {
  const std::optional<Elements> axes = context.elements(1);
  const Dims dims = context.dims(0);
  if (!axes || dims.rank() == 0) return {};
  std::bitset<kMaxRank> dropped;
  for (const Dim axis : *axes) dropped[axis_of(axis, dims.rank())] = true;
  return proved(without_axes(dims, dropped, keeps_dims));
}

Prediction rule(const ops::FullyConnected& op, const RuleContext& context) {
  Dims dims = context.dims(0);
  const Dims weights = context.dims(1);
  if (!op.keep_dims) return predicted({floor_div(dims.element_count(), weights[1]), weights[0]});
  guard_equal(dims.back(), weights[1]);
  dims[dims.rank() - 1] = weights[0];
  return predicted(dims);
}

Prediction rule(const ops::BlockwiseFullyConnected& op, const RuleContext& context) {
  Dims dims = context.dims(0);
  const Dim channels = context.dims(ops::BlockFormat::kCodes)[0];
  if (!op.keep_dims) return predicted({floor_div(dims.element_count(), op.format.depth), channels});
  guard_equal(dims.back(), op.format.depth);
  dims[dims.rank() - 1] = channels;
  return predicted(dims);
}

Prediction rule(const ops::BlockwiseEmbedding& op, const RuleContext& context) {
  const Dims numbers = context.dims(0);
  return predicted(with_axis(numbers, numbers.rank(), op.format.depth));
}

Prediction rule(const ops::BatchMatMul& op, const RuleContext& context) {
  const Dims a = context.dims(0);
  const Dims b = context.dims(1);
  const auto last_two = [](const Dims& dims, bool swaps) {
    const Dim rows = dims[dims.rank() - 2];
    return swaps ? std::pair(dims.back(), rows) : std::pair(rows, dims.back());
  };
  const auto [rows, left_depth] = last_two(a, op.transpose_left);
  const auto [right_depth, columns] = last_two(b, op.transpose_right);
  guard_equal(left_depth, right_depth);
  const Dims batches =
      broadcast(joined({before(a, a.rank() - 2)}), joined({before(b, b.rank() - 2)}));
  return predicted(joined({batches, Dims{rows, columns}}));
}

Prediction windows(const ops::Window& window, const Dims& image, Dim height, Dim width,
                   Dim channels) {
  const auto count = [&](Dim input, Dim kernel, int64_t stride, int64_t dilation,
                         ops::AxisPadding pad) {
    if (window.padding == Padding::same) return ceil_div(input, stride);
    const Dim room = input + pad.before + pad.after - (kernel - 1) * dilation - 1;
    if (!window.rounds_up) return floor_div(room, stride) + 1;
    return min(ceil_div(room, stride) + 1, ceil_div(input + pad.before, stride));
  };
  return predicted(
      {image[0], count(image[1], height, window.stride.height, window.dilation.height, window.rows),
       count(image[2], width, window.stride.width, window.dilation.width, window.columns),
       channels});
}

/// The channels decide the number of groups, and so how the filter is packed.
Prediction convolved(const ops::Window& window, const RuleContext& context, int channel_axis) {
  const Dims filter = context.dims(1);
  guard_value(context.dims(0)[3]);
  return windows(window, context.dims(0), filter[1], filter[2], filter[channel_axis]);
}

Prediction rule(const ops::TransposeConv& op, const RuleContext& context) {
  const Dims image = context.dims(0);
  guard_equal(image[3], context.dims(1)[3]);
  if (!op.tail) return listed(context, 2);
  return predicted({image[0], (image[1] - 1) * op.window.stride.height + op.tail->height,
                    (image[2] - 1) * op.window.stride.width + op.tail->width, context.dims(1)[0]});
}

/// Right for the usual scales, which are whole numbers or their inverses.
Dim scaled(Dim dim, float scale) {
  const auto whole = [](float number) { return static_cast<int64_t>(std::min(number, 0x1p31F)); };
  return scale >= 1 ? dim * whole(scale) : floor_div(dim, whole(std::round(1 / scale)));
}

Prediction rule(const ops::ResizeImage& op, const RuleContext& context) {
  const Dims image = context.dims(0);
  const std::optional<Elements> size =
      context.has_input(1)
          ? context.elements(1)
          : Elements{scaled(image[1], op.height_scale), scaled(image[2], op.width_scale)};
  return size ? predicted({image[0], (*size)[0], (*size)[1], image[3]}) : Prediction{};
}

Prediction rule(const ops::ResizeAxis& op, const RuleContext& context) {
  Dims dims = context.dims(0);
  const std::optional<Elements> size = context.has_input(1) ? context.elements(1) : std::nullopt;
  if (size) dims[op.axis] = size->front();
  return predicted(dims);  // Without a size, that axis is mispredicted and becomes a symbol.
}

Prediction rule(const ops::RecurrentScan& /*op*/, const RuleContext& context) {
  const Dims sums = context.dims(ops::RecurrentScan::kSums);
  const Dim width = context.dims(ops::RecurrentScan::kWeights)[1];
  Prediction results{std::vector(context.node.outputs.size(), Dims{sums[1], width})};
  results.outputs[0] = {sums[0], sums[1], width};
  return results;
}

Prediction rule(const ops::CachedAttention& op, const RuleContext& context) {
  using Op = ops::CachedAttention;
  const Dims queries = context.dims(Op::kQueries);
  const std::optional<Elements> total = context.elements(Op::kTotal);
  const Dim width =
      floor_div(queries[2], op.heads + (context.has_input(Op::kKeys) ? 0 : 2 * op.key_heads));
  const Dim past = context.has_input(Op::kPastKeys) ? context.dims(Op::kPastKeys)[2] : 0;
  const Dims cache{queries[0], op.key_heads, total ? max(past, total->front()) : past, width};
  return {{{queries[0], queries[1], width * op.heads}, cache, cache}};
}

template <typename... Types>
std::optional<Prediction> apply_own_rule(const RuleContext& context) {
  std::optional<Prediction> found;
  const auto apply = [&](const auto* op) {
    if (op != nullptr) found = rule(*op, context);
  };
  (apply(context.node.op.as<Types>()), ...);
  return found;
}

}  // namespace

DimsPrediction predict_dims(const RuleContext& context) {
  using namespace ops;  // NOLINT(google-build-using-namespace)
  const Op& op = context.node.op;
  if (op.is<Unary, Convert, Softmax, LogSoftmax, L2Normalize, WidenBfloat16, ZerosLike>()) {
    return proved(context.dims(0));
  }
  if (op.is<Binary, Compare>()) return broadcast_all(context);
  if (op.is<DynamicQuantize>()) return {{context.dims(0), {}, {}}, true};
  if (op.is<ShapeOf>()) return proved(context.graph.info(context.node.outputs[0]).shape);
  if (op.is<AddN, CumulativeSum, Running, Reverse, ReverseSequence, Scatter, UpdateSlice>()) {
    return predicted(context.dims(0));
  }
  if (op.is<GatherElements>()) return predicted(context.dims(1));
  if (op.is<Fill, RandomValues>()) return listed(context, 0);
  if (op.is<BroadcastTo>()) return listed(context, 1);
  if (op.is<Tile>()) return by_axis(context, 1, [](Dim dim, const Dim* n) { return dim * *n; });
  if (op.is<Dilate>()) {
    return by_axis(context, 1, [](Dim dim, const Dim* gap) { return (dim - 1) * *gap + 1; });
  }
  if (op.is<Pad, MirrorPad>()) {
    return by_axis(context, 2, [](Dim dim, const Dim* pad) { return dim + pad[0] + pad[1]; });
  }
  if (const auto* reduce = op.as<Reduce>()) return reduced(context, reduce->keep_dims);
  if (op.is<ArgMax>()) return reduced(context, /*keeps_dims=*/false);
  if (const auto* conv = op.as<Conv>()) return convolved(conv->window, context, 0);
  if (const auto* conv = op.as<DepthwiseConv>()) return convolved(conv->window, context, 3);
  if (const auto* pool = op.as<Pool>()) {
    const Dims image = context.dims(0);
    return windows(pool->window, image, pool->size.height, pool->size.width, image[3]);
  }
  return apply_own_rule<BatchMatMul, BlockwiseEmbedding, BlockwiseFullyConnected, CachedAttention,
                        Concat, ExpandDims, FullyConnected, Gather, GatherNd, Progression,
                        RecurrentScan, Reshape, ResizeAxis, ResizeImage, Select, Slice, Split,
                        Squeeze, StridedSlice, Transpose, TransposeConv>(context)
      .value_or(Prediction{});
}

}  // namespace ferrule
