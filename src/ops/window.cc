#include "ops/window.h"

#include <string_view>

#include "base/fail.h"

namespace ferrule::ops {
namespace {

void validate_axis(std::string_view name, const WindowAxis& axis, Padding padding) {
  if (axis.kernel < 1 || axis.stride < 1 || axis.dilation < 1) {
    fail(ErrorCode::invalid_model,
         "along the {} its window has size {}, stride {} and dilation {}; each must be at least 1",
         name, axis.kernel, axis.stride, axis.dilation);
  }
  if (axis.kernel > Shape::kMaxElements / axis.dilation) {
    fail(ErrorCode::invalid_model, "a window of {} {} with dilation {} is too large", name,
         axis.kernel, axis.dilation);
  }
  if (padding == Padding::valid && axis.extent() > axis.input) {
    fail(ErrorCode::invalid_model, "its window spans a {0} of {1} and the image's {0} is only {2}",
         name, axis.extent(), axis.input);
  }
}

WindowAxis place_axis(WindowAxis axis, Padding padding) {
  if (padding == Padding::valid) {
    axis.output = (axis.input - axis.extent()) / axis.stride + 1;
  } else {
    axis.output = divide_up(axis.input, axis.stride);
    const int64_t reach = (axis.output - 1) * axis.stride + axis.extent();
    axis.pad_before = std::max<int64_t>(reach - axis.input, 0) / 2;
  }
  return axis;
}

WindowGeometry unplaced(const Window& window, const Shape& image, int64_t height, int64_t width) {
  return {{image[1], 0, height, window.stride.height, window.dilation.height},
          {image[2], 0, width, window.stride.width, window.dilation.width}};
}

}  // namespace

void Window::validate(const Shape& image, int64_t kernel_height, int64_t kernel_width) const {
  if (image.rank() != 4) {
    fail(ErrorCode::invalid_model, "the image has shape {} and must be [N, H, W, C]",
         to_string(image));
  }
  const auto [y, x] = unplaced(*this, image, kernel_height, kernel_width);
  validate_axis("height", y, padding);
  validate_axis("width", x, padding);
}

WindowGeometry Window::place(const Shape& image, int64_t kernel_height,
                             int64_t kernel_width) const noexcept {
  const auto [y, x] = unplaced(*this, image, kernel_height, kernel_width);
  return {place_axis(y, padding), place_axis(x, padding)};
}

}  // namespace ferrule::ops
