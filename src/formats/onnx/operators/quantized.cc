// Quantization, and the quantized operators of ONNX and of ONNX Runtime. Those with scales are
// defined as their float forms between a dequantization and a quantization, and are lowered so.
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/lowering/quantization.h"
#include "formats/lowering/window_axis.h"
#include "formats/onnx/layers.h"
#include "ops/quantization/explicit_scales.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

QuantizationParameters read_quantization(Source& node) {
  return {node.input(1), node.optional_input(2), node.integer("axis", 1),
          node.integer("block_size", 0)};
}

/// An attribute for a type, where 0 stands for none.
DType type_or(Source& node, std::string_view name, DType otherwise) {
  return node.integer(name, 0) == 0 ? otherwise : node.dtype(name);
}

Terms quantize_linear(Source& node) {
  node.ignore("saturate");  // It applies only to float8.
  QuantizationParameters parameters = read_quantization(node);
  parameters.scale = cast(parameters.scale, type_or(node, "precision", parameters.scale.dtype()));
  const DType usual = parameters.zero_point ? parameters.zero_point.dtype() : DType::uint8;
  return quantize(node.input(0), parameters, type_or(node, "output_dtype", usual));
}

Terms dequantize_linear(Source& node) {
  QuantizationParameters parameters = read_quantization(node);
  const DType dtype = type_or(node, "output_dtype", parameters.scale.dtype());
  parameters.scale = widen(parameters.scale);
  return cast(dequantize(node.input(0), parameters), dtype);
}

Terms quantize_dynamically(Term x) {
  return x.builder().add_several(
      ops::DynamicQuantize{}, {x},
      {x.info().as(DType::uint8), {DType::float32, Index{}}, {DType::uint8, Index{}}});
}

Terms dynamic_quantize_linear(Source& node) { return quantize_dynamically(node.input(0)); }

/// A list of zero points or scales, in a shape that lies along `axis` of `x`.
Term along(Term list, Term x, int64_t axis) {
  if (!list || list.rank() != 1) return list;
  if (list.fixed_dimension(0) == 1) return reshape(list, {});
  return reshape(list,
                 {-1, std::vector<int64_t>(static_cast<size_t>(x.rank() - 1 - x.axis(axis)), 1)});
}

Terms mat_mul_integer(Source& node) {
  const Term a = node.input(0);
  const Term b = node.input(1);
  return matmul(subtract_zero_point(a, along(node.optional_input(2), a, -2)),
                subtract_zero_point(b, along(node.optional_input(3), b, -1)));
}

Terms conv_integer(Source& node) {
  const Term x = node.input(0);
  const Term filter = node.input(1);
  return convolve_as(node, subtract_zero_point(x, along(node.optional_input(2), x, 1)),
                     subtract_zero_point(filter, along(node.optional_input(3), filter, 0)), {});
}

/// The real values of input `i`, whose scale and zero point follow it.
Term real_input(Source& node, size_t i, int64_t axis = 1) {
  return dequantize(node.input(i), {widen(node.input(i + 1)), node.optional_input(i + 2), axis});
}

/// Quantizes `result` with input `i` as the scale and the next input as the zero point. Without a
/// zero point, the result has the type of input `like`.
Term stored_result(Source& node, Term result, size_t i, size_t like = 0) {
  const Term zero_point = node.optional_input(i + 1);
  return quantize(result, {widen(node.input(i)), zero_point},
                  (zero_point ? zero_point : node.input(like)).dtype());
}

/// The real values of the bias in input `i`, whose scale is the product of the scales of inputs 0
/// and 3.
Term real_bias(Source& node, size_t i) {
  const Term bias = node.optional_input(i);
  if (!bias) return bias;
  return cast(bias, DType::float32) * reshape(widen(node.input(1)) * widen(node.input(4)), {-1});
}

Terms linear_conv(Source& node) {
  const bool is_last = node.flag("channels_last");
  const Term x = dequantize(is_last ? channels_first(node.input(0)) : node.input(0),
                            {widen(node.input(1)), node.optional_input(2)});
  const Term result = convolve_as(node, x, real_input(node, 3, 0), real_bias(node, 8));
  return stored_result(node, is_last ? channels_last(result) : result, 6);
}

Terms linear_mat_mul(Source& node) {
  return stored_result(node, matmul(real_input(node, 0, -2), real_input(node, 3, -1)), 6);
}

Terms linear_gemm(Source& node) {
  const Term weights = real_input(node, 3, node.flag("transB") ? 0 : 1);
  // Here alpha scales the bias too.
  const Term result = general_product(node, real_input(node, 0), weights, real_bias(node, 6),
                                      node.real("alpha", 1));
  return node.optional_input(7) ? stored_result(node, result, 7) : result;
}

template <ops::BinaryKind kKind>
Terms linear_binary(Source& node) {
  return stored_result(node, binary(kKind, real_input(node, 0), real_input(node, 3)), 6);
}

Terms linear_sigmoid(Source& node) { return stored_result(node, logistic(real_input(node, 0)), 3); }

Terms linear_leaky_relu(Source& node) {
  return stored_result(
      node, unary(ops::UnaryKind::leaky_relu, real_input(node, 0), node.real("alpha", 0.01F)), 3);
}

Terms linear_softmax(Source& node) {
  const Term x = real_input(node, 0);
  return stored_result(node,
                       along_axis(softmax, x, node.integer("axis", -1), node.integer("opset")), 3);
}

/// With `count_include_pad`, QLinearAveragePool always divides by the whole window, while
/// AveragePool leaves out what a last window covers beyond the padding. So the padding is widened
/// to hold that window.
Term average_whole_windows(Term x, Pooling pooling) {
  WindowOptions& window = pooling.window;
  if (!pooling.counts_padding || !pooling.rounds_up || window.auto_pad != AutoPad::none)
    return pool(x, pooling);
  const std::vector<AxisWindow> axes = axis_windows_of(window, spatial_rank(x));
  pooling.rounds_up = false;
  window.after.clear();
  std::vector<AxisSlice> kept;
  for (const AxisWindow& own : axes) {
    window.after.push_back(own.padding.after + own.stride - 1);
    // No window may start after the input.
    const int64_t axis = std::ssize(kept) + 2;
    kept.push_back(
        {axis, 0, (dimension(x, axis) + (own.padding.before + own.stride - 1)) / own.stride});
  }
  return slice(pool(x, pooling), kept);
}

template <bool kIsGlobal>
Terms linear_average_pool(Source& node) {
  constexpr auto kKind = ops::PoolNdKind::average;
  const bool is_last = node.flag("channels_last");
  const Term x = is_last ? channels_first(real_input(node, 0)) : real_input(node, 0);
  const Term result =
      kIsGlobal ? global_pool(x, kKind) : average_whole_windows(x, pooling_of(node, kKind));
  return stored_result(node, is_last ? channels_last(result) : result, 3);
}

Terms linear_concat(Source& node) {
  std::vector<Term> parts;
  for (size_t i = 2; i < node.input_count(); i += 3) parts.push_back(real_input(node, i));
  return stored_result(node, concat(parts, node.integer("axis")), 0, 2);
}

Terms linear_where(Source& node) {
  return stored_result(node, select(node.input(0), real_input(node, 1), real_input(node, 4)), 7, 1);
}

/// An integer matrix product scaled to floats, into which ONNX Runtime's optimiser fuses
/// dynamically quantized layers.
Term scaled_product(Term a, Term a_zero, Term a_scale, Term b, Term b_zero, Term b_scale,
                    Term bias) {
  const Term sums = matmul(subtract_zero_point(a, along(a_zero, a, -2)),
                           subtract_zero_point(b, along(b_zero, b, -1)));
  const Term result = cast(sums, DType::float32) * (along(a_scale, a, -2) * b_scale);
  return bias ? result + bias : result;
}

Terms dynamic_quantize_mat_mul(Source& node) {
  return dynamic_product(node.input(0), node.input(1), node.optional_input(3), node.input(2),
                         node.optional_input(4));
}

Terms quantized_attention(Source& node) {
  const Term packed =
      scaled_product(node.input(0), node.optional_input(6), node.input(3), node.input(1),
                     node.optional_input(7), node.input(4), node.input(2));
  return attend_packed(node, packed, node.optional_input(5), {}, node.optional_input(8));
}

Terms quantized_embed_layer_norm(Source& node) {
  constexpr size_t kToScale = 6;
  constexpr size_t kToZeroPoint = 11;
  return embed_and_normalize(node, {}, [&](size_t i) {
    return dequantize(node.input(i),
                      {node.input(i + kToScale), node.optional_input(i + kToZeroPoint)});
  });
}

Terms mat_mul_integer_to_float(Source& node) {
  return scaled_product(node.input(0), node.optional_input(4), node.input(2), node.input(1),
                        node.optional_input(5), node.input(3), node.optional_input(6));
}

constexpr std::array kQuantizedOperators = {
    LoweringRule{"ConvInteger", conv_integer},
    LoweringRule{"DequantizeLinear", dequantize_linear},
    LoweringRule{"DynamicQuantizeLinear", dynamic_quantize_linear},
    LoweringRule{"MatMulInteger", mat_mul_integer},
    LoweringRule{"QLinearConv", linear_conv},
    LoweringRule{"QLinearMatMul", linear_mat_mul},
    LoweringRule{"QuantizeLinear", quantize_linear},
    LoweringRule{"com.microsoft.DequantizeLinear", dequantize_linear},
    LoweringRule{"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_mat_mul},
    LoweringRule{"com.microsoft.MatMulIntegerToFloat", mat_mul_integer_to_float},
    LoweringRule{"com.microsoft.QAttention", quantized_attention},
    LoweringRule{"com.microsoft.QEmbedLayerNormalization", quantized_embed_layer_norm},
    LoweringRule{"com.microsoft.QGemm", linear_gemm},
    LoweringRule{"com.microsoft.QLinearAdd", linear_binary<ops::BinaryKind::add>},
    LoweringRule{"com.microsoft.QLinearAveragePool", linear_average_pool<false>},
    LoweringRule{"com.microsoft.QLinearConcat", linear_concat},
    LoweringRule{"com.microsoft.QLinearConv", linear_conv},
    LoweringRule{"com.microsoft.QLinearGlobalAveragePool", linear_average_pool<true>},
    LoweringRule{"com.microsoft.QLinearLeakyRelu", linear_leaky_relu},
    LoweringRule{"com.microsoft.QLinearMul", linear_binary<ops::BinaryKind::mul>},
    LoweringRule{"com.microsoft.QLinearSigmoid", linear_sigmoid},
    LoweringRule{"com.microsoft.QLinearSoftmax", linear_softmax},
    LoweringRule{"com.microsoft.QLinearWhere", linear_where},
    LoweringRule{"com.microsoft.QuantizeLinear", quantize_linear},
};

}  // namespace

Term dynamic_product(Term x, Term weights, Term zero_point, Term scale, Term bias) {
  const Terms a = quantize_dynamically(x);
  return scaled_product(a[0], a[2], a[1], weights, zero_point, scale, bias);
}

std::span<const LoweringRule> quantized_operators() { return kQuantizedOperators; }

}  // namespace ferrule::onnx
