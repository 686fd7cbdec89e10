#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ferrule::tflite {

/// Reads numbers from a FlexBuffer whose root is a map, checking every access.
///
/// FlatBuffers 2.0.8 has a reader, but its verifier accepts a key that runs off the end, and its
/// accessors for numbers need a compiled library that the engine does not link.
class FlexMap {
 public:
  /// The bytes must outlive the map. The constructor and number() throw `invalid_model` at a
  /// damaged buffer.
  explicit FlexMap(std::span<const std::byte> bytes);

  /// Nothing if the key is missing or null. Throws if its value is not a number or a bool.
  std::optional<double> number(std::string_view key) const;

 private:
  /// The unsigned integer of `width` bytes at `position`.
  uint64_t read(uint64_t position, uint64_t width) const;
  /// Where the offset at `position` points.
  uint64_t follow(uint64_t position, uint64_t width) const;
  std::optional<double> value(uint64_t entry, std::string_view key) const;

  std::span<const std::byte> bytes_;
  uint64_t size_ = 0;
  uint64_t keys_ = 0;
  uint64_t key_width_ = 0;
  uint64_t values_ = 0;
  uint64_t value_width_ = 0;
};

}  // namespace ferrule::tflite
