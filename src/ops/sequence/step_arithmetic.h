// A layer with state writes its float time step once, as a template on an `Arithmetic`. With
// FloatArithmetic that code computes the reference result. With ErrorArithmetic it computes the
// error bound, by carrying each value's error through the same operations.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/core/context.h"
#include "ops/core/numeric_types.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/sequence/nonlinearity.h"

namespace ferrule::ops {

/// Throws unless the input `i`, if it is there, has this type and the quantization that the layers
/// with state assume: one scale for an integer of 8 or 16 bits, whose zero point is 0 unless it is
/// an int8 that `may_be_shifted`.
void expect_type(const Operands& operands, size_t i, DType dtype, bool may_be_shifted = false);

/// Weights are float32 or 8-bit, and multiply_add() takes only one scale and no zero point. Old
/// files call those uint8 and store them signed.
class FloatArithmetic {
 public:
  using Value = float;

  /// `stored` has a byte for each element of the longest vector that meets a matrix.
  FloatArithmetic(const EvalContext& context, InputRange input_range, int8_t* stored) noexcept
      : context_(context), input_range_(input_range), stored_(stored) {}

  float load(size_t input, int64_t at) const noexcept {
    const TensorInfo& info = context_.input(input);
    if (info.dtype == DType::float32) return context_.in<float>(input)[at];
    const int64_t row = info.quantization.is_per_channel() ? at / info.shape.back() : 0;
    return info.quantization.scale(row) *
           static_cast<float>(context_.in<int8_t>(input)[at] - info.quantization.zero_point(row));
  }
  void store(size_t output, int64_t at, float value) const noexcept {
    context_.out<float>(output)[at] = value;
  }
  /// Marks a value that joins a sum of products.
  static float term(float value) noexcept { return value; }

  /// sums += matrix * vector, which for an 8-bit matrix is quantized first.
  void multiply_add(size_t matrix, std::span<const float> vector,
                    std::span<float> sums) const noexcept;
  /// The dot product with the weights from `first` on. The vector is never quantized.
  float dot(size_t weights, int64_t first, std::span<const float> vector) const noexcept;
  /// Replaces each value by the one that its quantized form stands for.
  void round_to_steps(std::span<float> values) const noexcept;
  /// Shifts and scales `values` to a mean of 0 and a variance of 1.
  static void normalize(std::span<float> values) noexcept;
  static float activate(Nonlinearity function, float value) noexcept;
  /// Clamps to [-limit, limit], unless the limit is 0.
  static float clip(float value, float limit) noexcept;

 private:
  const EvalContext& context_;
  InputRange input_range_;
  int8_t* stored_;
};

/// A value of the reference, and how far a correct float32 kernel's may be from it.
struct Estimate {
  float value = 0;
  float error = 0;
};

Estimate operator+(Estimate a, Estimate b) noexcept;
Estimate operator-(Estimate a, Estimate b) noexcept;
Estimate operator*(Estimate a, Estimate b) noexcept;

/// How far a monotonic function can move when `x` moves by at most its error: the ends of that
/// interval are the worst cases.
template <typename Function>
double largest_change(Estimate x, const Function& function) noexcept {
  const double value = x.value;
  const double result = function(value);
  return larger(std::abs(function(value + x.error) - result),
                std::abs(function(value - x.error) - result));
}

/// The members are those of FloatArithmetic, and store() writes the error.
class ErrorArithmetic {
 public:
  using Value = Estimate;

  /// No sum has more than `terms` terms, which a kernel may add in any order.
  ErrorArithmetic(const BoundContext& context, InputRange input_range, int64_t terms);

  Estimate load(size_t input, int64_t at) const noexcept;
  void store(size_t output, int64_t at, Estimate value) const noexcept {
    context_.output_errors[output][at] = value.error;
  }
  Estimate term(Estimate value) const noexcept;

  void multiply_add(size_t matrix, std::span<const Estimate> vector, std::span<Estimate> sums);
  Estimate dot(size_t weights, int64_t first, std::span<const Estimate> vector) const;
  void round_to_steps(std::span<Estimate> values) const;
  void normalize(std::span<Estimate> values) const;
  static Estimate activate(Nonlinearity function, Estimate value) noexcept;
  static Estimate clip(Estimate value, float limit) noexcept;

 private:
  /// The error of the dot product with the weights from `first` on, when each element of the vector
  /// is off by `moved` more than its own error, and is `grown` larger than its value.
  double dot_error(size_t weights, int64_t first, std::span<const Estimate> vector, double moved,
                   double grown) const noexcept;

  const BoundContext& context_;
  double relative_error_;
  std::vector<int8_t> stored_;
  FloatArithmetic reference_;
};

/// Fills `values` with row `row` of an input that is as wide.
template <typename Arithmetic>
void load_row(const Arithmetic& arithmetic, size_t input, int64_t row,
              std::span<typename Arithmetic::Value> values) {
  int64_t at = row * std::ssize(values);
  for (auto& value : values) value = arithmetic.load(input, at++);
}

template <typename Arithmetic>
void store_from(const Arithmetic& arithmetic, size_t output, int64_t first,
                std::span<typename Arithmetic::Value> values) {
  for (const auto& value : values) arithmetic.store(output, first++, value);
}

/// The next `count` values of working memory.
template <typename T>
std::span<T> take(T*& memory, int64_t count) noexcept {
  memory += count;
  return {memory - count, memory};
}

}  // namespace ferrule::ops
