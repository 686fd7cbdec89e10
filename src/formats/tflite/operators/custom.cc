// The custom operators that common models use.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "formats/tflite/flex_map.h"
#include "formats/tflite/source.h"
#include "ops/detection/ssd_post_process.h"
#include "ops/spatial/transpose_conv.h"
#include "ops/spatial/unpool.h"

namespace ferrule::tflite {
namespace {

Op detection_post_process(const Source& source) {
  source.reader.count_copy(source.custom_options().size());  // Each look-up may scan them.
  const FlexMap options(source.custom_options());
  const auto required = [&](std::string_view name) {
    const std::optional<double> value = options.number(name);
    if (!value) fail(ErrorCode::invalid_model, "its option {} is missing", name);
    return *value;
  };
  const auto real = [&](std::string_view name) { return static_cast<float>(required(name)); };
  const auto integer = [&](std::string_view name, std::optional<double> fallback = std::nullopt) {
    const double value = fallback ? options.number(name).value_or(*fallback) : required(name);
    if (std::isnan(value) || std::abs(value) > std::numeric_limits<int32_t>::max()) {
      fail(ErrorCode::invalid_model, "its option {} is {}, which is out of range", name, value);
    }
    return static_cast<int32_t>(value);
  };
  return ops::SsdPostProcess{
      .classes = integer("num_classes"),
      .max_detections = integer("max_detections"),
      .per_class = integer("use_regular_nms", 0) != 0,
      .detections_per_class = integer("detections_per_class", 100),
      .classes_per_detection = integer("max_classes_per_detection"),
      .min_score = real("nms_score_threshold"),
      .max_overlap = real("nms_iou_threshold"),
      .scales = {real("y_scale"), real("x_scale"), real("h_scale"), real("w_scale")}};
}

// MediaPipe's options are the bytes of LiteRT's C structs, which have gained fields over time.

struct RawWindow {
  int32_t padding;
  int32_t stride_x;
  int32_t stride_y;

  ops::Window window() const {
    if (padding != 1 && padding != 2) {
      fail(ErrorCode::invalid_model, "its padding, number {}, is neither SAME nor VALID", padding);
    }
    return {.stride = {stride_y, stride_x},
            .padding = padding == 1 ? Padding::same : Padding::valid};
  }
};

struct RawTransposeConv : RawWindow {
  int32_t activation;
};

struct RawPool : RawWindow {
  int32_t width;
  int32_t height;
  int32_t activation;
};

/// Fields after the `required` bytes read as zero when the file lacks them.
template <typename Raw>
Raw raw_options(const Source& source, size_t required = sizeof(Raw)) {
  const std::span<const std::byte> stored = source.custom_options();
  if (stored.size() < required) {
    fail(ErrorCode::invalid_model, "its options have {} bytes and need {}", stored.size(),
         required);
  }
  Raw raw{};
  std::memcpy(&raw, stored.data(), std::min(stored.size(), sizeof(Raw)));
  return raw;
}

void refuse_activation(int32_t stored) {
  if (stored != 0) fail(ErrorCode::unsupported, "it has a fused activation, number {}", stored);
}

/// How far the output reaches along `axis` from where the last window starts. A strided convolution
/// maps several sizes to one, and only the declared shapes tell which of them this one restores.
int32_t transposed_tail(const Source& source, int axis, int32_t stride, Padding padding) {
  const Shape& image = source.input(0)->shape;
  const Shape& filter = source.input(1)->shape;
  const TensorDef& result = source.graph.tensor(source.node.outputs[0]);
  const Shape& output = result.info.shape;
  const int64_t least = padding == Padding::same || filter.rank() != 4 ? 1 : filter[axis];
  if (image.rank() == 4 && output.rank() == 4 && ((result.free_axes >> axis) & 1U) == 0) {
    const int64_t tail = output[axis] - (image[axis] - 1) * stride;
    if (tail >= least && tail < least + stride) return static_cast<int32_t>(tail);
  }
  return padding == Padding::same ? stride : static_cast<int32_t>(least);
}

Op transpose_conv_with_bias(const Source& source) {
  const auto options = raw_options<RawTransposeConv>(source, sizeof(RawWindow));
  refuse_activation(options.activation);
  std::vector<TensorId>& inputs = source.node.inputs;
  if (inputs.size() != 3 || !source.input(0) || !source.input(1) || source.node.outputs.empty()) {
    fail(ErrorCode::invalid_model, "it takes an image, a filter and a bias, and gives an image");
  }
  const ops::Window window = options.window();
  ops::TransposeConv conv{.window = window};
  conv.tail = {transposed_tail(source, 1, window.stride.height, window.padding),
               transposed_tail(source, 2, window.stride.width, window.padding)};
  inputs.insert(inputs.begin() + 2, TensorId::none);  // The op's input for the output's shape.
  return conv;
}

Op max_pool_with_argmax(const Source& source) {
  const auto options = raw_options<RawPool>(source);
  // The structs number activations as the file format does.
  if (!std::in_range<int8_t>(options.activation)) refuse_activation(options.activation);
  return ops::MaxPoolWithTaps{{options.height, options.width},
                              options.window(),
                              activation(static_cast<fb::Activation>(options.activation))};
}

Op max_unpool(const Source& source) {
  const auto options = raw_options<RawPool>(source);
  refuse_activation(options.activation);
  return ops::MaxUnpool{{options.height, options.width}, options.window()};
}

constexpr std::array kCustomOperators = {
    LoweringRule{"Convolution2DTransposeBias", 1, transpose_conv_with_bias},
    LoweringRule{"MaxPoolingWithArgmax2D", 1, max_pool_with_argmax},
    LoweringRule{"MaxUnpooling2D", 1, max_unpool},
    LoweringRule{"TFLite_Detection_PostProcess", 1, detection_post_process},
};

}  // namespace

std::span<const LoweringRule> custom_operators() { return kCustomOperators; }

}  // namespace ferrule::tflite
