// Convolutions and pools of channels-first terms, [N, C, ...], with any number of spatial axes.
//
// The ops are channels-last, so each is wrapped in transposes, which a pass cancels.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/lowering/term.h"
#include "ops/spatial/pool_nd.h"

namespace ferrule::lowering {

enum class AutoPad : uint8_t {
  none,        ///< The padding is `before` and `after`.
  same_upper,  ///< ceil(dimension / stride) outputs; an odd total puts the extra position last.
  same_lower,  ///< As same_upper, but the extra position comes first.
};

/// The strides, dilations and padding of a window. Each list has an entry per spatial axis, or none
/// for the default.
struct WindowOptions {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> before;
  std::vector<int64_t> after;
  AutoPad auto_pad = AutoPad::none;
};

/// `filter` is [M, C / groups, K...], and `bias` [M] or null. Two int16 operands give their int32
/// sums.
Term convolve(Term x, Term filter, Term bias, const WindowOptions& window, int64_t groups);

/// What decides a transposed convolution's size, besides the padding that is cropped from it.
struct TransposedSize {
  /// Added at the end of each axis.
  std::vector<int64_t> output_padding;
  /// If given, the padding is chosen to give these dimensions.
  std::vector<int64_t> output_dimensions;
};

/// `filter` is [C, M / groups, K...]. Automatic padding gives dimension * stride outputs.
Term convolve_transposed(Term x, Term filter, Term bias, const WindowOptions& window,
                         int64_t groups, const TransposedSize& output_size = {});

struct Pooling {
  ops::PoolNdKind kind = ops::PoolNdKind::max;
  std::vector<int64_t> size;
  WindowOptions window;
  /// Whether to keep a last window that reaches past the padding, if it starts before the input's
  /// end.
  bool rounds_up = false;
  /// Whether an average counts the padding, though not what a window covers beyond that.
  bool counts_padding = false;
  /// The p of a p-norm pool.
  float exponent = 2;
};

Term pool(Term x, const Pooling& pooling);
/// The maxima, and the int64 position of each among all the elements of `x`. With `column_major`
/// the spatial axes count in the reverse order.
Terms max_pool_with_positions(Term x, const Pooling& pooling, bool column_major = false);
/// Over all the spatial axes, which stay with a dimension of 1.
Term global_pool(Term x, ops::PoolNdKind kind, float exponent = 2);
/// Of n positions, window i of m covers [floor(i * n / m), ceil((i + 1) * n / m)).
Term adaptive_pool(Term x, ops::PoolNdKind kind, const std::vector<int64_t>& output_dimensions);

/// [N, C, ...] as [N, ..., C], and back.
Term channels_last(Term x);
Term channels_first(Term x);

}  // namespace ferrule::lowering
