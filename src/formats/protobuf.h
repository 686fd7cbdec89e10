// Reading protocol buffers in place, without copying. A damaged message throws `invalid_model`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>
#include <vector>

namespace ferrule::protobuf {

inline std::string_view as_text(std::span<const std::byte> bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// One field of a message. Each accessor throws if the field is stored as something else.
class Field {
 public:
  uint32_t number() const noexcept { return number_; }
  /// All of its bytes, the key included, for copying it to another message.
  std::string_view encoded() const noexcept { return encoded_; }

  /// An int32, int64, uint64, bool or enum.
  int64_t integer() const;
  float float32() const;
  double float64() const;
  /// Whether bytes() can read it, as it can read repeated numbers that are packed.
  bool is_delimited() const noexcept { return wire_ == Wire::delimited; }
  /// A string, bytes or an embedded message.
  std::string_view bytes() const;

  /// For repeated numbers, whether they are packed or not.
  void append_to(std::vector<int64_t>& values) const;
  void append_to(std::vector<float>& values) const;
  void append_to(std::vector<double>& values) const;

 private:
  friend class Fields;
  enum class Wire : uint8_t { varint, fixed64, delimited, fixed32 };

  void expect(Wire wire) const;

  uint32_t number_ = 0;
  Wire wire_ = Wire::varint;
  uint64_t bits_ = 0;
  std::string_view payload_;
  std::string_view encoded_;
};

/// `for (const Field& field : Fields(message)) switch (field.number()) ...`
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) { ++*this; }

  Fields begin() const noexcept { return *this; }
  static std::default_sentinel_t end() noexcept { return {}; }
  const Field& operator*() const noexcept { return field_; }
  Fields& operator++();
  bool operator==(std::default_sentinel_t /*end*/) const noexcept { return field_.number_ == 0; }

 private:
  std::string_view rest_;
  Field field_;
};

/// The bytes of the last field of `message` that has this number; empty if there is none.
std::string_view last_field(std::string_view message, uint32_t number);

}  // namespace ferrule::protobuf
