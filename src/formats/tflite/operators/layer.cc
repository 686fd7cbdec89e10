// Convolutions, matrix products, pools, softmax, resizing, conversions and embeddings.
#include <array>

#include "formats/tflite/source.h"
#include "ops/linear/embedding.h"
#include "ops/linear/matmul.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::tflite {
namespace {

bool has_type(const Source& source, size_t input, DType dtype) {
  return source.input(input) != nullptr && source.input(input)->dtype == dtype;
}

/// The sums of an int16 operator have the type of its bias. An option names it where there is none.
template <typename Options>
bool has_wide_sums(const Source& source, const Options& options, size_t bias_input) {
  constexpr int8_t kInt32 = 2;
  if (source.input(bias_input) != nullptr) return !has_type(source, bias_input, DType::int32);
  if constexpr (requires { options.bias_type; }) return options.bias_type != kInt32;
  return true;
}

template <typename OpType, typename Options, size_t kBias = 2>
Op convolution(const Source& source) {
  // A depthwise multiplier follows from the shapes. LiteRT, too, ignores the one that is stored.
  const auto options = source.options<Options>();
  return OpType{.window = window(options),
                .activation = activation(options.activation),
                .wide_sums = has_wide_sums(source, options, kBias)};
}

Op transpose_conv(const Source& source) {
  // The file has the output's shape first and the image third.
  if (source.node.inputs.size() >= 3) std::swap(source.node.inputs[0], source.node.inputs[2]);
  return convolution<ops::TransposeConv, fb::TransposeConv, 3>(source);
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
  // LiteRT has kernels of their own for int16 weights and for sparse ones.
  const bool int16_weights = has_type(source, 1, DType::int16);
  const bool sparse =
      source.input(1) != nullptr &&
      source.reader.expanded().was_sparse(source.graph.tensor(source.node.inputs[1]).constant);
  return ops::FullyConnected{
      .keep_dims = options.keep_dims,
      .activation = activation(options.activation),
      .rounding = int16_weights || sparse ? ops::Rounding::twice : ops::Rounding::float64,
      .wide_sums = int16_weights || has_wide_sums(source, options, 2),
      .input_range = input_range(options.asymmetric_inputs)};
}

Op batch_matmul(const Source& source) {
  const auto options = source.options<fb::BatchMatMul>();
  return ops::BatchMatMul{.transpose_left = options.transpose_left,
                          .transpose_right = options.transpose_right,
                          .input_range = input_range(options.asymmetric_inputs)};
}

Op embedding_bags(const Source& source) {
  constexpr std::array kCombiners = {ops::Combiner::sum, ops::Combiner::mean, ops::Combiner::norm};
  const auto number = static_cast<uint8_t>(source.options<fb::SparseEmbedding>().combiner);
  if (number >= kCombiners.size()) {
    fail(ErrorCode::unsupported, "its combiner, number {}, is not SUM, MEAN or SQRTN", number);
  }
  return ops::EmbeddingBags{kCombiners[number]};
}

Op softmax(const Source& source) { return ops::Softmax{source.options<fb::Softmax>().beta}; }

template <ops::ResizeKind kKind, typename Options>
Op resize(const Source& source) {
  const auto options = source.options<Options>();
  if (kKind == ops::ResizeKind::bilinear && options.align_corners && options.half_pixel) {
    fail(ErrorCode::invalid_model,
         "align_corners and half_pixel_centers are both set, and they exclude each other");
  }
  if (options.align_corners) {
    return ops::ResizeImage{.kind = kKind,
                            .sampling = Sampling::align_corners,
                            .starts_at_centres = options.half_pixel};
  }
  return ops::ResizeImage{kKind, options.half_pixel ? Sampling::half_pixel : Sampling::legacy};
}

constexpr std::array kLayerOperators = {
    LoweringRule{"AVERAGE_POOL_2D", 3, pool<ops::PoolKind::average>},
    LoweringRule{"BATCH_MATMUL", 4, batch_matmul},
    LoweringRule{"CAST", 9, plain<ops::Convert, ops::ConvertKind::cast>},
    LoweringRule{"CONV_2D", 8, convolution<ops::Conv, fb::Conv>},
    LoweringRule{"DENSIFY", 1, plain<ops::Convert, ops::ConvertKind::densify>},
    LoweringRule{"DEPTHWISE_CONV_2D", 7, convolution<ops::DepthwiseConv, fb::DepthwiseConv>},
    LoweringRule{"DEQUANTIZE", 9, plain<ops::Convert, ops::ConvertKind::dequantize>},
    LoweringRule{"EMBEDDING_LOOKUP", 5, plain<ops::Embedding>},
    LoweringRule{"EMBEDDING_LOOKUP_SPARSE", 1, embedding_bags},
    LoweringRule{"FULLY_CONNECTED", 14, fully_connected},
    LoweringRule{"L2_POOL_2D", 1, pool<ops::PoolKind::l2>},
    LoweringRule{"LOG_SOFTMAX", 2, plain<ops::LogSoftmax>},
    LoweringRule{"MAX_POOL_2D", 3, pool<ops::PoolKind::max>},
    LoweringRule{"QUANTIZE", 6, plain<ops::Convert, ops::ConvertKind::quantize>},
    LoweringRule{"RESIZE_BILINEAR", 4, resize<ops::ResizeKind::bilinear, fb::ResizeBilinear>},
    LoweringRule{"RESIZE_NEAREST_NEIGHBOR", 4, resize<ops::ResizeKind::nearest, fb::ResizeNearest>},
    LoweringRule{"SOFTMAX", 4, softmax},
    LoweringRule{"TRANSPOSE_CONV", 5, transpose_conv},
};

}  // namespace

std::span<const LoweringRule> layer_operators() { return kLayerOperators; }

}  // namespace ferrule::tflite
