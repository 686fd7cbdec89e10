// Rewrites 3-D convolutions and pools as 2-D ones. No backend has kernels for volumes, but a volume
// can be treated as a batch of images, for which every backend has them. Other pools over
// any number of axes become 2-D ones here too, once the shapes show that their windows are regular.
#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "ops/elementwise/binary.h"
#include "ops/movement/common.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/conv3d.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/pool_nd.h"
#include "passes/replacement.h"

namespace ferrule::passes {
namespace {

/// Each tap along the depth becomes a few nodes.
constexpr int64_t kMostDepthTaps = 32;

Dims with_depth(const Dims& volume, int64_t depth) {
  return {volume[0], depth, volume[2], volume[3], volume[4]};
}

/// The part of a filter [KD, KH, KW, C, M] at one depth, as [M, KH, KW, C].
TensorId filter_at(Rewriter& rewriter, TensorId id, int64_t tap) {
  const Shape shape = rewriter.shape(id);
  const TensorInfo info{DType::float32, {shape[4], shape[1], shape[2], shape[3]}};
  const std::string method = fmt::format("filter at depth {}", tap);
  return rewriter.derive(method, info, {&id, 1}, [=](std::span<const Tensor* const> sources) {
    const Tensor& filter = *sources[0];
    const int64_t terms = shape.product(1, 4);
    Tensor part(info);
    const std::array<ops::movement::CopyAxis, 2> loops{
        {{shape[4], terms, 1}, {terms, 1, shape[4]}}};
    ops::movement::copy_strided(
        part.mutable_bytes().data(),
        ops::movement::element_at(filter.bytes().data(), tap * terms * shape[4], DType::float32),
        loops, DType::float32);
    return part;
  });
}

/// Emits one 2-D convolution for each filter tap along the depth, over the images that the tap
/// reads, and adds up the results.
void flatten_convolution(Rewriter& rewriter, const Node& node) {
  const auto& conv = node.op.get<ops::Conv3d>();
  const Dims input = rewriter.dims(node.inputs[0]);
  const Dims output = rewriter.dims(node.outputs[0]);
  guard_value(input[1]);  // The depth decides the padding and the slices.
  guard_value(input[4]);
  const ops::WindowAxis z = conv.place(input.example(), rewriter.shape(node.inputs[1]))[0];
  const int64_t span = (z.output - 1) * z.stride + 1;
  const int64_t depth = std::max(span + z.dilated_kernel() - 1, z.pad_before + z.input);
  // Padding is copied here, so it must not be most of the volume.
  if (z.kernel > kMostDepthTaps || depth > 3 * z.input + kMostDepthTaps) return;

  Replacement nodes(rewriter, node);
  TensorId volume = node.inputs[0];
  const Dims padded = with_depth(input, depth);
  if (depth > z.input) {
    const std::array<int64_t, 10> amounts{0, 0, z.pad_before, depth - z.pad_before - z.input};
    volume = nodes.add(ops::Pad{}, {volume, rewriter.add_integers(amounts, Shape{5, 2})}, padded);
  }
  const Dims images{input[0] * z.output, input[2], input[3], input[4]};
  const Dims results{images[0], output[2], output[3], output[4]};
  TensorId total = TensorId::none;
  for (int64_t tap = 0; tap < z.kernel; ++tap) {
    const int64_t first = tap * z.dilation;
    const TensorId slice = nodes.add(
        ops::StridedSlice{.end_mask = 0b11101},
        {volume, nodes.integers({0, first, 0, 0, 0}), nodes.integers({0, first + span, 0, 0, 0}),
         nodes.integers({1, z.stride, 1, 1, 1})},
        with_depth(input, z.output));
    std::vector inputs{nodes.reshape(slice, images), filter_at(rewriter, node.inputs[1], tap)};
    if (tap == 0 && node.inputs.size() > 2) inputs.push_back(node.inputs[2]);
    const Activation last = tap + 1 == z.kernel ? conv.activation : Activation::none;
    const TensorId part =
        nodes.add(ops::Conv{conv.image_window(), tap == 0 ? last : Activation::none},
                  std::move(inputs), results);
    total = tap == 0 ? part
                     : nodes.add(ops::Binary{ops::BinaryKind::add, last}, {part, total}, results);
  }
  nodes.finish(reshape_to(output), {total});
}

/// `pool` with a plain window on each adaptive axis that is divided evenly.
ops::PoolNd with_regular_windows(ops::PoolNd pool, const Dims& input) {
  int position = 2;
  for (ops::PoolNd::Axis& axis : pool.axes) {
    const Dim dim = input[position++];
    if (axis.adaptive_count == 0) continue;
    const Dim part = floor_div(dim, axis.adaptive_count);
    if (!guard_equal(part * axis.adaptive_count, dim)) continue;
    const auto size = static_cast<int32_t>(guard_value(part));
    axis = {.size = size, .stride = size};
  }
  return pool;
}

bool is_separable(const ops::PoolNd& pool) {
  const auto is_plain = [&](const ops::PoolNd::Axis& axis) {
    return axis.adaptive_count == 0 && axis.dilation == 1 &&
           std::max(axis.explicit_padding.before, axis.explicit_padding.after) < axis.size &&
           (!pool.counts_padding ||
            (pool.padding == Padding::valid && axis.explicit_padding == ops::AxisPadding{}));
  };
  return (pool.axes.size() == 2 || pool.axes.size() == 3) && pool.kind != ops::PoolNdKind::norm &&
         std::ranges::all_of(pool.axes, is_plain);
}

ops::Pool pool_along(const ops::PoolNd& pool, const ops::PoolNd::Axis& y,
                     const ops::PoolNd::Axis& x) {
  return {.kind = pool.kind == ops::PoolNdKind::max ? ops::PoolKind::max : ops::PoolKind::average,
          .size = {y.size, x.size},
          .window = {.stride = {y.stride, x.stride},
                     .padding = pool.padding,
                     .rows = y.explicit_padding,
                     .columns = x.explicit_padding,
                     .rounds_up = pool.rounds_up,
                     .pads_first = pool.pads_first}};
}

void pool_channels_last(Rewriter& rewriter, const Node& node, const ops::PoolNd& pool) {
  const auto channels_last = [&](TensorId id) {
    const Dims dims = rewriter.dims(id);
    return Dims{dims[0], dims[2], dims[3], dims[1]};
  };
  Replacement nodes(rewriter, node);
  TensorId x = nodes.add(ops::Transpose{}, {node.inputs[0], nodes.integers({0, 2, 3, 1})},
                         channels_last(node.inputs[0]));
  x = nodes.add(pool_along(pool, pool.axes[0], pool.axes[1]), {x}, channels_last(node.outputs[0]));
  nodes.finish(ops::Transpose{}, {x, nodes.integers({0, 3, 1, 2})});
}

/// Pools each image, and then pools along the depth with each whole image as one row.
void flatten_pool(Rewriter& rewriter, const Node& node, const ops::PoolNd& pool) {
  const Dims input = rewriter.dims(node.inputs[0]);
  const Dims output = rewriter.dims(node.outputs[0]);
  const Dim batch = input[0];
  const Dim channels = input[1];
  const Dim pixels = output[3] * output[4];
  Replacement nodes(rewriter, node);
  TensorId x = nodes.add(ops::Transpose{}, {node.inputs[0], nodes.integers({0, 2, 3, 4, 1})},
                         {batch, input[2], input[3], input[4], channels});
  x = nodes.reshape(x, {batch * input[2], input[3], input[4], channels});
  x = nodes.add(pool_along(pool, pool.axes[1], pool.axes[2]), {x},
                {batch * input[2], output[3], output[4], channels});
  x = nodes.reshape(x, {batch, input[2], pixels, channels});
  x = nodes.add(pool_along(pool, pool.axes[0], {}), {x}, {batch, output[2], pixels, channels});
  x = nodes.reshape(x, {batch, output[2], output[3], output[4], channels});
  nodes.finish(ops::Transpose{}, {x, nodes.integers({0, 4, 1, 2, 3})});
}

/// Whether the input and output are not empty, and are small enough for the int32 attributes of the
/// new nodes.
bool fits_int32_attributes(const Rewriter& rewriter, const Node& node) {
  return std::ranges::all_of(std::array{node.inputs[0], node.outputs[0]}, [&](TensorId id) {
    const Dim count = rewriter.dims(id).element_count();
    return count != 0 && guard_less(count, int64_t{1} << 28);
  });
}

}  // namespace

void flatten_volume_pools(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    const auto* given = node->op.as<ops::PoolNd>();
    if (given == nullptr || node->outputs.size() != 1 || !fits_int32_attributes(rewriter, *node)) {
      continue;
    }
    const ops::PoolNd pool = with_regular_windows(*given, rewriter.dims(node->inputs[0]));
    if (!is_separable(pool)) continue;
    (pool.axes.size() == 2 ? pool_channels_last : flatten_pool)(rewriter, *node, pool);
  }
}

void flatten_volume_convolutions(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    const auto* conv = node->op.as<ops::Conv3d>();
    if (conv != nullptr && !conv->transposed && rewriter.constant(node->inputs[1]) != nullptr &&
        fits_int32_attributes(rewriter, *node)) {
      flatten_convolution(rewriter, *node);
    }
  }
}

}  // namespace ferrule::passes
