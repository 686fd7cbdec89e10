// Convolutions and pools.
#include <algorithm>
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/lowering/window_axis.h"
#include "formats/onnx/layers.h"
#include "ops/movement/scatter.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)
using ops::PoolNdKind;

/// `kernel_shape` only repeats the filter's dimensions.
void check_kernel_shape(Source& node, Term filter) {
  int64_t axis = 2;
  for (const int64_t dimension : node.integers("kernel_shape")) {
    if (filter.fixed_dimension(axis++).value_or(dimension) != dimension) {
      fail(ErrorCode::invalid_model, "its kernel_shape is not that of its filter");
    }
  }
}

Terms conv(Source& node) {
  return convolve_as(node, node.input(0), node.input(1), node.optional_input(2));
}

Terms conv_transpose(Source& node) {
  const Term x = node.input(0);
  check_kernel_shape(node, node.input(1));
  TransposedSize output_size{node.integers("output_padding"), node.integers("output_shape")};
  // Some exporters list the batch and the channels too.
  std::vector<int64_t>& dimensions = output_size.output_dimensions;
  if (std::ssize(dimensions) == x.rank() && x.rank() > 2)
    dimensions.erase(dimensions.begin(), dimensions.begin() + 2);
  return convolve_transposed(x, node.input(1), node.optional_input(2), read_window(node),
                             node.integer("group", 1), output_size);
}

Terms causal_conv(Source& node) {
  const Term x = node.input(0);
  const Term filter = node.input(1);
  const int64_t dilation = per_axis({node.integer("dilation", 1)}, 1, 1, "dilations")[0];
  const std::optional<int64_t> channels = filter.fixed_dimension(0);
  if (!channels) fail(ErrorCode::unsupported, "the shape of its filter is not fixed");
  const Term history = (dimension(filter, 2) - 1) * node.builder().integer(dilation);
  const Term past = node.optional_input(3);
  const Term whole = past ? concat({past, x}, 2) : pad(x, {0, 0, 0, 0, history, 0});
  const Term state = slice(whole, {{2, dimension(x, 2)}});
  const bool activates = node.choice("activation", {"none", "silu", "swish"}) != 0;
  const Term bias = node.optional_input(2);
  // No window fits the history alone, so an input that may be empty is padded to give one extra
  // result, which is then dropped.
  const bool may_be_empty = x.fixed_dimension(2).value_or(0) == 0;
  Term sums = convolve(widen(whole), widen(filter), bias ? widen(bias) : bias,
                       {.dilations = {dilation}, .after = {may_be_empty ? 1 : 0}}, *channels);
  if (may_be_empty) sums = slice(sums, {{2, 0, -1}});
  return {cast(activates ? sums * logistic(sums) : sums, x.dtype()), state};
}

Terms max_pool(Source& node) {
  const Pooling pooling = pooling_of(node, PoolNdKind::max);
  const bool column_major = node.flag("storage_order");
  if (node.wants(1)) return max_pool_with_positions(node.input(0), pooling, column_major);
  return pool(node.input(0), pooling);
}

Terms max_pool_channels_last(Source& node) {
  return channels_last(pool(channels_first(node.input(0)), pooling_of(node, PoolNdKind::max)));
}

Terms average_pool(Source& node) {
  const Pooling pooling = pooling_of(node, PoolNdKind::average);
  // ONNX's reference counts what a last window covers beyond the padding. PyTorch and ONNX Runtime
  // do not, and Ferrule follows them. PyTorch has no dilated average pool, so that case is refused.
  const auto is_dilated = [](int64_t dilation) { return dilation > 1; };
  if (pooling.rounds_up && pooling.counts_padding &&
      std::ranges::any_of(pooling.window.dilations, is_dilated)) {
    fail(ErrorCode::unsupported,
         "it is dilated and has both ceil_mode and count_include_pad, on which runtimes disagree");
  }
  return pool(node.input(0), pooling);
}

float exponent_of(Source& node) {
  const int64_t exponent = node.integer("p", 2);
  if (exponent < 1) fail(ErrorCode::invalid_model, "its p is {} and must be positive", exponent);
  return static_cast<float>(exponent);
}

Terms lp_pool(Source& node) {
  Pooling pooling = pooling_of(node, PoolNdKind::norm);
  pooling.exponent = exponent_of(node);
  return pool(node.input(0), pooling);
}

template <PoolNdKind kKind>
Terms global(Source& node) {
  return global_pool(node.input(0), kKind, kKind == PoolNdKind::norm ? exponent_of(node) : 2);
}

Terms max_unpool(Source& node) {
  const Term x = node.input(0);
  const size_t count = spatial_rank(x);
  const std::vector<int32_t> sizes =
      per_axis(node.integers("kernel_shape"), count, 1, "window dimensions");
  IntList parts = {dimensions(x, 0, 2)};
  for (const AxisWindow& axis_window : axis_windows_of(read_window(node), count)) {
    const size_t i = parts.size() - 1;
    parts.emplace_back((dimension(x, static_cast<int64_t>(i) + 2) - 1) * axis_window.stride +
                       (sizes[i] - axis_window.padding.before - axis_window.padding.after));
  }
  if (const Term given = node.optional_input(2)) parts = {given};
  Builder& builder = node.builder();
  const Term total = reduce(ops::ReduceKind::prod, join(builder, parts), {0}, true);
  const Term values = reshape(widen(x), {-1});
  const Term flat =
      builder.add(ops::SparseToDense{},
                  {reshape(node.input(1), {-1}), total, values, builder.scalar(0, values.dtype())},
                  PartialInfo::of_rank(values.dtype(), 1));
  return cast(reshape(flat, parts), x.dtype());
}

constexpr std::array kWindowOperators = {
    LoweringRule{"AveragePool", average_pool},
    LoweringRule{"CausalConvWithState", causal_conv},
    LoweringRule{"Conv", conv},
    LoweringRule{"ConvTranspose", conv_transpose},
    LoweringRule{"GlobalAveragePool", global<PoolNdKind::average>},
    LoweringRule{"GlobalLpPool", global<PoolNdKind::norm>},
    LoweringRule{"GlobalMaxPool", global<PoolNdKind::max>},
    LoweringRule{"LpPool", lp_pool},
    LoweringRule{"MaxPool", max_pool},
    LoweringRule{"MaxUnpool", max_unpool},
    LoweringRule{"com.microsoft.NhwcMaxPool", max_pool_channels_last},
};

}  // namespace

WindowOptions read_window(Source& node) {
  const size_t mode = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  WindowOptions window{node.integers("strides"), node.integers("dilations")};
  const std::vector<int64_t> pads = node.integers("pads");
  if (mode == 1 || mode == 2) {
    window.auto_pad = mode == 1 ? AutoPad::same_upper : AutoPad::same_lower;
  } else if (mode != 3) {
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    window.before.assign(pads.begin(), middle);
    window.after.assign(middle, pads.end());
  }
  return window;
}

Term convolve_as(Source& node, Term x, Term filter, Term bias) {
  check_kernel_shape(node, filter);
  return convolve(x, filter, bias, read_window(node), node.integer("group", 1));
}

Pooling pooling_of(Source& node, PoolNdKind kind) {
  return {.kind = kind,
          .size = node.integers("kernel_shape"),
          .window = read_window(node),
          .rounds_up = node.flag("ceil_mode"),
          .counts_padding = kind == PoolNdKind::average && node.flag("count_include_pad")};
}

std::span<const LoweringRule> window_operators() { return kWindowOperators; }

}  // namespace ferrule::onnx
