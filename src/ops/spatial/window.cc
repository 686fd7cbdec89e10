#include "ops/spatial/window.h"

#include <string_view>

#include "base/fail.h"
#include "ops/core/attributes.h"

namespace ferrule::ops {
namespace {

/// Kernels may copy an image with its padding.
constexpr double kMostPaddedElements = 0x1p30;

int64_t padded_dimension(const WindowAxis& axis) noexcept {
  return axis.pad_before + axis.input + axis.pad_after;
}

void validate_axis(std::string_view name, const WindowAxis& axis, const Window& window) {
  if (axis.kernel < 1 || axis.stride < 1 || axis.dilation < 1) {
    fail(ErrorCode::invalid_model,
         "along the {} its window has size {}, stride {} and dilation {}; each must be at least 1",
         name, axis.kernel, axis.stride, axis.dilation);
  }
  if (axis.kernel > Shape::kMaxElements / axis.dilation) {
    fail(ErrorCode::invalid_model, "a window of {} {} with dilation {} is too large", name,
         axis.kernel, axis.dilation);
  }
  if (std::max(axis.stride, axis.dilation) > PTRDIFF_MAX / 2) {
    fail(ErrorCode::invalid_model, "its stride or dilation along the {} is too large", name);
  }
  if (axis.pad_before < 0 || axis.pad_before > PTRDIFF_MAX / 2) {
    fail(ErrorCode::invalid_model, "its padding along the {} is {}", name, axis.pad_before);
  }
  const int64_t overhang = window.rounds_up && axis.input > 0 ? axis.stride - 1 : 0;
  if (window.padding == Padding::valid &&
      axis.dilated_kernel() > padded_dimension(axis) + overhang) {
    fail(ErrorCode::invalid_model,
         "its window spans a {0} of {1} and the {2}image's {0} is only {3}", name,
         axis.dilated_kernel(), padded_dimension(axis) == axis.input ? "" : "padded ",
         padded_dimension(axis));
  }
}

WindowAxis place_axis(WindowAxis axis, const Window& window) {
  if (window.padding == Padding::same) {
    axis.output = divide_up(axis.input, axis.stride);
    const int64_t reach = (axis.output - 1) * axis.stride + axis.dilated_kernel();
    const int64_t total = std::max<int64_t>(reach - axis.input, 0);
    axis.pad_before = window.pads_first ? total - total / 2 : total / 2;
    axis.pad_after = total - axis.pad_before;
    return axis;
  }
  const int64_t overhang = window.rounds_up ? axis.stride - 1 : 0;
  axis.output = (padded_dimension(axis) + overhang - axis.dilated_kernel()) / axis.stride + 1;
  if (window.rounds_up && axis.source(axis.output - 1, 0) >= axis.input) --axis.output;
  return axis;
}

WindowGeometry unplaced(const Window& window, const Shape& image, int64_t height, int64_t width) {
  return {{image[1], 0, height, window.stride.height, window.dilation.height, window.rows.before,
           window.rows.after},
          {image[2], 0, width, window.stride.width, window.dilation.width, window.columns.before,
           window.columns.after}};
}

}  // namespace

void Window::list_attributes(Attributes& list) const {
  list.add("stride", stride);
  list.add("dilation", dilation);
  list.add("padding", enumerator_name(padding));
  list.add("pad_before", Size2d{rows.before, columns.before});
  list.add("pad_after", Size2d{rows.after, columns.after});
  list.add("rounds_up", rounds_up);
  list.add("pads_first", pads_first);
}

void Window::validate(const Shape& image, int64_t kernel_height, int64_t kernel_width) const {
  if (image.rank() != 4) {
    fail(ErrorCode::invalid_model, "the image has shape {} and must be [N, H, W, C]",
         to_string(image));
  }
  const auto [y, x] = unplaced(*this, image, kernel_height, kernel_width);
  validate_axis("height", y, *this);
  validate_axis("width", x, *this);
  if (rows == AxisPadding{} && columns == AxisPadding{}) return;
  const double elements = static_cast<double>(image[0]) * static_cast<double>(padded_dimension(y)) *
                          static_cast<double>(padded_dimension(x)) * static_cast<double>(image[3]);
  if (elements > kMostPaddedElements) {
    fail(ErrorCode::invalid_model, "padded to {}x{}, its image is over the limit of 2^30 values",
         padded_dimension(y), padded_dimension(x));
  }
}

WindowGeometry Window::place(const Shape& image, int64_t kernel_height,
                             int64_t kernel_width) const noexcept {
  const auto [y, x] = unplaced(*this, image, kernel_height, kernel_width);
  return {place_axis(y, *this), place_axis(x, *this)};
}

}  // namespace ferrule::ops
