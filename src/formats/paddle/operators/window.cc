// Convolutions and pools.
#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "formats/lowering/windows.h"
#include "formats/paddle/source.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;
using Numbers = std::vector<int64_t>;
using ops::PoolNdKind;

size_t spatial_axes(Term x) { return static_cast<size_t>(x.rank() - 2); }

/// Refuses numbers that would overflow in sums, which are 32 bits in Paddle.
Numbers per_axis(Source& source, Names names, size_t count, int64_t otherwise) {
  Numbers numbers = source.integers(names, Numbers(count, otherwise));
  if (numbers.empty()) numbers.resize(count, otherwise);
  const auto fits = [](int64_t n) { return n >= 0 && n <= std::numeric_limits<int32_t>::max(); };
  if (numbers.size() != count || !std::ranges::all_of(numbers, fits)) {
    fail(ErrorCode::invalid_model, "{} must be {} numbers from 0 to 2^31", names, count);
  }
  return numbers;
}

WindowOptions read_window(Source& source, size_t axes) {
  enum Algorithm : size_t { kExplicit, kSame };
  WindowOptions window{per_axis(source, "strides", axes, 1), per_axis(source, "dilations", axes, 1),
                       Numbers(axes), Numbers(axes)};
  const bool in_pairs = source.integers("paddings").size() == 2 * axes;
  const size_t algorithm = source.choice("padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  if (algorithm == kSame) {
    // Paddle does drop the dilation here.
    return {.strides = window.strides, .auto_pad = AutoPad::same_upper};
  }
  if (algorithm != kExplicit) return window;
  const Numbers paddings = per_axis(source, "paddings", in_pairs ? 2 * axes : axes, 0);
  for (size_t i = 0; i < axes; ++i) {
    window.before[i] = paddings[in_pairs ? 2 * i : i];
    window.after[i] = paddings[in_pairs ? 2 * i + 1 : i];
  }
  return window;
}

Terms convolution(Source& source) {
  const Term x = source.image("Input");
  const WindowOptions window = read_window(source, spatial_axes(x));
  return source.in_own_layout(
      convolve(x, source.input("Filter"), {}, window, source.integer("groups", 1)));
}

Terms transposed_convolution(Source& source) {
  const Term x = source.image("Input");
  const Term filter = source.input("Filter");
  const size_t axes = spatial_axes(x);
  WindowOptions window = read_window(source, axes);
  const bool same = std::exchange(window.auto_pad, AutoPad::none) != AutoPad::none;
  const IntList size = source.list("output_size");
  if (!size.empty() && size.size() != axes) {
    fail(ErrorCode::invalid_model, "output_size must be {} numbers", axes);
  }
  TransposedSize output_size{.output_padding = per_axis(source, "output_padding", axes, 0)};
  // `output_size` picks one of the sizes that the stride allows, so the largest is computed and
  // then cropped.
  for (size_t i = 0; i < size.size(); ++i) output_size.output_padding[i] = window.strides[i] - 1;
  Term y = convolve_transposed(x, filter, {}, window, source.integer("groups", 1), output_size);

  std::vector<AxisSlice> crops;
  std::vector<AxisSlice> ends;
  for (size_t i = 0; i < axes; ++i) {
    const auto axis = static_cast<int64_t>(i + 2);
    if (!size.empty()) ends.push_back({axis, 0, size[i]});
    if (!same) continue;
    // What a forward convolution would add to this input, not to the output.
    const Term stride = source.builder().integer(window.strides[i]);
    const Term total =
        maximum(dimension(filter, axis) - floor_mod(dimension(x, axis) - 1, stride) - 1, 0);
    crops.push_back({axis, total / 2, dimension(y, axis) - (total - total / 2)});
  }
  return source.in_own_layout(slice(slice(y, crops), ends));
}

/// Adapts `pooling` to two edge cases in which Paddle's pools differ from lowering::pool().
void adapt_edges(Pooling& pooling) {
  WindowOptions& window = pooling.window;
  const auto refuse = [] {
    fail(ErrorCode::unsupported, "with exclusive = false, this padding is not implemented");
  };
  if (window.auto_pad != AutoPad::none) {
    // Paddle's divisor takes the padding at the end to be as wide as that at the start.
    for (size_t i = 0; i < pooling.size.size() && pooling.counts_padding; ++i) {
      if (window.strides[i] != 1 || pooling.size[i] % 2 == 0) refuse();
    }
    pooling.rounds_up = false;
    return;
  }
  if (pooling.counts_padding && window.before != window.after) refuse();
  // When rounding up, Paddle keeps a last window even if that starts past the input.
  bool may_start_outside = false;
  for (size_t i = 0; i < pooling.size.size() && pooling.rounds_up; ++i) {
    may_start_outside |= window.strides[i] + window.after[i] > pooling.size[i];
  }
  if (!may_start_outside) return;
  if (pooling.counts_padding) refuse();
  for (size_t i = 0; i < pooling.size.size(); ++i) window.after[i] += window.strides[i] - 1;
  pooling.rounds_up = false;
}

Terms pool_of_kind(Source& source, PoolNdKind kind) {
  const Term x = source.image("X");
  const size_t axes = spatial_axes(x);
  const bool global = source.flag("global_pooling");
  const bool adaptive = source.flag("adaptive");
  constexpr Names kSize = "ksize|kernel_size";
  if (global || adaptive) {
    source.ignore(kSize);
    source.ignore("strides|dilations|paddings|padding_algorithm|ceil_mode|exclusive");
    const Numbers size = global ? Numbers(axes, 1) : per_axis(source, kSize, axes, 0);
    return source.in_own_layout(size == Numbers(axes, 1) ? global_pool(x, kind)
                                                         : adaptive_pool(x, kind, size));
  }
  Pooling pooling{.kind = kind,
                  .size = per_axis(source, kSize, axes, 0),
                  .window = read_window(source, axes),
                  .rounds_up = source.flag("ceil_mode"),
                  .counts_padding = !source.flag("exclusive", true) && kind != PoolNdKind::max};
  adapt_edges(pooling);
  return source.in_own_layout(pool(x, pooling));
}

Terms pool_of_type(Source& source) {
  const bool largest = source.choice("pooling_type", {"max", "avg"}) == 0;
  return pool_of_kind(source, largest ? PoolNdKind::max : PoolNdKind::average);
}

Terms max_pool(Source& source) { return pool_of_kind(source, PoolNdKind::max); }

constexpr auto kWindowOperators = std::to_array<LoweringRule>({
    {"conv2d depthwise_conv2d conv3d", "conv2d depthwise_conv2d conv3d", convolution,
     "Input Filter", "Output"},
    {"conv2d_transpose depthwise_conv2d_transpose", "conv2d_transpose depthwise_conv2d_transpose",
     transposed_convolution, "Input Filter output_size", "Output"},
    {"pool2d pool3d", "pool2d pool3d", pool_of_type, "X ksize"},
    {"max_pool2d_with_index", "max_pool2d_with_index", max_pool},
});

}  // namespace

std::span<const LoweringRule> window_operators() { return kWindowOperators; }

}  // namespace ferrule::paddle
