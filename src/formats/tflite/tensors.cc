#include "formats/tflite/tensors.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "base/fail.h"
#include "formats/tflite/sparse.h"

namespace ferrule::tflite {
namespace {

struct ElementType {
  std::optional<DType> dtype;
  /// For a type that Ferrule lacks, or has only for constants.
  std::string_view name;
  /// Not 0 for a type with several values to a byte.
  int packed_bits = 0;
};

/// The handle of a variable, which Ferrule holds as an int32 scalar.
constexpr int8_t kResource = 13;

/// By the file's type code.
// clang-format off
constexpr std::array<ElementType, 23> kElementTypes = {{
    {DType::float32}, {DType::float16}, {DType::int32}, {DType::uint8}, {DType::int64},
    {{}, "string"}, {DType::boolean}, {DType::int16}, {DType::complex64}, {DType::int8},
    {DType::float64}, {{}, "complex128"}, {DType::uint64}, {DType::int32}, {{}, "variant"},
    {DType::uint32}, {DType::uint16}, {DType::int8, "int4", 4}, {{}, "bfloat16"},
    {DType::int8, "int2", 2}, {DType::uint8, "uint4", 4}, {{}, "float8_e4m3fn"},
    {{}, "float8_e5m2"},
}};
// clang-format on

std::string find_unsupported_reason(const Reader& reader, const fb::Tensor& tensor) {
  const auto type = static_cast<uint8_t>(tensor.type());
  if (type >= kElementTypes.size()) return fmt::format("has the unknown type {}", type);
  const ElementType& element = kElementTypes[type];
  if (!element.dtype) return fmt::format("has type {}", element.name);
  if (size_of(tensor.shape()) > kMaxRank) return fmt::format("has over {} axes", kMaxRank);
  if (tensor.sparsity() != nullptr &&
      (element.packed_bits != 0 || element.dtype == DType::boolean)) {
    return "is sparse and has values of under 8 bits";
  }
  if (tensor.external_buffer() != 0) return "is stored in another file";
  if (tensor.quantization() != nullptr &&
      tensor.quantization()->scheme_type() != fb::Scheme::NONE &&
      (blocks_of(tensor) == nullptr || element.dtype != DType::int8)) {
    return "has a custom, multi-axis or unsigned block-wise quantization";
  }
  if (element.packed_bits != 0 &&
      (tensor.is_variable() || reader.buffer(tensor.buffer()).empty())) {
    return fmt::format("has type {} and is not a constant", element.name);
  }
  return {};
}

void read_shape(const fb::Tensor& tensor, TensorDef& def) {
  const uint32_t rank = size_of(tensor.shape());
  const bool has_signature = size_of(tensor.shape_signature()) == rank;
  Index dimensions;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    // Converters store a free dimension as 1, with -1 in the signature. Some put the -1 in the
    // shape.
    const int32_t dimension = tensor.shape()->Get(axis);
    dimensions.push_back(dimension == -1 ? 1 : dimension);
    if (dimension == -1 || (has_signature && tensor.shape_signature()->Get(axis) == -1)) {
      def.free_axes |= 1U << axis;
    }
  }
  def.info.shape = Shape(dimensions);
}

ConstantValue read_constant(Reader& reader, const fb::Tensor& stored, const TensorInfo& info) {
  std::span<const std::byte> bytes = reader.buffer(stored.buffer());
  if (stored.sparsity() != nullptr) return read_sparse(reader, *stored.sparsity(), info, bytes);
  if (bytes.empty()) return nullptr;
  if (const int bits = kElementTypes[static_cast<size_t>(stored.type())].packed_bits; bits != 0) {
    return reader.expanded().unpack(info, bytes, bits, reader.file());
  }
  if (bytes.size() < info.byte_size()) {
    fail(ErrorCode::invalid_model, "{} takes {} bytes, and its buffer has {}", to_string(info),
         info.byte_size(), bytes.size());
  }
  bytes = bytes.first(info.byte_size());  // Some writers pad their buffers.
  if (info.dtype == DType::boolean) {
    // Any byte but 0 is true in a file, while a C++ bool must be 0 or 1.
    reader.count_copy(bytes.size());
    auto tensor = std::make_shared<Tensor>(info);
    std::ranges::transform(bytes, tensor->mutable_values<bool>().begin(),
                           [](std::byte byte) { return byte != std::byte{0}; });
    return tensor;
  }
  const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % dtype_size(info.dtype) == 0;
  if (!aligned) reader.count_copy(bytes.size());
  return std::make_shared<Tensor>(Tensor::borrow(info, bytes, reader.file()));
}

}  // namespace

Quantization read_quantization(Reader& reader, const fb::Quantization* stored,
                               const TensorInfo& info) {
  // Converters leave calibration results on floats, and a scale of 0 on plain integers.
  if (stored == nullptr || is_float(info.dtype) || info.dtype == DType::boolean) return {};
  if (stored->scheme_as_Blocks() != nullptr) return {};
  Quantization result{.scales = reader.copy(stored->scales())};
  const bool is_8_bit = dtype_size(info.dtype) == 1;
  const bool has_no_scale = std::ranges::count(result.scales, 0.0F) == std::ssize(result.scales);
  if (has_no_scale && !(is_8_bit && result.is_per_channel())) return {};

  for (const int64_t zero_point : reader.copy(stored->zero_points())) {
    if (!std::in_range<int32_t>(zero_point)) {
      fail(ErrorCode::invalid_model, "the zero point {} is out of range", zero_point);
    }
    result.zero_points.push_back(static_cast<int32_t>(zero_point));
  }
  // Channels that share their zero point may store it once.
  if (result.zero_points.size() == 1) {
    result.zero_points.assign(result.scales.size(), int32_t{result.zero_points[0]});
  }
  // The validator sees only the inputs and outputs of nodes, which an LSTM's intermediates are not.
  if (result.zero_points.size() != result.scales.size()) {
    fail(ErrorCode::invalid_model, "the quantization has {} scales and {} zero points",
         result.scales.size(), result.zero_points.size());
  }
  // A bias often carries the axis of its filter, which it does not have.
  if (result.is_per_channel() && info.shape.rank() != 1) result.axis = stored->axis();
  // A channel of weights that are all 0, or nearly so, can have a scale of 0, and so can its bias.
  if (result.is_per_channel() || info.dtype == DType::int32 || info.dtype == DType::int64) {
    std::ranges::replace(result.scales, 0.0F, kScaleForZero);
  }
  return result;
}

const fb::Blocks* blocks_of(const fb::Tensor& tensor) noexcept {
  return tensor.quantization() == nullptr ? nullptr : tensor.quantization()->scheme_as_Blocks();
}

ImportedTensor import_tensor(Reader& reader, const fb::Tensor& tensor, int index) {
  ImportedTensor result{.def = {.name = reader.copy(tensor.name()), .source_id = index}};
  TensorDef& def = result.def;
  try {
    result.unsupported_reason = find_unsupported_reason(reader, tensor);
    if (size_of(tensor.shape()) <= kMaxRank) read_shape(tensor, def);
    if (!result.unsupported_reason.empty()) return result;
    def.info.dtype = *kElementTypes[static_cast<size_t>(tensor.type())].dtype;
    if (tensor.type() == kResource) {
      def.info.shape = {};
      def.free_axes = 0;
      return result;
    }
    def.info.quantization = read_quantization(reader, tensor.quantization(), def.info);
    if (!tensor.is_variable()) def.constant = read_constant(reader, tensor, def.info);
  } catch (const Error& error) {
    throw Error(error.code() == ErrorCode::over_limit ? error.code() : ErrorCode::invalid_model,
                fmt::format("tensor {} ({}): {}", index, quote(def.name), error.what()),
                std::nullopt, def.name);
  }
  return result;
}

}  // namespace ferrule::tflite
