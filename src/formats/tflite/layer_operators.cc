// Convolutions, matrix products, pools, softmax and resizing.
#include <array>

#include "formats/tflite/source.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "ops/softmax.h"
#include "ops/transpose_conv.h"

namespace ferrule::tflite {
namespace {

/// The option matters only where a float input is quantized on the fly for integer weights.
void check_symmetric(const Source& source, bool asymmetric_inputs) {
  const TensorInfo* input = source.input(0);
  const TensorInfo* weights = source.input(1);
  if (asymmetric_inputs && input && weights && is_float(input->dtype) &&
      !is_float(weights->dtype)) {
    fail(ErrorCode::unsupported, "dynamic-range quantization is not implemented");
  }
}

template <typename Family, typename Options>
Op convolution(const Source& source) {
  // A depthwise multiplier follows from the shapes. LiteRT, too, ignores the one that is stored.
  const auto options = source.options<Options>();
  return Family{window(options), activation(options.activation)};
}

Op transpose_conv(const Source& source) {
  // The file has the output's shape first and the image third.
  if (source.node.inputs.size() >= 3) std::swap(source.node.inputs[0], source.node.inputs[2]);
  return convolution<ops::TransposeConv, fb::TransposeConv>(source);
}

template <ops::PoolKind kKind>
Op pool(const Source& source) {
  const auto options = source.options<fb::Pool>();
  return ops::Pool{
      kKind, {options.height, options.width}, window(options), activation(options.activation)};
}

Op fully_connected(const Source& source) {
  const auto options = source.options<fb::FullyConnected>();
  if (options.weight_layout != 0) fail(ErrorCode::unsupported, "its weights are shuffled");
  check_symmetric(source, options.asymmetric_inputs);
  return ops::FullyConnected{options.keep_dims, activation(options.activation)};
}

Op batch_matmul(const Source& source) {
  const auto options = source.options<fb::BatchMatMul>();
  check_symmetric(source, options.asymmetric_inputs);
  return ops::BatchMatMul{options.transpose_left, options.transpose_right};
}

Op softmax(const Source& source) { return ops::Softmax{source.options<fb::Softmax>().beta}; }

template <ops::ResizeKind kKind, typename Options>
Op resize(const Source& source) {
  const auto options = source.options<Options>();
  if (options.align_corners && options.half_pixel) {
    fail(ErrorCode::invalid_model,
         "align_corners and half_pixel_centers are both set, and they exclude each other");
  }
  if (options.align_corners) return ops::Resize{kKind, Sampling::align_corners};
  return ops::Resize{kKind, options.half_pixel ? Sampling::half_pixel : Sampling::legacy};
}

constexpr std::array kOperators = {
    Translation{"AVERAGE_POOL_2D", 3, pool<ops::PoolKind::average>},
    Translation{"BATCH_MATMUL", 4, batch_matmul},
    Translation{"CAST", 9, plain<ops::Convert, ops::ConvertKind::cast>},
    Translation{"CONV_2D", 8, convolution<ops::Conv, fb::Conv>},
    Translation{"DEPTHWISE_CONV_2D", 7, convolution<ops::DepthwiseConv, fb::DepthwiseConv>},
    Translation{"DEQUANTIZE", 9, plain<ops::Convert, ops::ConvertKind::dequantize>},
    Translation{"FULLY_CONNECTED", 14, fully_connected},
    Translation{"MAX_POOL_2D", 3, pool<ops::PoolKind::max>},
    Translation{"QUANTIZE", 6, plain<ops::Convert, ops::ConvertKind::quantize>},
    Translation{"RESIZE_BILINEAR", 4, resize<ops::ResizeKind::bilinear, fb::ResizeBilinear>},
    Translation{"RESIZE_NEAREST_NEIGHBOR", 4, resize<ops::ResizeKind::nearest, fb::ResizeNearest>},
    Translation{"SOFTMAX", 4, softmax},
    Translation{"TRANSPOSE_CONV", 5, transpose_conv},
};

}  // namespace

std::span<const Translation> layer_operators() { return kOperators; }

}  // namespace ferrule::tflite
