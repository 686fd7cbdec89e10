#include "formats/tflite/flex_map.h"

#include <bit>
#include <cstring>

#include "base/fail.h"

namespace ferrule::tflite {
namespace {

/// A value's tag holds its type above two bits that give the width of what it points to.
enum class Type : uint8_t {
  null = 0,
  integer = 1,
  natural = 2,
  real = 3,
  indirect_integer = 6,
  indirect_natural = 7,
  indirect_real = 8,
  map = 9,
  boolean = 26,
};

Type type_of(uint64_t tag) noexcept { return static_cast<Type>(tag >> 2); }
uint64_t width_of(uint64_t tag) noexcept { return uint64_t{1} << (tag & 3); }

void expect_intact(bool condition) {
  if (!condition) fail(ErrorCode::invalid_model, "its options are not a valid FlexBuffer map");
}

}  // namespace

// A position that has been counted back past the start wraps round, and read() refuses it.
FlexMap::FlexMap(std::span<const std::byte> bytes) : bytes_(bytes) {
  const uint64_t root_width = read(bytes.size() - 1, 1);
  const uint64_t tag = read(bytes.size() - 2, 1);
  expect_intact(type_of(tag) == Type::map);
  values_ = follow(bytes.size() - 2 - root_width, root_width);
  value_width_ = width_of(tag);
  keys_ = follow(values_ - 3 * value_width_, value_width_);
  key_width_ = read(values_ - 2 * value_width_, value_width_);
  size_ = read(values_ - value_width_, value_width_);
  expect_intact(size_ <= bytes.size());
}

std::optional<double> FlexMap::number(std::string_view key) const {
  const std::string_view text(reinterpret_cast<const char*>(bytes_.data()), bytes_.size());
  for (uint64_t entry = 0; entry < size_; ++entry) {
    const uint64_t name = follow(keys_ + entry * key_width_, key_width_);
    if (text.substr(name).starts_with(key) && read(name + key.size(), 1) == 0) {
      return value(entry, key);
    }
  }
  return std::nullopt;
}

uint64_t FlexMap::read(uint64_t position, uint64_t width) const {
  expect_intact(std::has_single_bit(width) && width <= sizeof(uint64_t) &&
                position <= bytes_.size() && width <= bytes_.size() - position);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes_.data() + position, width);
  return bits;
}

uint64_t FlexMap::follow(uint64_t position, uint64_t width) const {
  const uint64_t offset = read(position, width);
  expect_intact(offset <= position);
  return position - offset;
}

std::optional<double> FlexMap::value(uint64_t entry, std::string_view key) const {
  const uint64_t tag = read(values_ + size_ * value_width_ + entry, 1);
  const Type type = type_of(tag);
  const uint64_t slot = values_ + entry * value_width_;
  const bool indirect = type >= Type::indirect_integer && type <= Type::indirect_real;
  const uint64_t width = indirect ? width_of(tag) : value_width_;
  const uint64_t bits = read(indirect ? follow(slot, value_width_) : slot, width);
  const uint64_t unused_bits = 64 - 8 * width;
  switch (type) {
    case Type::null:
      return std::nullopt;
    case Type::integer:
    case Type::indirect_integer:
      return static_cast<double>(static_cast<int64_t>(bits << unused_bits) >> unused_bits);
    case Type::natural:
    case Type::indirect_natural:
    case Type::boolean:
      return static_cast<double>(bits);
    case Type::real:
    case Type::indirect_real:
      if (width == sizeof(double)) return std::bit_cast<double>(bits);
      expect_intact(width == sizeof(float));
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    default:
      fail(ErrorCode::invalid_model, "its option {} is not a number", key);
  }
}

}  // namespace ferrule::tflite
