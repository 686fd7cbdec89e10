#include "ops/sequence/real_fft_2d.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/sequence/fft.h"

namespace ferrule::ops {
namespace {

constexpr size_t kLengths = 1;

/// The sizes of one transform.
struct Plane {
  explicit Plane(const Operands& operands) noexcept {
    const Shape& input = operands.input(0).shape;
    const Shape& output = operands.output().shape;
    const int axis = input.rank() - 2;
    count = input.product(0, axis);
    input_size = input.product(axis, axis + 2);
    input_width = input.back();
    height = output[axis];
    bins = output.back();
    width = std::max<int64_t>(2 * (bins - 1), 1);
    used_rows = std::min(input[axis], height);
    used_columns = std::min(input_width, width);
  }

  /// A length that both axes' lengths divide.
  int64_t period() const noexcept { return std::max(height, width); }

  int64_t count;
  int64_t input_size;
  int64_t input_width;
  int64_t height;
  int64_t width;
  int64_t bins;
  int64_t used_rows;
  int64_t used_columns;
};

/// Transforms of real or complex values, of any length that divides `period`.
class PlaneFft {
 public:
  /// `roots` has room for period / 2 values.
  PlaneFft(int64_t period, Complex* roots) noexcept : roots_(roots), period_(period) {
    // The second quarter of the circle is the first one rotated, which also makes -i exact.
    const int64_t quarter = period / 4;
    for (int64_t k = 0; k < period / 2; ++k) {
      if (quarter > 0 && k >= quarter) {
        roots[k] = {roots[k - quarter].imag, -roots[k - quarter].real};
      } else {
        const double angle =
            -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(period);
        roots[k] = {std::cos(angle), std::sin(angle)};
      }
    }
  }

  /// Transforms, in place, each column of `length` rows of `columns` values.
  void transform(Complex* values, int64_t length, int64_t columns) const noexcept {
    fft_columns(values, length, columns, roots_, period_);
  }

  /// The first width / 2 + 1 bins of `count` real values that zeros extend to `width`. Pairs of
  /// them go through a complex transform of half the length, and are told apart by symmetry.
  void transform_real(const float* values, int64_t count, int64_t width,
                      Complex* bins) const noexcept {
    const auto value = [&](int64_t at) { return at < count ? double{values[at]} : 0.0; };
    if (width == 1) {
      bins[0] = {value(0), 0};
      return;
    }
    const int64_t half = width / 2;
    for (int64_t k = 0; k < half; ++k) bins[k] = {value(2 * k), value(2 * k + 1)};
    transform(bins, half, 1);
    bins[half] = {bins[0].real - bins[0].imag, 0};
    bins[0] = {bins[0].real + bins[0].imag, 0};
    const int64_t root_step = period_ / width;
    for (int64_t k = 1; k <= half / 2; ++k) {
      const Complex sum = bins[k] + bins[half - k].conjugate();
      const Complex difference = bins[k] - bins[half - k].conjugate();
      const Complex even{sum.real / 2, sum.imag / 2};
      const Complex odd =
          Complex{difference.imag / 2, -difference.real / 2} * roots_[k * root_step];
      bins[k] = even + odd;
      bins[half - k] = (even - odd).conjugate();
    }
  }

 private:
  const Complex* roots_;
  int64_t period_;
};

float part_of(Complex64 value, ComplexPartKind kind) noexcept {
  if (kind == ComplexPartKind::real) return value.real;
  if (kind == ComplexPartKind::imaginary) return value.imag;
  return static_cast<float>(std::hypot(double{value.real}, double{value.imag}));
}

}  // namespace

void RealFft2d::infer(InferContext& context) const {
  context.expect_operands(2);
  if (context.input(0).dtype != DType::float32 || context.output().dtype != DType::complex64) {
    refuse_types(context);
  }
  const Shape& input = context.input(0).shape;
  if (input.rank() < 2 || context.input(kLengths).shape != Shape{2}) {
    fail(ErrorCode::invalid_model,
         "its input {} and its lengths {} must have the shapes [..., H, W] and [2]",
         to_string(input), to_string(context.input(kLengths).shape));
  }
  const std::vector<int64_t> lengths = context.known_integers(kLengths);
  for (const int64_t length : lengths) {
    if (length < 1) fail(ErrorCode::invalid_model, "its length {} must be at least 1", length);
    if (!std::has_single_bit(static_cast<uint64_t>(length))) {
      fail(ErrorCode::unsupported, "its length {} is not a power of two; round it up to one",
           length);
    }
  }
  Index output = input.extents();
  output[input.rank() - 2] = lengths[0];
  output[input.rank() - 1] = lengths[1] / 2 + 1;
  context.output_shapes[0] = Shape(output);
}

size_t RealFft2d::scratch_bytes(const Operands& operands) const {
  const Plane plane(operands);
  if (plane.count == 0) return 0;
  return static_cast<size_t>(plane.height * plane.bins + plane.period() / 2) * sizeof(Complex);
}

Status RealFft2d::evaluate(const EvalContext& context) const noexcept {
  const Plane plane(context);
  if (plane.count == 0) return {};
  const int64_t size = plane.height * plane.bins;
  auto* spectrum = reinterpret_cast<Complex*>(context.scratch);
  const PlaneFft fft(plane.period(), spectrum + size);
  for (int64_t i = 0; i < plane.count; ++i) {
    const float* input = context.in<float>(0) + i * plane.input_size;
    for (int64_t row = 0; row < plane.used_rows; ++row) {
      fft.transform_real(input + row * plane.input_width, plane.used_columns, plane.width,
                         spectrum + row * plane.bins);
    }
    std::fill(spectrum + plane.used_rows * plane.bins, spectrum + size, Complex{});
    fft.transform(spectrum, plane.height, plane.bins);
    std::transform(spectrum, spectrum + size, context.out<Complex64>() + i * size,
                   [](Complex value) { return Complex64(value.real, value.imag); });
  }
  return {};
}

void RealFft2d::bound(const BoundContext& context) const {
  // A value reaches a bin through one butterfly per stage. Its root, product and sum lose less than
  // 5 roundoffs, and telling real pairs apart, which is one stage more, can double the total.
  const Plane plane(context);
  const auto stages = static_cast<double>(
      std::bit_width(static_cast<uint64_t>(plane.height) * static_cast<uint64_t>(plane.width)));
  const double relative = 10 * stages * kUnitRoundoff + kRoundingError;
  const int64_t size = plane.height * plane.bins;
  for (int64_t i = 0; i < plane.count; ++i) {
    double magnitude = 0;
    double inherited = 0;
    for (int64_t row = 0; row < plane.used_rows; ++row) {
      const int64_t first = i * plane.input_size + row * plane.input_width;
      for (int64_t at = first; at < first + plane.used_columns; ++at) {
        magnitude += std::abs(context.in<float>(0)[at]);
        inherited += context.input_error(0, at) + 4 * stages * kUnderflowError;
      }
    }
    std::fill_n(context.output_errors[0] + i * size, size,
                rounded_bound(magnitude, inherited, relative));
  }
}

std::string_view ComplexPart::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case ComplexPartKind::real:      return "complex_real";
    case ComplexPartKind::imaginary: return "complex_imaginary";
    case ComplexPartKind::magnitude: return "complex_magnitude";
  }
  // clang-format on
  return {};
}

void ComplexPart::infer(InferContext& context) const {
  context.expect_operands(1);
  if (context.input(0).dtype != DType::complex64 || context.output().dtype != DType::float32) {
    refuse_types(context);
  }
  context.output_shapes[0] = context.input(0).shape;
}

Status ComplexPart::evaluate(const EvalContext& context) const noexcept {
  const auto* input = context.in<Complex64>(0);
  std::transform(input, input + context.output().shape.element_count(), context.out<float>(),
                 [this](Complex64 value) { return part_of(value, kind); });
  return {};
}

void ComplexPart::bound(const BoundContext& context) const {
  for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
    // No part moves further than the number does. A magnitude adds the roundings of the squares
    // and their sum, which the root halves, its own, and the reference's.
    const double inherited = context.input_error(0, at);
    context.output_errors[0][at] =
        kind == ComplexPartKind::magnitude
            ? rounded_bound(context.out<float>()[at], inherited + std::sqrt(2 * kUnderflowError),
                            3 * kUnitRoundoff)
            : static_cast<float>(inherited);
  }
}

}  // namespace ferrule::ops
