// Pack and Unpack, which store small integer codes end to end in 8-bit or 32-bit words.
#include <array>
#include <bit>

#include "base/arithmetic.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/source.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// Groups of digits, each of which is stored as one number of `bits`.
struct PackingFormat {
  int64_t radix = 2;
  int64_t group = 1;
  int64_t bits = 1;
};

PackingFormat read_packing_format(Source& node) {
  if (node.has("bits")) {
    const int64_t bits = node.integer("bits");
    if (bits < 1 || bits > 8) fail(ErrorCode::invalid_model, "its codes have {} bits", bits);
    return {int64_t{1} << bits, 1, bits};
  }
  PackingFormat format{node.integer("radix"), node.integer("group_size")};
  std::optional<int64_t> count = 1;
  if (format.radix < 2 || format.radix > 256 || format.group < 1) count.reset();
  for (int64_t i = 0; count && i < format.group; ++i)
    count = checked_multiply(*count, format.radix);
  if (!count) {
    fail(ErrorCode::invalid_model, "it cannot hold {} digits of radix {}", format.group,
         format.radix);
  }
  format.bits = std::bit_width(static_cast<uint64_t>(*count - 1));
  return format;
}

/// 1, radix, radix^2, ...
Term place_values(Builder& builder, int64_t radix, int64_t count) {
  std::vector<int64_t> values = {1};
  while (std::ssize(values) < count) values.push_back(values.back() * radix);
  return builder.integers(values);
}

/// Reads each `count` digits of the last axis as a number, the lowest first. Missing ones are 0.
Term to_numbers(Term digits, int64_t radix, int64_t count) {
  const Term length = dimension(digits, -1);
  const Term numbers = -floor_div(-length, static_cast<double>(count));
  const std::vector<int64_t> untouched(static_cast<size_t>(2 * digits.rank() - 1), 0);
  const Term padded = pad(digits, {untouched, numbers * static_cast<double>(count) - length});
  const Term groups = reshape(padded, {dimensions(digits, 0, -1), numbers, count});
  return reduce(ops::ReduceKind::sum, groups * place_values(digits.builder(), radix, count), {-1},
                false);
}

/// The inverse of to_numbers(). With a `length`, only that many digits are kept.
Term to_digits(Term numbers, int64_t radix, int64_t count, Term length = {}) {
  const Term shifted = unsqueeze(numbers, {-1}) / place_values(numbers.builder(), radix, count);
  const Term digits =
      reshape(floor_mod(shifted, static_cast<double>(radix)),
              {dimensions(numbers, 0, -1), dimension(numbers, -1) * static_cast<double>(count)});
  return length ? slice(digits, {{-1, 0, length}}) : digits;
}

int64_t word_bits(DType dtype) {
  if (dtype != DType::uint8 && dtype != DType::uint32) {
    fail(ErrorCode::invalid_model, "its words are {} and must be uint8 or uint32",
         to_string(dtype));
  }
  return 8 * static_cast<int64_t>(dtype_size(dtype));
}

Terms pack(Source& node) {
  const PackingFormat format = read_packing_format(node);
  const int64_t axis = node.integer("axis", -1);
  const DType dtype = node.dtype("output_type", DType::uint8);
  const Term codes = cast(move_axis(node.input(0), axis, -1), DType::int64);
  const Term bits = to_digits(to_numbers(codes, format.radix, format.group), 2, format.bits);
  return move_axis(cast(to_numbers(bits, 2, word_bits(dtype)), dtype), -1, axis);
}

Terms unpack(Source& node) {
  const PackingFormat format = read_packing_format(node);
  const int64_t axis = node.integer("axis", -1);
  const Term words = move_axis(node.input(0), axis, -1);
  const Term bits = to_digits(cast(words, DType::int64), 2, word_bits(words.dtype()));
  const Term codes =
      to_digits(to_numbers(bits, 2, format.bits), format.radix, format.group, node.input(1));
  return move_axis(cast(codes, DType::uint8), -1, axis);
}

constexpr std::array kPackingOperators = {
    LoweringRule{"Pack", pack},
    LoweringRule{"Unpack", unpack},
};

}  // namespace

std::span<const LoweringRule> packing_operators() { return kPackingOperators; }

}  // namespace ferrule::onnx
