// What the files that implement lowering/windows.h share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/lowering/windows.h"
#include "ops/spatial/window.h"

namespace ferrule::lowering {

/// The checked stride, dilation and padding of one axis of a WindowOptions.
struct AxisWindow {
  int32_t stride = 1;
  int32_t dilation = 1;
  ops::AxisPadding padding;
};

/// Throws unless `x` is [N, C, ...] with at least one spatial axis.
size_t spatial_rank(Term x);
/// Checks that `given` has `count` entries, each at least `least`, and narrows them. An empty list
/// stands for `least` on every axis. `name` is for error messages.
std::vector<int32_t> per_axis(const std::vector<int64_t>& given, size_t count, int32_t least,
                              std::string_view name);
std::vector<AxisWindow> axis_windows_of(const WindowOptions& window, size_t count);
/// For one or two spatial axes. A single axis is taken as the width.
ops::Window window_of(const std::vector<AxisWindow>& axis_windows, AutoPad auto_pad);

/// [N, C, W] or [N, C, H, W] as [N, H, W, C], and back to `count` spatial axes.
Term to_image(Term x);
Term from_image(Term image, size_t count);
/// The result of a convolution or a pool of channels-last `x`: the batch of `x`, free spatial
/// dimensions, and `channels`.
PartialInfo info_after_window(Term x, DType dtype, std::optional<int64_t> channels);

}  // namespace ferrule::lowering
