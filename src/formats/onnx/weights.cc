#include "formats/onnx/weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/file.h"
#include "formats/onnx/contents.h"
#include "formats/onnx/messages.h"
#include "formats/protobuf.h"
#include "tensor/convert.h"
#include "tensor/parse.h"

namespace ferrule::onnx {

using protobuf::Field;
using protobuf::Fields;

struct Weights::Message {
  explicit Message(std::string_view encoded) {
    for (const Field& field : Fields(encoded)) take(field);
    // Floats are usually one packed field, which is as good as raw data.
    if (float_fields.size() == 1 && float_fields[0].is_delimited()) {
      packed_floats = float_fields[0].bytes();
    } else {
      for (const Field& field : float_fields) field.append_to(floats);
    }
  }

  void take(const Field& field) {
    const uint32_t number = field.number();
    if (number == 1) field.append_to(dimensions);
    if (number == 2) type = field.integer();
    if (number == 3) is_segment = true;
    if (number == 4) float_fields.push_back(field);
    if (number == 5 || number == 7 || number == 11) field.append_to(integers);
    if (number == 6) strings.push_back(field.bytes());
    if (number == 8) name = field.bytes();
    if (number == 9) raw = field.bytes();
    if (number == 10) field.append_to(doubles);
    if (number == 13) take_external_entry(field.bytes());
    if (number == 14) is_external = field.integer() == 1;
  }

  void take_external_entry(std::string_view entry) {
    std::string_view key;
    std::string_view value;
    for (const Field& field : Fields(entry)) {
      if (field.number() == 1) key = field.bytes();
      if (field.number() == 2) value = field.bytes();
    }
    if (key == "location") location = value;
    if (key == "offset") offset = value;
    if (key == "length" && !value.empty()) length = value;
  }

  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> dimensions;
  bool is_segment = false;
  std::vector<Field> float_fields;
  std::vector<std::string_view> strings;
  // The values are in one of these five, or in another file.
  std::string_view raw;
  std::string_view packed_floats;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  bool is_external = false;
  std::string_view location;
  std::string_view offset = "0";
  std::string_view length = "0";
};

struct Weights::Region {
  std::shared_ptr<const FileBytes> file;
  std::span<const std::byte> bytes;
};

namespace {

/// A type that has several values in each byte, the first in the lowest bits.
struct PackedType {
  DType dtype;
  int bits;
};

std::optional<PackedType> packed_type(int64_t number) {
  if (number == 21 || number == 22) return {{number == 21 ? DType::uint8 : DType::int8, 4}};
  if (number == 25 || number == 26) return {{number == 25 ? DType::uint8 : DType::int8, 2}};
  return std::nullopt;
}

Tensor unpack(const Tensor& packed, PackedType type, const Shape& shape) {
  Tensor result(type.dtype, shape);
  const std::span<const uint8_t> from = packed.values<uint8_t>();
  const std::span<std::byte> to = result.mutable_bytes();
  const size_t per_byte = 8 / static_cast<size_t>(type.bits);
  const int sign = type.dtype == DType::int8 ? 1 << (type.bits - 1) : 0;
  for (size_t i = 0; i < to.size(); ++i) {
    const int code = from[i / per_byte] >> (i % per_byte * type.bits) & ((1 << type.bits) - 1);
    to[i] = static_cast<std::byte>((code ^ sign) - sign);
  }
  return result;
}

void expect_size(const TensorInfo& info, size_t size) {
  if (size == info.byte_size()) return;
  fail(ErrorCode::invalid_model, "it is {}, which takes {} bytes, and it has {}", to_string(info),
       info.byte_size(), size);
}

/// Each integer has one element in its low bytes, even a float16.
Tensor narrow(const std::vector<int64_t>& integers, const TensorInfo& info) {
  const size_t size = dtype_size(info.dtype);
  expect_size(info, integers.size() * size);
  Tensor result(info);
  std::byte* to = result.mutable_bytes().data();
  for (size_t i = 0; i < integers.size(); ++i) {
    const int64_t value = info.dtype == DType::boolean ? int64_t{integers[i] != 0} : integers[i];
    std::memcpy(to + i * size, &value, size);
  }
  return result;
}

uint64_t parse_position(std::string_view text) {
  const std::optional<uint64_t> number = parse_number<uint64_t>(text);
  if (!number) fail(ErrorCode::invalid_model, "{} is not a position in a file", quote(text));
  return *number;
}

/// The row-major position of each value of a sparse tensor, whose `indices` are either such
/// positions or coordinates.
std::vector<int64_t> sparse_positions(const Tensor& indices, const Shape& shape, int64_t count) {
  const Shape space = indices.shape().rank() == 1 ? Shape{shape.element_count()} : shape;
  if (indices.dtype() != DType::int64 || indices.shape().element_count() != count * space.rank()) {
    fail(ErrorCode::invalid_model, "its {} values have the indices {}", count,
         to_string(indices.info()));
  }
  const auto rank = static_cast<size_t>(space.rank());
  std::vector<int64_t> positions(static_cast<size_t>(count));
  for (size_t i = 0; i < positions.size(); ++i) {
    positions[i] = space.flatten(Index(indices.values<int64_t>().subspan(i * rank, rank)));
  }
  return positions;
}

/// Throws `error` again with the name of the weight that it is about.
[[noreturn]] void rethrow_for_weight(std::string_view name, const Error& error) {
  const ErrorCode code = error.code();
  throw Error(code == ErrorCode::invalid_argument ? ErrorCode::invalid_model : code,
              fmt::format("the weight {}: {}", quote(name), error.what()), std::nullopt,
              std::string(name));
}

}  // namespace

Weights::Region Weights::locate(const Message& message, size_t size) {
  if (!message.is_external) {
    return {file_,
            std::as_bytes(std::span(message.raw.empty() ? message.packed_floats : message.raw))};
  }
  const uint64_t known_bytes = external_.bytes();
  std::shared_ptr<const FileBytes> file = external_.open(message.location);
  builder_.allow_for(external_.bytes() - known_bytes);
  const std::span<const std::byte> all = file->bytes();
  const uint64_t offset = parse_position(message.offset);
  // ONNX Runtime takes a length of 0, like a missing one, for the tensor's own size.
  const uint64_t given = parse_position(message.length);
  const uint64_t length = given == 0 ? size : given;
  if (offset > all.size() || length > all.size() - offset) {
    fail(ErrorCode::invalid_model,
         "its {} bytes at {} lie past the end of {}, which has {}; download that file again",
         length, offset, quote(message.location), all.size());
  }
  return {std::move(file), all.subspan(offset, length)};
}

ConstantValue Weights::load(const Message& message, const TensorInfo& info) {
  const auto own = [](Tensor value) { return std::make_shared<const Tensor>(std::move(value)); };
  const bool has_floats = info.dtype == DType::float32 || info.dtype == DType::complex64;
  if (message.is_external || !message.raw.empty() ||
      (has_floats && !message.packed_floats.empty())) {
    const auto [file, bytes] = locate(message, info.byte_size());
    expect_size(info, bytes.size());
    const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % dtype_size(info.dtype) == 0;
    if (is_aligned && info.dtype != DType::boolean) return own(Tensor::borrow(info, bytes, file));
    builder_.charge(bytes.size());
    if (!is_aligned) return ConstantValue::in_file(info, bytes, file);
    // Any byte but 0 is true in a file, while a C++ bool must be 0 or 1.
    return own(convert(Tensor::borrow({DType::uint8, info.shape}, bytes, file), DType::boolean));
  }
  if (!has_floats && info.dtype != DType::float64) return own(narrow(message.integers, info));
  const std::span<const std::byte> bytes = has_floats ? std::as_bytes(std::span(message.floats))
                                                      : std::as_bytes(std::span(message.doubles));
  expect_size(info, bytes.size());
  return own(Tensor::from_bytes(info, bytes));
}

void Weights::load_strings(const Message& message, const Shape& shape, Weight& weight) {
  if (std::ssize(message.strings) != shape.element_count()) {
    fail(ErrorCode::invalid_model, "it has {} strings for the shape {}", message.strings.size(),
         to_string(shape));
  }
  builder_.charge(message.strings.size() * (sizeof(std::string) + sizeof(int64_t)));
  auto positions = std::make_shared<Tensor>(DType::int64, shape);
  const std::span<int64_t> values = positions->mutable_values<int64_t>();
  std::iota(values.begin(), values.end(), 0);
  weight.value = std::move(positions);
  weight.contents = label_contents({message.strings.begin(), message.strings.end()});
}

Weight Weights::read(std::string_view encoded) {
  const Message message(encoded);
  Weight weight{message.name};
  const std::optional<DType> dtype = element_type(message.type);
  const std::optional<PackedType> packed = packed_type(message.type);
  const bool is_narrow = packed || message.type == kBfloat16Type;
  if (!dtype && !is_narrow && message.type != kStringType)
    weight.unsupported_reason = describe_missing_type(message.type);
  if (message.dimensions.size() > kMaxRank)
    weight.unsupported_reason = fmt::format("has more than {} axes", kMaxRank);
  if (message.is_segment) weight.unsupported_reason = "is stored in segments";
  if (!weight.unsupported_reason.empty()) return weight;
  try {
    const Shape shape(message.dimensions);
    if (dtype) {
      weight.value = load(message, {*dtype, shape});
    } else if (packed) {
      const ConstantValue bytes =
          load(message, {DType::uint8, {divide_up(shape.element_count() * packed->bits, 8)}});
      builder_.charge(static_cast<uint64_t>(shape.element_count()));
      weight.value = std::make_shared<const Tensor>(unpack(*bytes, *packed, shape));
    } else if (is_narrow) {
      weight.value = load(message, {DType::uint16, shape});
    } else {
      load_strings(message, shape, weight);
    }
    if (is_narrow)
      weight.contents = std::make_shared<const lowering::Contents>(
          lowering::Contents{.narrow_type = message.type});
  } catch (const Error& error) {
    rethrow_for_weight(message.name, error);
  }
  return weight;
}

Weight Weights::read_sparse(std::string_view encoded) {
  std::string_view values;
  std::string_view indices;
  std::vector<int64_t> dimensions;
  for (const Field& field : Fields(encoded)) {
    if (field.number() == 1) values = field.bytes();
    if (field.number() == 2) indices = field.bytes();
    if (field.number() == 3) field.append_to(dimensions);
  }
  Weight weight = read(values);
  if (!weight.value) return weight;
  if (weight.contents && weight.contents->narrow_type == 0)
    return {weight.name, nullptr, describe_missing_type(kStringType)};
  try {
    const TensorInfo info{weight.value->dtype(), Shape(dimensions)};
    const Weight places = read(indices);
    if (!places.value) fail(ErrorCode::invalid_model, "it has no indices");
    builder_.charge(info.byte_size());
    auto dense = std::make_shared<Tensor>(info);
    const size_t size = dtype_size(info.dtype);
    const std::byte* next = weight.value->bytes().data();
    const int64_t count = weight.value->shape().element_count();
    for (const int64_t position : sparse_positions(*places.value, info.shape, count)) {
      std::memcpy(dense->mutable_bytes().data() + position * size, next, size);
      next += size;
    }
    weight.value = std::move(dense);
  } catch (const Error& error) {
    rethrow_for_weight(weight.name, error);
  }
  return weight;
}

}  // namespace ferrule::onnx
