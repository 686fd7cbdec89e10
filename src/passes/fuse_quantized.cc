// Quantized ONNX models write an operator as "dequantize, compute in float, quantize". This pass
// finds that pattern and computes the quantized result with an integer node. The float node is then
// dead, unless its own result is wanted.
#include <algorithm>
#include <cmath>
#include <map>

#include "formats/built.h"
#include "ops/core/numeric_types.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/linear/matmul.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/quantization/explicit_scales.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"
#include "passes/layer_constants.h"

namespace ferrule::passes {
namespace {

using ops::ConvertKind;

constexpr size_t kLongestChain = 8;

bool is_conversion(const Node* node, ConvertKind kind) {
  const auto* convert = node == nullptr ? nullptr : node->op.as<ops::Convert>();
  return convert != nullptr && convert->kind == kind;
}

bool is_binary(const Node* node, ops::BinaryKind kind) {
  const auto* binary = node == nullptr ? nullptr : node->op.as<ops::Binary>();
  return binary != nullptr && binary->kind == kind && binary->activation == Activation::none;
}

bool is_layer(const Node* node) {
  return node != nullptr && node->op.is<ops::Conv, ops::DepthwiseConv, ops::FullyConnected>();
}

bool is_sum_or_product(const Node* node) {
  using enum ops::BinaryKind;
  return is_binary(node, add) || is_binary(node, sub) || is_binary(node, mul);
}

bool expands_constant(const Rewriter& rewriter, const Node* node) {
  return node != nullptr && node->op.is<ops::ExpandWeights>() &&
         rewriter.constant(node->inputs[0]) != nullptr;
}

bool rearranges(const Node& node) {
  return node.op.is<ops::Transpose, ops::Reshape, ops::Squeeze, ops::ExpandDims>();
}

/// Whether each output element is an input element, chosen in a way that quantization does not
/// change.
bool selects(const Node& node) {
  if (const auto* pool = node.op.as<ops::Pool>()) {
    return pool->kind == ops::PoolKind::max && pool->activation == Activation::none;
  }
  const auto* resize = node.op.as<ops::ResizeImage>();
  return rearranges(node) || (resize != nullptr && resize->kind == ops::ResizeKind::nearest);
}

/// The layer with `change` made to its attributes.
template <typename Change>
Op changed(const Op& layer, const Change& change) {
  const auto with = [&](auto attributes) {
    change(attributes);
    return Op(attributes);
  };
  if (const auto* conv = layer.as<ops::Conv>()) return with(*conv);
  if (const auto* depthwise = layer.as<ops::DepthwiseConv>()) return with(*depthwise);
  return with(layer.get<ops::FullyConnected>());
}

/// A chain of nodes that ends at some tensor. `moves` only move, select or clamp values, and are in
/// graph order. `origin` produces the input of the first, and may be null.
struct Chain {
  const Node* origin = nullptr;
  std::vector<const Node*> moves;
};

class Fuser {
 public:
  explicit Fuser(Rewriter& rewriter) : rewriter_(rewriter) {}

  void visit(const Node& node) {
    if (is_conversion(&node, ConvertKind::quantize) && node.op.get<ops::Convert>().ties_to_even) {
      visit_quantize(node);
    } else if (is_conversion(&node, ConvertKind::dequantize)) {
      const TensorId source = stored(node.inputs[0]);
      if (source != node.inputs[0]) rewriter_.emit(node, {node.op, {source}, node.outputs});
    } else if (is_binary(&node, ops::BinaryKind::mul) && !fuse_dynamic(node, 0)) {
      fuse_dynamic(node, 1);
    }
  }

 private:
  template <typename Predicate>
  Chain trace(TensorId id, const Predicate& passes) const {
    Chain chain{rewriter_.producer(id)};
    while (chain.origin != nullptr && chain.moves.size() < kLongestChain && passes(*chain.origin)) {
      chain.moves.insert(chain.moves.begin(), chain.origin);
      chain.origin = rewriter_.producer(chain.origin->inputs[0]);
    }
    return chain;
  }

  /// The earliest tensor with the values and the quantization parameters of `id`. ONNX integer
  /// tensors carry no scales, so the importer strips them from each result with one cast and
  /// attaches them for each reader with another.
  TensorId stored(TensorId id) const {
    const Node* labelling = rewriter_.producer(id);
    if (!is_conversion(labelling, ConvertKind::cast)) return id;
    const Node* stripping = rewriter_.producer(labelling->inputs[0]);
    if (!is_conversion(stripping, ConvertKind::cast)) return id;
    const TensorId source = stripping->inputs[0];
    const TensorInfo& info = rewriter_.info(id);
    if (rewriter_.info(source) != info ||
        rewriter_.info(labelling->inputs[0]).dtype != info.dtype) {
      return id;
    }
    const auto copy = copies_.find(source);
    return copy == copies_.end() ? source : copy->second;
  }

  /// The tensor that `id` is dequantized from, if it is of `dtype` and has a single scale; else
  /// TensorId::none.
  TensorId integers_of(TensorId id, DType dtype) const {
    const Node* node = rewriter_.producer(id);
    if (!is_conversion(node, ConvertKind::dequantize)) return TensorId::none;
    const TensorId source = stored(node->inputs[0]);
    const TensorInfo& info = rewriter_.info(source);
    return info.dtype == dtype && !info.quantization.is_per_channel() ? source : TensorId::none;
  }

  /// Emits `nodes` in place of `old`, as a chain that starts from `input`, and returns the last
  /// result. The results are new tensors with the type and quantization of `like`, except that with
  /// `is_final` the last is the output of `old`.
  TensorId emit_chain(const Node& old, std::vector<Node> nodes, TensorId input, TensorId like,
                      bool is_final) {
    for (Node& node : nodes) {
      const TensorDef tensor{rewriter_.tensor(node.outputs[0]).name, rewriter_.info(like)};
      node.inputs[0] = input;
      input = is_final && &node == &nodes.back()
                  ? old.outputs[0]
                  : rewriter_.add_tensor(tensor, rewriter_.dims(node.outputs[0]));
      node.outputs = {input};
      if (node.source_op != old.source_op) node.fused_ops.push_back(node.source_op);
      rewriter_.emit(old, std::move(node));
    }
    return input;
  }

  static std::vector<Node> copies_of(const Chain& chain) {
    std::vector<Node> nodes;
    for (const Node* node : chain.moves) {
      if (!node->op.is<ops::Unary>()) nodes.push_back(*node);
    }
    return nodes;
  }

  /// Computes the output of `old` from `input`: the moves of `before`, then `layer`, then the moves
  /// of `after`.
  void replace(const Node& old, TensorId input, const Chain& before, Node layer,
               const Chain& after) {
    std::vector<Node> nodes = copies_of(after);
    nodes.insert(nodes.begin(), std::move(layer));
    const TensorId arranged = emit_chain(old, copies_of(before), input, input, false);
    emit_chain(old, std::move(nodes), arranged, old.outputs[0], true);
  }

  void visit_quantize(const Node& node) {
    const TensorInfo& result = rewriter_.info(node.outputs[0]);
    if (!ops::is_8_bit(result.dtype) || result.quantization.is_per_channel()) return;
    Activation activation = Activation::none;
    const Chain chain = trace(node.inputs[0], [&](const Node& other) {
      const auto* unary = other.op.as<ops::Unary>();
      if (unary == nullptr || activation != Activation::none) return selects(other);
      if (unary->kind == ops::UnaryKind::relu) activation = Activation::relu;
      if (unary->kind == ops::UnaryKind::relu6) activation = Activation::relu6;
      return activation != Activation::none;
    });
    // Integer ops quantize relu6's limit with ties away from zero, and ONNX with ties to even. Fuse
    // only where the two agree.
    const float limit = 6 / result.quantization.scale();
    if (activation == Activation::relu6 && std::round(limit) != std::nearbyint(limit)) return;
    if (is_layer(chain.origin)) return fuse_layer(node, chain, activation);
    if (is_sum_or_product(chain.origin)) return fuse_binary(node, chain, activation);
    if (chain.origin == nullptr || activation != Activation::none) return;
    if (chain.origin->op.is<ops::Concat>()) return fuse_concat(node, chain);
    const TensorId source = unchanged_by(node, chain.origin->outputs[0]);
    if (source == TensorId::none) return;
    if (chain.moves.empty()) {
      copies_[node.outputs[0]] = source;
    } else {
      emit_chain(node, copies_of(chain), source, node.outputs[0], true);
    }
  }

  /// The integers that `id` is dequantized from, if `quantize` would give them back.
  TensorId unchanged_by(const Node& quantize, TensorId id) const {
    const TensorInfo& result = rewriter_.info(quantize.outputs[0]);
    const TensorId source = integers_of(id, result.dtype);
    if (source == TensorId::none || rewriter_.info(source).quantization != result.quantization) {
      return TensorId::none;
    }
    // A real value that overflows comes back as the largest or the smallest byte.
    return std::isfinite(255 * result.quantization.scale()) ? source : TensorId::none;
  }

  void fuse_binary(const Node& quantize, const Chain& after, Activation activation) {
    Node fused = *after.origin;
    for (TensorId& input : fused.inputs) {
      input = integers_of(input, rewriter_.info(quantize.outputs[0]).dtype);
      if (input == TensorId::none) return;
    }
    fused.op = ops::Binary{.kind = fused.op.get<ops::Binary>().kind,
                           .activation = activation,
                           .goes_through_float32 = true};
    replace(quantize, fused.inputs[0], {}, fused, after);
  }

  /// Quantizes the parts and concatenates their bytes. A part that only changes scale becomes a
  /// table lookup.
  void fuse_concat(const Node& quantize, const Chain& after) {
    Node fused = *after.origin;
    const auto is_dequantized = [&](TensorId id) {
      return is_conversion(rewriter_.producer(id), ConvertKind::dequantize);
    };
    if (!std::ranges::all_of(fused.inputs, is_dequantized)) return;
    for (TensorId& part : fused.inputs) {
      TensorId bytes = unchanged_by(quantize, part);
      if (bytes == TensorId::none) {
        const Node conversion{quantize.op, {part}, {part}, quantize.source_op};
        bytes = emit_chain(quantize, {conversion}, part, quantize.outputs[0], false);
      }
      part = bytes;
    }
    replace(quantize, fused.inputs[0], {}, fused, after);
  }

  void fuse_layer(const Node& quantize, const Chain& after, Activation activation) {
    const Node& layer = *after.origin;
    const Chain before = trace(layer.inputs[0], selects);
    const Node* expansion = rewriter_.producer(layer.inputs[1]);
    if (before.origin == nullptr || !expands_constant(rewriter_, expansion)) return;
    const TensorId input =
        integers_of(before.origin->outputs[0], rewriter_.info(quantize.outputs[0]).dtype);
    if (input == TensorId::none) return;
    const TensorInfo& info = rewriter_.info(input);
    const auto& [quantization, is_deferred] = expansion->op.get<ops::ExpandWeights>();
    if (!is_deferred || std::ranges::count(quantization.zero_points, quantization.zero_point()) !=
                            std::ssize(quantization.scales)) {
      return;
    }
    Node fused = layer;
    if (layer.inputs.size() > 2 && layer.inputs[2] != TensorId::none) {
      fused.inputs[2] = integer_bias(rewriter_, layer, *expansion, info.quantization.scale(),
                                     rewriter_.info(quantize.outputs[0]).quantization.scale());
      if (fused.inputs[2] == TensorId::none) return;
    }
    fused.inputs[1] = integer_weights(rewriter_, expansion->inputs[0], quantization, info.dtype);
    fused.op = changed(layer.op, [&](auto& attributes) {
      attributes.activation = activation;
      attributes.rounding = ops::Rounding::float32;
    });
    replace(quantize, input, before, std::move(fused), after);
  }

  /// The DynamicQuantize node for which `centring` computes cast(values - zero point); null if
  /// there is none.
  const Node* quantizer_before(const Node* centring) const {
    if (!is_conversion(centring, ConvertKind::cast)) return nullptr;
    const Node* difference = rewriter_.producer(centring->inputs[0]);
    if (!is_binary(difference, ops::BinaryKind::sub)) return nullptr;
    const Node* values = rewriter_.producer(difference->inputs[0]);
    const Node* zero = rewriter_.producer(difference->inputs[1]);
    if (!is_conversion(values, ConvertKind::cast) || !is_conversion(zero, ConvertKind::cast)) {
      return nullptr;
    }
    const Node* quantizer = rewriter_.producer(values->inputs[0]);
    const bool fits = quantizer != nullptr && quantizer->op.is<ops::DynamicQuantize>() &&
                      values->inputs[0] == quantizer->outputs[0] &&
                      zero->inputs[0] == quantizer->outputs[2];
    return fits ? quantizer : nullptr;
  }

  /// The float bias b, if `sum` adds int(floor(b / `step`)) to each channel of a convolution.
  TensorId floored_bias(const Node& sum, TensorId step) const {
    const Chain moves = trace(sum.inputs[0], rearranges);
    const Node* cast = trace(sum.inputs[1], rearranges).origin;
    const auto is_part_of_layer = [&](const Node* move) {
      return move->source_op == moves.origin->source_op;
    };
    if (moves.origin == nullptr || !moves.origin->op.is<ops::Conv, ops::DepthwiseConv>() ||
        !std::ranges::all_of(moves.moves, is_part_of_layer) ||
        !is_conversion(cast, ConvertKind::cast)) {
      return TensorId::none;
    }
    const Node* floor = rewriter_.producer(cast->inputs[0]);
    const auto* unary = floor == nullptr ? nullptr : floor->op.as<ops::Unary>();
    if (unary == nullptr || unary->kind != ops::UnaryKind::floor) return TensorId::none;
    const Node* ratio = rewriter_.producer(floor->inputs[0]);
    if (!is_binary(ratio, ops::BinaryKind::div) || ratio->inputs[1] != step) return TensorId::none;
    const int64_t channels = rewriter_.shape(moves.origin->outputs[0]).back();
    const Shape& added = rewriter_.shape(sum.inputs[1]);
    const bool fits = rewriter_.constant(ratio->inputs[0]) != nullptr &&
                      rewriter_.info(ratio->inputs[0]) == TensorInfo{DType::float32, {channels}} &&
                      added.rank() == rewriter_.shape(sum.inputs[0]).rank() && added.rank() > 2 &&
                      added[1] == channels && added.element_count() == channels;
    return fits ? ratio->inputs[0] : TensorId::none;
  }

  /// Fuses a dynamically quantized layer, which ONNX writes as float(integer sums) * (the input's
  /// scale * the weights' scales). Input `side` of `product` is taken for the sums.
  bool fuse_dynamic(const Node& product, size_t side) {
    const Node* cast = rewriter_.producer(product.inputs[side]);
    const Node* scaling = rewriter_.producer(product.inputs[1 - side]);
    if (!is_conversion(cast, ConvertKind::cast) || !is_binary(scaling, ops::BinaryKind::mul) ||
        rewriter_.info(product.outputs[0]) != rewriter_.info(cast->outputs[0])) {
      return false;
    }
    const Node* sum = rewriter_.producer(cast->inputs[0]);
    const TensorId bias = is_binary(sum, ops::BinaryKind::add)
                              ? floored_bias(*sum, scaling->outputs[0])
                              : TensorId::none;
    const Chain after = trace((bias == TensorId::none ? cast : sum)->inputs[0], rearranges);
    if (!is_layer(after.origin)) return false;
    Node fused = *after.origin;
    const Chain before = trace(fused.inputs[0], rearranges);
    const Node* quantizer = quantizer_before(before.origin);
    if (quantizer == nullptr) return false;
    const size_t varying = scaling->inputs[0] == quantizer->outputs[1] ? 0 : 1;
    const ConstantValue scales = rewriter_.constant(scaling->inputs[1 - varying]);
    if (scaling->inputs[varying] != quantizer->outputs[1] || scales == nullptr) return false;
    const auto count = static_cast<int64_t>(scales->element_count());
    const bool is_per_column = after.moves.empty() && count > 1 && scales->shape().back() == count;
    if (count != 1 && !is_per_column) return false;
    fused.inputs[1] = narrowed_weights(rewriter_, fused.inputs[1], scales->values<float>());
    if (fused.inputs[1] == TensorId::none) return false;
    if (bias != TensorId::none) fused.inputs = {fused.inputs[0], fused.inputs[1], bias};
    fused.op = changed(fused.op, [&](auto& attributes) {
      if constexpr (requires { attributes.input_range; }) {
        attributes.input_range = ops::InputRange::whole_tensor;
      } else {
        attributes.quantizes_whole_input = true;
        attributes.floors_bias = bias != TensorId::none;
      }
    });
    replace(product, quantizer->inputs[0], before, std::move(fused), after);
    return true;
  }

  Rewriter& rewriter_;
  /// Maps the result of a quantization that undoes a dequantization to the input of that
  /// dequantization.
  std::map<TensorId, TensorId> copies_;
};

}  // namespace

void fuse_quantized(Rewriter& rewriter) {
  if (!kReadsOnnx && !kReadsPaddle) return;  // No .tflite file has the pattern.
  Fuser fuser(rewriter);
  for (const Node* node : rewriter.nodes()) fuser.visit(*node);
}

void expand_weights(Rewriter& rewriter) {
  for (const Node* layer : rewriter.nodes()) {
    const Node* expansion = is_layer(layer) ? rewriter.private_producer(layer->inputs[1]) : nullptr;
    if (!expands_constant(rewriter, expansion)) continue;
    Node node = *layer;
    node.inputs[1] = rewriter.fold(*expansion);
    rewriter.emit(*layer, std::move(node));
  }
}

}  // namespace ferrule::passes
