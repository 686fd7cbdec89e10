#include "formats/lowering/window_axis.h"

#include "base/fail.h"
#include "formats/lowering/movement.h"

namespace ferrule::lowering {

size_t spatial_rank(Term x) {
  if (x.rank() < 3) {
    fail(ErrorCode::invalid_model, "its input has {} axes and must be [N, C, ...]", x.rank());
  }
  return static_cast<size_t>(x.rank() - 2);
}

std::vector<int32_t> per_axis(const std::vector<int64_t>& given, size_t count, int32_t least,
                              std::string_view name) {
  constexpr int64_t kLargest = 1 << 28;
  if (!given.empty() && given.size() != count) {
    fail(ErrorCode::invalid_model, "it has {} {} for {} spatial axes", given.size(), name, count);
  }
  std::vector<int32_t> values(count, least);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] < least || given[i] > kLargest) {
      fail(ErrorCode::invalid_model, "one of its {} is {} and must be from {} to 2^28", name,
           given[i], least);
    }
    values[i] = static_cast<int32_t>(given[i]);
  }
  return values;
}

std::vector<AxisWindow> axis_windows_of(const WindowOptions& window, size_t count) {
  const std::vector<int32_t> strides = per_axis(window.strides, count, 1, "strides");
  const std::vector<int32_t> dilations = per_axis(window.dilations, count, 1, "dilations");
  const std::vector<int32_t> before = per_axis(window.before, count, 0, "pads");
  const std::vector<int32_t> after = per_axis(window.after, count, 0, "pads");
  std::vector<AxisWindow> axis_windows(count);
  for (size_t i = 0; i < count; ++i) {
    axis_windows[i] = {strides[i], dilations[i]};
    if (window.auto_pad == AutoPad::none) axis_windows[i].padding = {before[i], after[i]};
  }
  return axis_windows;
}

ops::Window window_of(const std::vector<AxisWindow>& axis_windows, AutoPad auto_pad) {
  const AxisWindow y = axis_windows.size() == 2 ? axis_windows.front() : AxisWindow{};
  const AxisWindow x = axis_windows.back();
  return {.stride = {y.stride, x.stride},
          .dilation = {y.dilation, x.dilation},
          .padding = auto_pad == AutoPad::none ? Padding::valid : Padding::same,
          .rows = y.padding,
          .columns = x.padding,
          .pads_first = auto_pad == AutoPad::same_lower};
}

Term channels_last(Term x) { return move_axis(x, 1, -1); }
Term channels_first(Term x) { return move_axis(x, -1, 1); }

// The transposes are outermost, so that a pass can cancel them against those of neighbouring
// operators.
Term to_image(Term x) {
  return x.rank() == 3 ? unsqueeze(channels_last(x), {1}) : channels_last(x);
}

Term from_image(Term image, size_t count) {
  // With the squeeze last, what follows a layer can be moved before both, and fused with it.
  return count == 1 ? squeeze(channels_first(image), {2}) : channels_first(image);
}

PartialInfo info_after_window(Term x, DType dtype, std::optional<int64_t> channels) {
  Index dimensions = Index::filled(x.rank(), kFree);
  dimensions[0] = x.fixed_dimension(0).value_or(kFree);
  dimensions[x.rank() - 1] = channels.value_or(kFree);
  return {dtype, dimensions};
}

}  // namespace ferrule::lowering
