// Reads the packed lists that ops/control/tensor_list.h describes. A caller may have made one, so
// every word is checked before it is relied on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ferrule/dtype.h"

namespace ferrule::ops {

using Words = std::span<const int64_t>;

/// One tensor of a list.
struct Record {
  /// All of the record.
  Words words;
  Words dimensions;
  std::span<const std::byte> bytes;

  /// The one with which `words` start; nothing if it is damaged.
  static std::optional<Record> read(Words words, DType element) noexcept;
};

class PackedList {
 public:
  PackedList(Words words, DType element) noexcept : words_(words), element_(element) {}

  /// False for a list that is absent, or whose table does not fit. Check this first.
  bool exists() const noexcept {
    return !words_.empty() && words_[0] >= 0 && words_[0] < std::ssize(words_);
  }
  int64_t count() const noexcept { return words_[0]; }
  /// For 0 <= i < count(). Nothing if the record is damaged.
  std::optional<Record> operator[](int64_t i) const noexcept;

 private:
  Words words_;
  DType element_;
};

}  // namespace ferrule::ops
