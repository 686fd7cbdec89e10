#include "backends/cpu/conv/geometry.h"

#include <algorithm>

#include "backends/cpu/core/scaling.h"
#include "ops/linear/matmul.h"
#include "ops/movement/pad.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/window.h"
#include "tensor/convert.h"

namespace ferrule::cpu {
namespace {

kernels::WindowAxis to_kernel_axis(const ops::WindowAxis& axis) {
  const auto count = [](int64_t pixels) { return static_cast<ptrdiff_t>(pixels); };
  return {count(axis.input),  count(axis.output),   count(axis.kernel),
          count(axis.stride), count(axis.dilation), count(axis.pad_before)};
}

ops::WindowGeometry place_window(const Graph& graph, const Node& node, const Shape& image) {
  if (const auto* pool = node.op.as<ops::Pool>()) {
    return pool->window.place(image, pool->size.height, pool->size.width);
  }
  const auto* conv = node.op.as<ops::Conv>();
  const ops::Window& window =
      conv != nullptr ? conv->window : node.op.get<ops::DepthwiseConv>().window;
  const Shape& filter = graph.info(node.inputs[1]).shape;
  return window.place(image, filter[1], filter[2]);
}

template <typename Byte>
kernels::ImageView<Byte> view(Byte* tensor, size_t image, ptrdiff_t height, ptrdiff_t width,
                              size_t pixel_bytes) {
  const auto pixel = static_cast<ptrdiff_t>(pixel_bytes);
  return {tensor + static_cast<ptrdiff_t>(image) * height * width * pixel, pixel, width * pixel};
}

}  // namespace

kernels::ImageView<const std::byte> Geometry::input_image(const std::byte* tensor,
                                                          size_t image) const noexcept {
  return view(tensor, image, y.input, x.input, input_channels * element_bytes);
}

kernels::ImageView<std::byte> Geometry::output_image(std::byte* tensor,
                                                     size_t image) const noexcept {
  return view(tensor, image, y.output, x.output, output_channels * element_bytes);
}

Geometry geometry_of(const Shapes& shapes, const Node& node) {
  const Graph& graph = shapes.graph();
  const Shape output = shapes[node.outputs[0]];
  Geometry geometry{.output_channels = static_cast<size_t>(output.back()),
                    .element_bytes = dtype_size(graph.info(node.inputs[0]).dtype)};
  if (node.op.is<ops::FullyConnected>()) {
    const auto rows = static_cast<ptrdiff_t>(output.element_count() / output.back());
    geometry.y = {1, 1};
    geometry.x = {rows, rows};
    geometry.input_channels = static_cast<size_t>(graph.info(node.inputs[1]).shape[1]);
    return geometry;
  }
  const Shape input = shapes[node.inputs[0]];
  const ops::WindowGeometry window = place_window(graph, node, input);
  geometry.images = static_cast<size_t>(input[0]);
  geometry.y = to_kernel_axis(window.y);
  geometry.x = to_kernel_axis(window.x);
  geometry.input_channels = static_cast<size_t>(input[3]);
  return geometry;
}

IndexRange inputs_of(const kernels::WindowAxis& axis, IndexRange outputs) noexcept {
  const ptrdiff_t first = static_cast<ptrdiff_t>(outputs.begin) * axis.stride - axis.pad;
  const ptrdiff_t last = first + reach(axis, static_cast<ptrdiff_t>(outputs.size()));
  return {static_cast<size_t>(std::clamp<ptrdiff_t>(first, 0, axis.input)),
          static_cast<size_t>(std::clamp<ptrdiff_t>(last, 0, axis.input))};
}

kernels::WindowAxis restrict_axis(kernels::WindowAxis axis, IndexRange inputs,
                                  IndexRange outputs) noexcept {
  axis.pad +=
      static_cast<ptrdiff_t>(inputs.begin) - static_cast<ptrdiff_t>(outputs.begin) * axis.stride;
  axis.input = static_cast<ptrdiff_t>(inputs.size());
  axis.output = static_cast<ptrdiff_t>(outputs.size());
  return axis;
}

std::optional<PadAmounts> pad_amounts(const StepBuilder& builder, NodeId id) {
  if (builder.as<ops::Pad>(id) == nullptr) return {};
  const Node& node = builder.node(id);
  const TensorInfo& input = builder.info(node.inputs[0]);
  const Tensor* amounts = builder.constant(node.inputs[1]);
  if (amounts == nullptr || input.shape.element_count() == 0 ||
      input.quantization != builder.info(node.outputs[0]).quantization ||
      (input.dtype != DType::float32 && !is_bytes(input))) {
    return {};
  }
  const auto zero = static_cast<float>(input.quantization.zero_point());
  PadAmounts pad{.node = id, .input = node.inputs[0], .value = zero};
  if (node.inputs.size() > 2 && node.inputs[2] != TensorId::none) {
    const Tensor* value = builder.constant(node.inputs[2]);
    if (value == nullptr) return {};
    pad.value = static_cast<float>(stored_values(*value)[0]);
  }
  pad.is_zero = pad.value == zero;
  const std::vector<double> pairs = stored_values(*amounts);
  for (size_t i = 0; i < pairs.size(); i += 2) {
    pad.before.push_back(static_cast<int64_t>(pairs[i]));
    pad.after.push_back(static_cast<int64_t>(pairs[i + 1]));
  }
  return pad;
}

std::optional<PadAmounts> image_pad_before(const StepBuilder& builder, TensorId image) {
  std::optional<PadAmounts> pad = pad_amounts(builder, builder.private_producer(image));
  const auto untouched = [&](int axis) { return pad->before[axis] == 0 && pad->after[axis] == 0; };
  if (pad && pad->before.rank() == 4 && untouched(0) && untouched(3)) return pad;
  return {};
}

Geometry geometry_of(const Shapes& shapes, const Node& node, const std::optional<PadAmounts>& pad) {
  Geometry geometry = geometry_of(shapes, node);
  if (!pad) return geometry;
  const Shape image = shapes[pad->input];
  geometry.y.input = image[1];
  geometry.x.input = image[2];
  geometry.y.pad += pad->before[1];
  geometry.x.pad += pad->before[2];
  return geometry;
}

}  // namespace ferrule::cpu
