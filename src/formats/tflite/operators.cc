#include "formats/tflite/operators.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/fail.h"
#include "formats/tflite/builtin_names.h"
#include "formats/tflite/import.h"

namespace ferrule::tflite {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

/// The operator that is being translated.
struct Source {
  Reader& reader;
  const fb::Operator& op;
  const Graph& graph;
  Node& node;

  /// Its options. As in LiteRT, missing ones, or those of another operator, read as the defaults.
  template <typename Options>
  typename Options::NativeTableType options() const {
    typename Options::NativeTableType values;
    if (const Options* stored = table<Options>()) stored->UnPackTo(&values);
    return values;
  }

  /// Null if there are none. Throws at a field that was added to the format after our schema.
  template <typename Options>
  const Options* table() const {
    if (op.options_type() != fb::OptionsTraits<Options>::enum_value) return nullptr;
    if (op.options() == nullptr) return nullptr;
    const auto* raw = static_cast<const flatbuffers::Table*>(op.options());
    const size_t end = flatbuffers::ReadScalar<flatbuffers::voffset_t>(raw->GetVTable());
    const auto known =
        static_cast<flatbuffers::voffset_t>(Options::MiniReflectTypeTable()->num_elems);
    reader.count_copy(end);
    for (size_t slot = flatbuffers::FieldIndexToOffset(known); slot + 1 < end; slot += 2) {
      if (raw->CheckField(static_cast<flatbuffers::voffset_t>(slot))) {
        fail(ErrorCode::unsupported, "it sets an option that is newer than Ferrule");
      }
    }
    return static_cast<const Options*>(op.options());
  }

  /// Null for an input that is left out.
  const TensorInfo* input(size_t i) const {
    if (i >= node.inputs.size() || node.inputs[i] == TensorId::none) return nullptr;
    return &graph.info(node.inputs[i]);
  }

  /// For options that repeat how many operands there are.
  void expect_count(int32_t stated, size_t actual) const {
    if (std::cmp_not_equal(stated, actual)) {
      fail(ErrorCode::invalid_model, "its options speak of {} parts and it has {}", stated, actual);
    }
  }

  std::vector<int64_t> integers(const flatbuffers::Vector<int32_t>* stored) const {
    const std::vector<int32_t> values = reader.copy(stored);
    return {values.begin(), values.end()};
  }
};

Activation activation(fb::Activation stored) {
  // clang-format off
  switch (stored) {
    case fb::Activation::none:         return Activation::none;
    case fb::Activation::relu:         return Activation::relu;
    case fb::Activation::relu6:        return Activation::relu6;
    case fb::Activation::relu_n1_to_1: return Activation::relu_n1_to_1;
  }
  // clang-format on
  fail(ErrorCode::unsupported, "its fused activation, number {}, is not a kind of ReLU",
       static_cast<int>(stored));
}

template <typename Options>
ops::Window window(const Options& options) {
  if (options.padding != fb::Padding::same && options.padding != fb::Padding::valid) {
    fail(ErrorCode::unsupported, "its padding, number {}, is neither SAME nor VALID",
         static_cast<int>(options.padding));
  }
  ops::Window result{
      .stride = {options.stride_y, options.stride_x},
      .padding = options.padding == fb::Padding::same ? Padding::same : Padding::valid};
  if constexpr (requires { options.dilation_x; }) {
    result.dilation = {options.dilation_y, options.dilation_x};
  }
  return result;
}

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

template <BinaryKind kKind, typename Options>
Op arithmetic(const Source& source) {
  return ops::Binary{kKind, activation(source.options<Options>().activation)};
}

Op leaky_relu(const Source& source) {
  return ops::Unary{UnaryKind::leaky_relu, source.options<fb::LeakyRelu>().alpha};
}

Op softmax(const Source& source) { return ops::Softmax{source.options<fb::Softmax>().beta}; }

template <ops::ReduceKind kKind>
Op reduce(const Source& source) {
  return ops::Reduce{kKind, source.options<fb::Reduce>().keep_dims};
}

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

Op concatenation(const Source& source) {
  const auto options = source.options<fb::Concat>();
  if (options.activation != fb::Activation::none) {
    fail(ErrorCode::unsupported, "it has a fused activation, which LiteRT also refuses");
  }
  return ops::Concat{options.axis};
}

Op pack(const Source& source) {
  const auto options = source.options<fb::Stack>();
  source.expect_count(options.count, source.node.inputs.size());
  return ops::Concat{.axis = options.axis, .new_axis = true};
}

Op unpack(const Source& source) {
  const auto options = source.options<fb::Unstack>();
  source.expect_count(options.count, source.node.outputs.size());
  if (source.node.inputs.size() != 1) fail(ErrorCode::invalid_model, "it takes one input");
  return ops::Split{.axis = options.axis, .drop_axis = true};
}

Op split(const Source& source) {
  source.expect_count(source.options<fb::Split>().count, source.node.outputs.size());
  if (!source.input(0) || !source.input(1)) {
    fail(ErrorCode::invalid_model, "it takes an axis and the data");
  }
  std::swap(source.node.inputs[0], source.node.inputs[1]);
  return ops::Split{};
}

Op gather(const Source& source) {
  const auto options = source.options<fb::Gather>();
  return ops::Gather{options.axis, options.batch_dims};
}

Op reshape(const Source& source) {
  if (const TensorInfo* shape = source.input(1); shape && shape->dtype == DType::int32) {
    // A computed tensor that is declared without axes has a rank that the converter did not know.
    const bool computed = source.graph.tensor(source.node.inputs[1]).constant == nullptr;
    if (shape->shape.rank() == 1 || (shape->shape.rank() == 0 && computed)) return ops::Reshape{};
  }

  // Older files have the shape in the options, beside a second input that is absent or useless.
  if (source.node.inputs.size() == 2) source.node.inputs.pop_back();
  const auto* options = source.table<fb::Reshape>();
  std::vector<int64_t> extents = source.integers(options ? options->shape() : nullptr);
  if (extents == std::vector<int64_t>{0}) extents.clear();  // Their way to ask for a scalar.
  return ops::Reshape{std::move(extents)};
}

Op squeeze(const Source& source) {
  const auto* options = source.table<fb::Squeeze>();
  return ops::Squeeze{source.integers(options ? options->axes() : nullptr)};
}

Op strided_slice(const Source& source) {
  const auto options = source.options<fb::StridedSlice>();
  return ops::StridedSlice{options.begin_mask,    options.end_mask,         options.ellipsis_mask,
                           options.new_axis_mask, options.shrink_axis_mask, options.end_is_offset};
}

/// For an operator whose options, if it has any, only repeat the types of its tensors.
template <typename Family, auto... kAttributes>
Op plain(const Source& /*source*/) {
  return Family{kAttributes...};
}

struct Builtin {
  std::string_view name;
  /// The newest version whose meaning is known. Most versions only add element types, which each
  /// family checks for itself.
  int32_t max_version;
  Op (*translate)(const Source&);
};

constexpr std::array kBuiltins = {
    Builtin{"ABS", 5, plain<ops::Unary, UnaryKind::abs>},
    Builtin{"ADD", 6, arithmetic<BinaryKind::add, fb::Add>},
    Builtin{"ARG_MAX", 3, plain<ops::ArgMax>},
    Builtin{"AVERAGE_POOL_2D", 3, pool<ops::PoolKind::average>},
    Builtin{"BATCH_MATMUL", 4, batch_matmul},
    Builtin{"CAST", 9, plain<ops::Convert, ops::ConvertKind::cast>},
    Builtin{"CONCATENATION", 7, concatenation},
    Builtin{"CONV_2D", 8, convolution<ops::Conv, fb::Conv>},
    Builtin{"DEPTHWISE_CONV_2D", 7, convolution<ops::DepthwiseConv, fb::DepthwiseConv>},
    Builtin{"DEQUANTIZE", 9, plain<ops::Convert, ops::ConvertKind::dequantize>},
    Builtin{"DIV", 2, arithmetic<BinaryKind::div, fb::Div>},
    Builtin{"EXPAND_DIMS", 1, plain<ops::ExpandDims>},
    Builtin{"FLOOR_DIV", 3, plain<ops::Binary, BinaryKind::floor_div>},
    Builtin{"FULLY_CONNECTED", 14, fully_connected},
    Builtin{"GATHER", 8, gather},
    Builtin{"GATHER_ND", 6, plain<ops::GatherNd>},
    Builtin{"HARD_SWISH", 1, plain<ops::Unary, UnaryKind::hard_swish>},
    Builtin{"LEAKY_RELU", 2, leaky_relu},
    Builtin{"LOGISTIC", 3, plain<ops::Unary, UnaryKind::logistic>},
    Builtin{"MAXIMUM", 4, plain<ops::Binary, BinaryKind::maximum>},
    Builtin{"MAX_POOL_2D", 3, pool<ops::PoolKind::max>},
    Builtin{"MEAN", 3, reduce<ops::ReduceKind::mean>},
    Builtin{"MINIMUM", 4, plain<ops::Binary, BinaryKind::minimum>},
    Builtin{"MUL", 8, arithmetic<BinaryKind::mul, fb::Mul>},
    Builtin{"PACK", 5, pack},
    Builtin{"PAD", 6, plain<ops::Pad>},
    Builtin{"PADV2", 6, plain<ops::Pad>},
    Builtin{"PRELU", 1, plain<ops::Binary, BinaryKind::prelu>},
    Builtin{"QUANTIZE", 6, plain<ops::Convert, ops::ConvertKind::quantize>},
    Builtin{"REDUCE_MAX", 3, reduce<ops::ReduceKind::max>},
    Builtin{"RELU", 3, plain<ops::Unary, UnaryKind::relu>},
    Builtin{"RELU6", 3, plain<ops::Unary, UnaryKind::relu6>},
    Builtin{"RESHAPE", 1, reshape},
    Builtin{"RESIZE_BILINEAR", 4, resize<ops::ResizeKind::bilinear, fb::ResizeBilinear>},
    Builtin{"RESIZE_NEAREST_NEIGHBOR", 4, resize<ops::ResizeKind::nearest, fb::ResizeNearest>},
    Builtin{"SHAPE", 1, plain<ops::ShapeOf>},
    Builtin{"SLICE", 8, plain<ops::Slice>},
    Builtin{"SOFTMAX", 4, softmax},
    Builtin{"SPLIT", 5, split},
    Builtin{"SQRT", 2, plain<ops::Unary, UnaryKind::sqrt>},
    Builtin{"SQUEEZE", 2, squeeze},
    Builtin{"STRIDED_SLICE", 8, strided_slice},
    Builtin{"SUB", 5, arithmetic<BinaryKind::sub, fb::Sub>},
    Builtin{"SUM", 2, reduce<ops::ReduceKind::sum>},
    Builtin{"TANH", 3, plain<ops::Unary, UnaryKind::tanh>},
    Builtin{"TRANSPOSE", 9, plain<ops::Transpose>},
    Builtin{"TRANSPOSE_CONV", 5, transpose_conv},
    Builtin{"UNPACK", 6, unpack},
};

int32_t builtin_code(const fb::OperatorCode& code) {
  return std::max<int32_t>(code.short_code(), code.code());
}

bool is_custom(const fb::OperatorCode& code) {
  return builtin_name(builtin_code(code)) == "CUSTOM";
}

}  // namespace

std::string operator_type(const fb::OperatorCode& code) {
  if (is_custom(code) && size_of(code.custom_name()) > 0) {
    constexpr size_t kMaxLength = 100;
    const std::string quoted = quote(code.custom_name()->string_view().substr(0, kMaxLength));
    return quoted.substr(1, quoted.size() - 2);
  }
  const std::string_view name = builtin_name(builtin_code(code));
  return name.empty() ? fmt::format("BUILTIN_{}", builtin_code(code)) : std::string(name);
}

void translate_operator(Reader& reader, const fb::OperatorCode& code, const fb::Operator& op,
                        const Graph& graph, Node& node) {
  if (is_custom(code)) fail(ErrorCode::unsupported, "it is a custom operator");
  const std::string_view name = builtin_name(builtin_code(code));
  if (name.empty()) {
    fail(ErrorCode::unsupported, "the builtin code {} is unknown, and may be newer than Ferrule",
         builtin_code(code));
  }
  const auto* builtin = std::ranges::find(kBuiltins, name, &Builtin::name);
  if (builtin == kBuiltins.end()) fail(ErrorCode::unsupported, "it is not implemented");
  if (code.version() > builtin->max_version) {
    fail(ErrorCode::unsupported, "it has version {}, and the newest that Ferrule knows is {}",
         code.version(), builtin->max_version);
  }
  node.op = builtin->translate({reader, op, graph, node});
}

std::vector<std::string_view> importable_operators() {
  std::vector<std::string_view> names(kBuiltins.size());
  std::ranges::transform(kBuiltins, names.begin(), &Builtin::name);
  return names;
}

}  // namespace ferrule::tflite
