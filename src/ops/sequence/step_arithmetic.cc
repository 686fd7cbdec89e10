#include "ops/sequence/step_arithmetic.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "ops/linear/weighted_sum.h"

namespace ferrule::ops {
namespace {

/// Keeps normalisation from dividing by 0.
constexpr double kAddedVariance = 1e-8;

double dot_floats(const float* weights, std::span<const float> vector) noexcept {
  const float* x = vector.data();
  return sum_of(std::ssize(vector), [=](int64_t i) { return double{weights[i]} * x[i]; });
}

struct Moments {
  double mean;
  double deviation;
};

Moments moments_of(std::span<const float> values) noexcept {
  const auto count = static_cast<double>(values.size());
  double sum = 0;
  for (const float value : values) sum += value;
  const double mean = sum / count;
  double squares = 0;
  for (const float value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / count + kAddedVariance)};
}

std::vector<float> values_of(std::span<const Estimate> estimates) {
  std::vector<float> values(estimates.size());
  std::ranges::transform(estimates, values.begin(), &Estimate::value);
  return values;
}

/// Quantization leaves each element within half of this. Equal vectors are quantized alike; vectors
/// that differ at all may round to different steps.
double largest_step(std::span<const Estimate> vector) noexcept {
  double step = 0;
  for (const Estimate x : vector) step = larger(step, (double{std::abs(x.value)} + x.error) / 126);
  return step;
}

bool is_exact(std::span<const Estimate> vector) noexcept {
  return std::ranges::all_of(vector, [](Estimate x) { return x.error == 0; });
}

Estimate rounded(float result, double inherited) noexcept {
  return {result, rounded_bound(result, inherited, kRoundingError)};
}

}  // namespace

void expect_type(const Operands& operands, size_t i, DType dtype, bool may_be_shifted) {
  if (!operands.has_input(i)) return;
  const TensorInfo& info = operands.input(i);
  if (info.dtype != dtype) refuse_types(operands);
  if (!is_8_bit(dtype) && dtype != DType::int16) return;
  if (info.quantization.scales.size() != 1) refuse_types(operands);
  if (info.quantization.zero_point() != 0 && !may_be_shifted) {
    fail(ErrorCode::unsupported, "its {} has a zero point of {}; quantize it symmetrically",
         to_string(info), info.quantization.zero_point());
  }
}

void FloatArithmetic::multiply_add(size_t matrix, std::span<const float> vector,
                                   std::span<float> sums) const noexcept {
  const TensorInfo& info = context_.input(matrix);
  if (info.dtype == DType::float32) {
    for (size_t row = 0; row < sums.size(); ++row) {
      const float* weights = context_.in<float>(matrix) + row * vector.size();
      sums[row] = static_cast<float>(sums[row] + dot_floats(weights, vector));
    }
    return;
  }
  const RowQuantization quantization = quantize_row(vector, input_range_, stored_);
  const float scale = quantization.scale * info.quantization.scale();
  for (size_t row = 0; row < sums.size(); ++row) {
    const int8_t* weights = context_.in<int8_t>(matrix) + row * vector.size();
    const int32_t sum = dot_product({stored_, vector.size()}, quantization.zero_point, weights);
    sums[row] += static_cast<float>(sum) * scale;
  }
}

float FloatArithmetic::dot(size_t weights, int64_t first,
                           std::span<const float> vector) const noexcept {
  if (context_.input(weights).dtype == DType::float32) {
    return static_cast<float>(dot_floats(context_.in<float>(weights) + first, vector));
  }
  double sum = 0;
  for (const double value : vector) sum += value * load(weights, first++);
  return static_cast<float>(sum);
}

void FloatArithmetic::round_to_steps(std::span<float> values) const noexcept {
  float low = 0;
  float high = 0;
  for (const float value : values) {
    low = smaller(value, low);
    high = larger(value, high);
  }
  const RowQuantizer quantizer(low, high, input_range_);
  const auto [scale, zero_point] = quantizer.quantization;
  for (float& value : values) {
    int8_t stored = 0;
    quantizer.store({&value, 1}, &stored);
    value = static_cast<float>(stored - zero_point) * scale;
  }
}

void FloatArithmetic::normalize(std::span<float> values) noexcept {
  const auto [mean, deviation] = moments_of(values);
  for (float& value : values) value = static_cast<float>((value - mean) / deviation);
}

float FloatArithmetic::activate(Nonlinearity function, float value) noexcept {
  return static_cast<float>(apply(function, value));
}

float FloatArithmetic::clip(float value, float limit) noexcept {
  return limit > 0 ? Range<float>{-limit, limit}.clamp(value) : value;
}

Estimate operator+(Estimate a, Estimate b) noexcept {
  return rounded(a.value + b.value, double{a.error} + b.error);
}

Estimate operator-(Estimate a, Estimate b) noexcept { return a + Estimate{-b.value, b.error}; }

Estimate operator*(Estimate a, Estimate b) noexcept {
  return rounded(a.value * b.value, product_error(a.value, a.error, b.value, b.error));
}

ErrorArithmetic::ErrorArithmetic(const BoundContext& context, InputRange input_range, int64_t terms)
    : context_(context),
      relative_error_(context.sum_error(terms)),
      stored_(static_cast<size_t>(terms)),
      reference_(context, input_range, stored_.data()) {}

Estimate ErrorArithmetic::load(size_t input, int64_t at) const noexcept {
  const float value = reference_.load(input, at);
  if (context_.input(input).dtype != DType::float32) return rounded(value, 0);
  return {value, static_cast<float>(context_.input_error(input, at))};
}

// A sum's rounding error is relative to the total of its terms' magnitudes, so each term brings its
// share, whichever call adds it.
Estimate ErrorArithmetic::term(Estimate value) const noexcept {
  return {value.value, rounded_bound(value.value, value.error, relative_error_)};
}

double ErrorArithmetic::dot_error(size_t weights, int64_t first, std::span<const Estimate> vector,
                                  double moved, double grown) const noexcept {
  double magnitude = 0;
  double inherited = 0;
  for (const Estimate x : vector) {
    const Estimate w = load(weights, first++);
    magnitude += (std::abs(x.value) + grown) * std::abs(w.value);
    inherited += product_error(x.value, x.error + moved, w.value, w.error) + kUnderflowError;
  }
  return rounded_bound(magnitude, inherited, relative_error_);
}

void ErrorArithmetic::multiply_add(size_t matrix, std::span<const Estimate> vector,
                                   std::span<Estimate> sums) {
  const double step = context_.input(matrix).dtype == DType::float32 ? 0 : largest_step(vector);
  std::vector<float> results = values_of(sums);
  reference_.multiply_add(matrix, values_of(vector), results);
  for (size_t row = 0; row < sums.size(); ++row) {
    const auto first = static_cast<int64_t>(row * vector.size());
    const double error = dot_error(matrix, first, vector, is_exact(vector) ? 0 : step, step);
    sums[row] = rounded(results[row], sums[row].error + error);
  }
}

Estimate ErrorArithmetic::dot(size_t weights, int64_t first,
                              std::span<const Estimate> vector) const {
  return rounded(reference_.dot(weights, first, values_of(vector)),
                 dot_error(weights, first, vector, 0, 0));
}

void ErrorArithmetic::round_to_steps(std::span<Estimate> values) const {
  const double moved = is_exact(values) ? 0 : largest_step(values);
  std::vector<float> results = values_of(values);
  reference_.round_to_steps(results);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = rounded(results[i], values[i].error + moved);
}

void ErrorArithmetic::normalize(std::span<Estimate> values) const {
  std::vector<float> results = values_of(values);
  const auto [mean, deviation] = moments_of(results);
  FloatArithmetic::normalize(results);

  const auto count = static_cast<double>(values.size());
  const double relative = context_.sum_error(std::ssize(values));
  double mean_error = 0;
  for (const Estimate x : values) mean_error += rounded_bound(x.value, x.error, relative) / count;
  double squared_errors = 0;
  for (Estimate& x : values) {
    x.error = rounded_bound(x.value - mean, x.error + mean_error, kRoundingError);
    squared_errors += double{x.error} * x.error;
  }
  // The deviation is the length of a vector, which moves no further than the vector does.
  const double deviation_error =
      rounded_bound(deviation, std::sqrt(squared_errors / count), relative + kRoundingError);
  const double divisor = std::max(deviation - deviation_error, std::sqrt(kAddedVariance) / 2);
  for (size_t i = 0; i < values.size(); ++i) {
    const double size = std::abs(results[i]);
    // No normalised value exceeds the root of their number.
    const double moved =
        smaller((values[i].error + size * deviation_error) / divisor, size + std::sqrt(count));
    values[i] = {results[i], rounded_bound(size, moved, relative + 2 * kRoundingError)};
  }
}

Estimate ErrorArithmetic::activate(Nonlinearity function, Estimate value) noexcept {
  const float result = FloatArithmetic::activate(function, value.value);
  const double moved = largest_change(value, [function](double x) { return apply(function, x); });
  // A kernel may compute tanh from logistic or the reverse, which makes the error relative to 1.
  const bool is_curve = function == Nonlinearity::tanh || function == Nonlinearity::logistic;
  return {result, stored_bound(is_curve ? moved + kPolynomialError : moved)};
}

Estimate ErrorArithmetic::clip(Estimate value, float limit) noexcept {
  if (limit <= 0) return value;
  const Range<double> range{-limit, limit};
  return {FloatArithmetic::clip(value.value, limit),
          stored_bound(largest_change(value, [range](double x) { return range.clamp(x); }))};
}

}  // namespace ferrule::ops
