#include "layer.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

namespace {

using namespace std::string_view_literals;

const ferrule_attribute& attribute(const ferrule_node& node, std::string_view name) {
  const std::span all(node.attributes, node.attribute_count);
  return **std::ranges::find(all, name, &ferrule_attribute::name);
}

bool is_conv(const ferrule_node& node) { return node.op == "conv"sv; }
const ferrule_tensor* bias_of(const ferrule_node& node) {
  return node.input_count > 2 ? node.inputs[2] : nullptr;
}

int64_t depth_of(const ferrule_tensor& weights) {
  return static_cast<int64_t>(weights.byte_size) / weights.shape[0];
}

/// What one step of a sum is worth in steps of the output.
double multiplier(const ferrule_node& node, int64_t column) {
  const ferrule_tensor& weights = *node.inputs[1];
  return double{node.inputs[0]->scales[0]} * weights.scales[weights.scale_count > 1 ? column : 0] /
         node.outputs[0]->scales[0];
}

Column read_column(const ferrule_node& node, int64_t column) {
  int exponent = 0;
  const double fraction = std::frexp(multiplier(node, column), &exponent);
  const ferrule_tensor* bias = bias_of(node);
  Column result{.bias = bias == nullptr ? 0 : static_cast<const int32_t*>(bias->data)[column]};
  result.mantissa =
      static_cast<uint64_t>(std::round(std::ldexp(fraction, is_conv(node) ? 31 : 53)));
  result.shift = (is_conv(node) ? 0 : 53) - exponent;
  if (is_conv(node) && result.mantissa >> 31 != 0) {  // It was rounded up to 1.
    result.mantissa /= 2;
    --result.shift;
  }
  return result;
}

/// `axis` is 0 for the height and 1 for the width.
Axis read_axis(const ferrule_node& node, int axis) {
  Axis result{node.inputs[0]->shape[1 + axis],
              node.outputs[0]->shape[1 + axis],
              node.inputs[1]->shape[1 + axis],
              attribute(node, "stride").integers[axis],
              attribute(node, "dilation").integers[axis],
              attribute(node, "pad_before").integers[axis]};
  if (attribute(node, "padding").text == "same"sv) {
    const int64_t reach =
        (result.output - 1) * result.stride + (result.kernel - 1) * result.dilation + 1;
    const int64_t total = std::max<int64_t>(reach - result.input, 0);
    result.pad_before = (total + attribute(node, "pads_first").integers[0]) / 2;
  }
  return result;
}

void read_activation(const ferrule_node& node, Layer& layer) {
  const auto stored = [&](float limit) {
    const float steps = std::round(limit / node.outputs[0]->scales[0]);
    return static_cast<int>(
        std::clamp<double>(double{steps} + layer.output_zero_point, INT8_MIN, INT8_MAX));
  };
  const std::string_view activation = attribute(node, "activation").text;
  if (activation == "none") return;
  layer.lowest = stored(activation == "relu_n1_to_1" ? -1 : 0);
  if (activation != "relu") layer.highest = stored(activation == "relu6" ? 6 : 1);
}

}  // namespace

const char* refusal(const ferrule_node& node) {
  if (!is_conv(node) && node.op != "fully_connected"sv)
    return "the matrix unit runs only convolutions and fully connected layers";
  const ferrule_tensor& input = *node.inputs[0];
  const ferrule_tensor& weights = *node.inputs[1];
  for (const ferrule_tensor* tensor : {&input, &weights, node.outputs[0]}) {
    if (tensor->dtype != FERRULE_INT8) return "the matrix unit takes only int8";
    if (tensor->byte_size == 0) return "it has an empty tensor";
  }
  if (weights.data == nullptr || (bias_of(node) != nullptr && bias_of(node)->data == nullptr))
    return "its weights are computed";
  if (weights.zero_points[0] != 0) return "its weights have a zero point";
  if (is_conv(node) && input.shape[3] != weights.shape[3]) return "it has groups";
  if (depth_of(weights) > kMostDepth) return "its weights do not fit the unit's memory";
  if (attribute(node, "rounding").text != (is_conv(node) ? "twice"sv : "float64"sv))
    return "the unit does not have its rounding rule";
  for (int64_t column = 0; column < weights.shape[0]; ++column) {
    const double scale = multiplier(node, column);
    if (!(scale >= 0x1p-31 && scale < 0.999)) return "its scales are out of the unit's range";
  }
  return nullptr;
}

Layer read_layer(const ferrule_node& node) {
  const ferrule_tensor& input = *node.inputs[0];
  const ferrule_tensor& weights = *node.inputs[1];
  Layer layer{.channels = weights.shape[weights.rank - 1],
              .rounds_twice = is_conv(node),
              .input_zero_point = input.zero_points[0],
              .output_zero_point = node.outputs[0]->zero_points[0]};
  if (is_conv(node)) {
    layer.y = read_axis(node, 0);
    layer.x = read_axis(node, 1);
  }
  layer.images =
      static_cast<int64_t>(input.byte_size) / (layer.y.input * layer.x.input * layer.channels);
  const auto* values = static_cast<const int8_t*>(weights.data);
  layer.weights.assign(values, values + weights.byte_size);
  for (int64_t column = 0; column < weights.shape[0]; ++column)
    layer.columns.push_back(read_column(node, column));
  read_activation(node, layer);
  return layer;
}
