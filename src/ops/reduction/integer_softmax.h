// Softmax and its logarithm in fixed point. Every function takes a row that is not empty.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ops/quantization/requantize.h"

namespace ferrule::ops {

/// For int8 and uint8 rows.
class QuantizedSoftmax {
 public:
  QuantizedSoftmax(float beta, float input_scale) noexcept;

  /// The output, of the input's type or int16, spreads [0, 1) over all its values.
  template <typename Input, typename Output>
  void row(const Input* input, Output* output, int64_t length) const noexcept;
  /// The logarithms, in steps of 1/16 down from the type's largest value.
  template <typename T>
  void log_row(const T* input, T* output, int64_t length) const noexcept;

  /// The parts of row(), for a kernel that does the rest in vectors.
  struct Normalizer {
    int32_t reciprocal;
    int shift;
  };
  const int32_t* exponentials() const noexcept { return exponentials_.data(); }
  /// For a row's total and an output of `bits`. Nothing for a row so flat that it has another rule.
  static std::optional<Normalizer> normalizer(int64_t total, int bits) noexcept;

 private:
  template <typename T>
  int64_t total(const T* input, int64_t length, T largest) const noexcept;

  /// From a value's distance below the largest of its row to its exponent in Q5.26.
  FixedMultiplier multiplier_;
  /// Exponents beyond this distance might not fit, and are far too low to matter.
  int32_t furthest_;
  /// In Q0.31, by that distance.
  std::array<int32_t, 256> exponentials_{};
};

/// For int16 rows. The output has steps of 1/32768.
class Int16Softmax {
 public:
  Int16Softmax(float beta, float input_scale) noexcept;

  void row(const int16_t* input, int16_t* output, int64_t length) const noexcept;

 private:
  FixedMultiplier multiplier_;
};

}  // namespace ferrule::ops
