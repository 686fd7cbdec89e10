#include "ops/reduction/sums.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "ops/core/any_float.h"
#include "ops/core/attributes.h"
#include "ops/quantization/integer_types.h"
#include "ops/reduction/reduce_group.h"

namespace ferrule::ops {
namespace {

/// The bound on a sum that grows by one term at a time.
class SumBound {
 public:
  void add(const BoundContext& context, size_t input, int64_t at) {
    magnitude_ += std::abs(float_at(context.input(input).dtype, context.input_data[input], at));
    inherited_ += context.input_error(input, at) + kUnderflowError;
    ++terms_;
  }
  float value(const BoundContext& context) const {
    return rounded_bound(magnitude_, inherited_, context.sum_error(terms_));
  }

 private:
  double magnitude_ = 0;
  double inherited_ = 0;
  int64_t terms_ = 0;
};

/// Runs a fresh State along each line: `add(state, at)` takes an element in, and `store(state, at)`
/// writes a result. The axis is within the rank.
template <typename State, typename ScanOp, typename Add, typename Store>
void scan(const ScanOp& sum, const EvalContext& context, const Add& add, const Store& store) {
  const Shape& shape = context.output().shape;
  if (shape.element_count() == 0) return;
  const int axis = (context.in<int32_t>(1)[0] + shape.rank()) % shape.rank();
  const int64_t length = shape[axis];
  const int64_t stride = shape.strides()[axis];
  for (int64_t line = 0; line < shape.element_count() / length; ++line) {
    const int64_t origin = line / stride * length * stride + line % stride;
    State state{};
    for (int64_t i = 0; i < length; ++i) {
      const int64_t at = origin + (sum.reverse ? length - 1 - i : i) * stride;
      if (sum.exclusive) store(state, at);
      add(state, at);
      if (!sum.exclusive) store(state, at);
    }
  }
}

template <typename T>
struct Product {
  Accumulator<T> value = 1;
  double error = 0;
};

struct LogSum {
  double value = -std::numeric_limits<double>::infinity();
  double error = 0;

  void add(double term) noexcept {
    const double peak = larger(value, term);
    value = std::isfinite(peak) ? peak + std::log1p(std::exp(-std::abs(value - term))) : peak;
  }
};

void check_scan(InferContext& context, DTypes types) {
  context.expect_operands(2);
  expect_shared_type(context, 1, types);
  if (context.input(1).dtype != DType::int32) refuse_types(context);
  if (const int64_t axes = context.input(1).shape.element_count(); axes != 1) {
    fail(ErrorCode::invalid_model, "it has {} axes and takes 1", axes);
  }
  context.output_shapes[0] = context.input(0).shape;
}

Status check_scan_axis(const EvalContext& context) noexcept {
  const int32_t axis = context.in<int32_t>(1)[0];
  const int rank = context.output().shape.rank();
  return axis < -rank || axis >= rank ? Status{"the axis is outside the input's shape", axis}
                                      : Status{};
}

}  // namespace

void AddN::infer(InferContext& context) const {
  context.expect_operands(std::max<size_t>(context.input_count(), 1));
  expect_shared_type(context, context.input_count(), {DType::float32, DType::int32});
  const Shape& shape = context.input(0).shape;
  for (const TensorInfo* input : context.inputs) {
    if (input->shape != shape) {
      fail(ErrorCode::invalid_model, "its inputs have shapes {} and {}, and must have one",
           to_string(shape), to_string(input->shape));
    }
  }
  context.output_shapes[0] = shape;
}

Status AddN::evaluate(const EvalContext& context) const noexcept {
  const int64_t count = context.output().shape.element_count();
  visit_among<float, int32_t>(context.output().dtype, [&]<typename T>(T) {
    for (int64_t at = 0; at < count; ++at) {
      Accumulator<T> total = 0;
      for (size_t i = 0; i < context.input_count(); ++i) {
        total += static_cast<Accumulator<T>>(context.in<T>(i)[at]);
      }
      context.out<T>()[at] = static_cast<T>(total);
    }
  });
  return {};
}

void AddN::bound(const BoundContext& context) const {
  for (int64_t at = 0; at < context.output().shape.element_count(); ++at) {
    SumBound sum;
    for (size_t i = 0; i < context.input_count(); ++i) sum.add(context, i, at);
    context.output_errors[0][at] = sum.value(context);
  }
}

int64_t AddN::macs(const Operands& operands) const {
  return saturate<int64_t>(static_cast<double>(operands.input_count() - 1) *
                           static_cast<double>(operands.output().shape.element_count()));
}

void CumulativeSum::list_attributes(Attributes& list) const {
  list.add("exclusive", exclusive);
  list.add("reverse", reverse);
}

void CumulativeSum::infer(InferContext& context) const {
  check_scan(context, {DType::float32, DType::float64, DType::int32, DType::int64});
}

Status CumulativeSum::evaluate(const EvalContext& context) const noexcept {
  if (const Status status = check_scan_axis(context); !status.ok()) return status;
  visit_among<float, double, int32_t, int64_t>(context.output().dtype, [&]<typename T>(T) {
    using Total = Accumulator<T>;
    scan<Total>(
        *this, context,
        [&](Total& total, int64_t at) { total += static_cast<Total>(context.in<T>(0)[at]); },
        [&](Total total, int64_t at) { context.out<T>()[at] = static_cast<T>(total); });
  });
  return {};
}

void CumulativeSum::bound(const BoundContext& context) const {
  scan<SumBound>(
      *this, context, [&](SumBound& sum, int64_t at) { sum.add(context, 0, at); },
      [&](const SumBound& sum, int64_t at) { context.output_errors[0][at] = sum.value(context); });
}

std::string_view Running::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case RunningKind::product:     return "cumulative_product";
    case RunningKind::log_sum_exp: return "cumulative_log_sum_exp";
  }
  // clang-format on
  return {};
}

void Running::list_attributes(Attributes& list) const {
  list.add("exclusive", exclusive);
  list.add("reverse", reverse);
}

void Running::infer(InferContext& context) const {
  if (kind == RunningKind::log_sum_exp)
    return check_scan(context, {DType::float32, DType::float64});
  check_scan(context, {DType::float32, DType::float64, DType::int64});
}

Status Running::evaluate(const EvalContext& context) const noexcept {
  if (const Status status = check_scan_axis(context); !status.ok()) return status;
  visit_among<float, double, int64_t>(context.output().dtype, [&]<typename T>(T) {
    const T* values = context.in<T>(0);
    const auto store = [&](const auto& state, int64_t at) {
      context.out<T>()[at] = static_cast<T>(state.value);
    };
    if (kind == RunningKind::product) {
      const auto multiply = [&](Product<T>& product, int64_t at) {
        product.value *= static_cast<Accumulator<T>>(values[at]);
      };
      scan<Product<T>>(*this, context, multiply, store);
    } else {
      scan<LogSum>(
          *this, context,
          [&](LogSum& sum, int64_t at) { sum.add(static_cast<double>(values[at])); }, store);
    }
  });
  return {};
}

void Running::bound(const BoundContext& context) const {
  const auto value = [&](int64_t at) {
    return float_at(context.output().dtype, context.input_data[0], at);
  };
  const auto store = [&](const auto& state, int64_t at) {
    context.output_errors[0][at] = stored_bound(state.error);
  };
  const auto multiply = [&](Product<double>& product, int64_t at) {
    const double inherited =
        product_error(product.value, product.error, value(at), context.input_error(0, at));
    product.value *= value(at);
    product.error = rounded_bound(product.value, inherited, kRoundingError);
  };
  // A step moves by at most the larger of its operands' errors. Its exponential, its logarithm and
  // the difference under them each add an error relative to 1, and its last sum one more rounding.
  const auto add = [&](LogSum& sum, int64_t at) {
    sum.add(value(at));
    const double inherited = std::max(sum.error, context.input_error(0, at));
    if (std::isfinite(sum.value))
      sum.error = rounded_bound(sum.value, inherited + 3 * kPolynomialError, kRoundingError);
  };
  if (kind == RunningKind::product) return scan<Product<double>>(*this, context, multiply, store);
  scan<LogSum>(*this, context, add, store);
}

}  // namespace ferrule::ops
