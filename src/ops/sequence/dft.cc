#include "ops/sequence/dft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/common.h"
#include "ops/sequence/fft.h"

namespace ferrule::ops {
namespace {

constexpr size_t kLength = 1;
constexpr size_t kAxis = 2;
constexpr int64_t kMaxLength = int64_t{1} << 22;

/// exp(2 pi i * fraction).
Complex on_unit_circle(double fraction) noexcept {
  return {std::cos(2 * std::numbers::pi * fraction), std::sin(2 * std::numbers::pi * fraction)};
}

/// The forward transform of any length. One that is not a power of two becomes a convolution with a
/// chirp (Bluestein's algorithm).
class Transform {
 public:
  static size_t padded(size_t length) noexcept {
    return std::has_single_bit(length) ? length : std::bit_ceil(2 * length - 1);
  }
  static size_t bytes(size_t length) noexcept { return 4 * padded(length) * sizeof(Complex); }

  Transform(size_t length, std::byte* scratch) noexcept
      : length_(length),
        work_(reinterpret_cast<Complex*>(scratch), padded(length)),
        filter_(work_.data() + work_.size(), work_.size()),
        roots_(filter_.data() + work_.size()),
        chirp_(roots_ + work_.size()) {
    const size_t size = work_.size();
    for (size_t i = 0; i < size / 2; ++i) {
      roots_[i] = on_unit_circle(-static_cast<double>(i) / static_cast<double>(size));
    }
    if (size == length) return;
    std::ranges::fill(filter_, Complex{});
    for (size_t i = 0; i < length; ++i) {
      const auto phase = static_cast<double>(uint64_t{i} * i % (2 * length));
      chirp_[i] = on_unit_circle(-phase / static_cast<double>(2 * length));
      filter_[i] = filter_[(size - i) % size] = chirp_[i].conjugate();
    }
    fft(filter_);
  }

  std::span<Complex> values() const noexcept { return work_.first(length_); }

  void run() const noexcept {
    if (work_.size() == length_) return fft(work_);
    for (size_t i = 0; i < work_.size(); ++i) {
      work_[i] = i < length_ ? work_[i] * chirp_[i] : Complex{};
    }
    fft(work_);
    // An inverse transform is the conjugate of the transform of the conjugate.
    for (size_t i = 0; i < work_.size(); ++i) work_[i] = (work_[i] * filter_[i]).conjugate();
    fft(work_);
    const Complex share{1 / static_cast<double>(work_.size())};
    for (size_t i = 0; i < length_; ++i) work_[i] = work_[i].conjugate() * chirp_[i] * share;
  }

 private:
  /// In place, on `work_` or `filter_`.
  void fft(std::span<Complex> padded_values) const noexcept {
    const int64_t size = std::ssize(padded_values);
    fft_columns(padded_values.data(), size, 1, roots_, size);
  }

  size_t length_;
  std::span<Complex> work_;
  std::span<Complex> filter_;
  Complex* roots_;
  Complex* chirp_;
};

int64_t default_length(const Dft& op, int64_t given) noexcept {
  return op.inverse && op.one_sided ? 2 * (given - 1) : given;
}

/// The signals of a node, each of which runs along the axis.
struct Signals {
  Signals(const Dft& op, const EvalContext& context) noexcept
      : input(context.input(0).shape),
        output(context.output().shape),
        axis(static_cast<int>(
            movement::wrap_axis(op.axis ? *op.axis : context.integer(kAxis, 0), input.rank()))),
        length(context.has_input(kLength) ? context.integer(kLength, 0)
                                          : default_length(op, input[axis])),
        used(std::min(input[axis], op.inverse && op.one_sided ? length / 2 + 1 : length)),
        inner(input.product(axis + 1, input.rank() - 1)),
        count(input.product(0, axis) * inner) {}

  /// Where value `i` of a signal starts in a tensor of `shape`.
  int64_t at(const Shape& shape, int64_t signal, int64_t i) const noexcept {
    return ((signal / inner * shape[axis] + i) * inner + signal % inner) * shape.back();
  }

  const Shape& input;
  const Shape& output;
  int axis;
  int64_t length;
  /// How many of a signal's values are read.
  int64_t used;
  int64_t inner;
  int64_t count;
};

}  // namespace

void Dft::list_attributes(Attributes& list) const {
  list.add("axis", axis);
  list.add("inverse", inverse);
  list.add("one_sided", one_sided);
}

void Dft::infer(InferContext& context) const {
  context.expect_operands(1, 2);
  if (!axis && !context.has_input(kAxis)) fail(ErrorCode::invalid_model, "it lacks an axis");
  expect_one_type(context, 1, {DType::float32});
  const Shape& input = context.input(0).shape;
  const int64_t parts = input.rank() < 2 ? 0 : input.back();
  if (one_sided ? parts != (inverse ? 2 : 1) : parts < 1 || parts > 2) {
    fail(ErrorCode::invalid_model, "the last axis of {} does not fit its real or complex values",
         to_string(input));
  }
  if (!axis) movement::expect_integers(context, kAxis, 1);
  if (context.has_input(kLength)) movement::expect_integers(context, kLength, 1);
  const int along =
      movement::checked_axis(axis ? *axis : context.known_integers(kAxis)[0], input.rank());
  const int64_t length = context.has_input(kLength) ? context.known_integers(kLength)[0]
                                                    : default_length(*this, input[along]);
  if (along == input.rank() - 1 || length < 1) {
    fail(ErrorCode::invalid_model, "it has no transform of length {} along axis {} of {}", length,
         along, to_string(input));
  }
  if (length > kMaxLength) {
    fail(ErrorCode::unsupported, "its length of {} is over the limit of 2^22", length);
  }
  Index dimensions = input.extents();
  dimensions[along] = one_sided && !inverse ? length / 2 + 1 : length;
  dimensions[input.rank() - 1] = one_sided && inverse ? 1 : 2;
  context.output_shapes[0] = Shape(dimensions);
}

size_t Dft::scratch_bytes(const Operands& operands) const {
  // The length may be an input, whose value is unknown here, so this allows for any length that
  // the shapes leave possible, odd or even.
  const Shape& output = operands.output().shape;
  const int64_t longest =
      axis ? output[static_cast<int>(movement::wrap_axis(*axis, output.rank()))]
           : std::min(*std::max_element(output.begin(), output.end()), kMaxLength);
  return Transform::bytes(static_cast<size_t>(one_sided && !inverse ? 2 * longest : longest) | 3);
}

Status Dft::evaluate(const EvalContext& context) const noexcept {
  const Signals signals(*this, context);
  const Transform transform(static_cast<size_t>(signals.length), context.scratch);
  Complex* values = transform.values().data();
  const double sign = inverse ? -1 : 1;
  const double share = inverse ? 1 / static_cast<double>(signals.length) : 1;
  for (int64_t signal = 0; signal < signals.count; ++signal) {
    std::ranges::fill(transform.values(), Complex{});
    for (int64_t i = 0; i < signals.used; ++i) {
      const float* from = context.in<float>(0) + signals.at(signals.input, signal, i);
      values[i] = {from[0], signals.input.back() == 2 ? sign * from[1] : 0};
      if (inverse && one_sided && i > 0) values[signals.length - i] = values[i].conjugate();
    }
    transform.run();
    for (int64_t i = 0; i < signals.output[signals.axis]; ++i) {
      float* to = context.out<float>() + signals.at(signals.output, signal, i);
      to[0] = static_cast<float>(values[i].real * share);
      if (signals.output.back() == 2) to[1] = static_cast<float>(sign * values[i].imag * share);
    }
  }
  return {};
}

void Dft::bound(const BoundContext& context) const {
  // Every bin is a sum of all the values, each times a rounded root of unity. A mirrored spectrum
  // counts twice.
  const Signals signals(*this, context);
  const double share = inverse ? (one_sided ? 2 : 1) / static_cast<double>(signals.length) : 1;
  const double relative = context.sum_error(signals.length) + 2 * kPolynomialError;
  for (int64_t signal = 0; signal < signals.count; ++signal) {
    double magnitude = 0;
    double inherited = 0;
    for (int64_t i = 0; i < signals.used * signals.input.back(); ++i) {
      const int64_t parts = signals.input.back();
      const int64_t at = signals.at(signals.input, signal, i / parts) + i % parts;
      magnitude += std::abs(context.in<float>(0)[at]);
      inherited += context.input_error(0, at);
    }
    for (int64_t i = 0; i < signals.output[signals.axis]; ++i) {
      std::fill_n(context.output_errors[0] + signals.at(signals.output, signal, i),
                  signals.output.back(),
                  rounded_bound(magnitude * share, inherited * share, relative));
    }
  }
}

}  // namespace ferrule::ops
