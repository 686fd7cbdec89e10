#include "ops/classical/support_vectors.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "base/fail.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/core/op.h"

namespace ferrule::ops {
namespace {

constexpr int kMostSweeps = 100;

/// Minimises p'Qp over the p that sum to 1, one coordinate at a time.
class Coupling {
 public:
  Coupling(size_t classes, double* memory) noexcept : p_(memory, classes), q_(memory + classes) {}

  std::span<const double> solve(const float* pairs) noexcept {
    const size_t classes = p_.size();
    for (size_t i = 0; i < classes; ++i) {
      double diagonal = 0;
      for (size_t j = 0; j < classes; ++j) {
        const double loses = pairs[j * classes + i];
        q_[i * classes + j] = -loses * pairs[i * classes + j];
        if (j != i) diagonal += loses * loses;
      }
      q_[i * classes + i] = diagonal;
    }
    std::ranges::fill(p_, 1 / static_cast<double>(classes));
    for (int sweep = 0; sweep < kMostSweeps && improve(); ++sweep) {
    }
    return p_;
  }

 private:
  double slope(size_t i) const noexcept {
    return std::inner_product(p_.begin(), p_.end(), q_ + i * p_.size(), 0.0);
  }

  /// False once all slopes are nearly equal, as they are at the minimum.
  bool improve() noexcept {
    const size_t classes = p_.size();
    double objective = 0;
    for (size_t i = 0; i < classes; ++i) objective += p_[i] * slope(i);
    bool is_done = true;
    for (size_t i = 0; i < classes; ++i) {
      is_done = is_done && std::abs(slope(i) - objective) < 0.005 / static_cast<double>(classes);
    }
    for (size_t i = 0; !is_done && i < classes; ++i) {
      const double own = slope(i);
      const double curvature = q_[i * classes + i];
      const double move = (objective - own) / curvature;
      p_[i] += move;
      for (double& share : p_) share /= 1 + move;
      objective = (objective + move * (2 * own + move * curvature)) / ((1 + move) * (1 + move));
    }
    return !is_done;
  }

  std::span<double> p_;
  double* q_;
};

}  // namespace

void SquaredDistances::infer(InferContext& context) const {
  context.expect_operands(2);
  expect_one_type(context, 2, {DType::float32, DType::float64});
  const Shape& a = context.input(0).shape;
  const Shape& b = context.input(1).shape;
  if (a.rank() != 2 || b.rank() != 2 || a[1] != b[1]) {
    fail(ErrorCode::invalid_model, "the rows of {} and {} are not points of one space",
         to_string(a), to_string(b));
  }
  context.output_shapes[0] = Shape{a[0], b[0]};
}

int64_t SquaredDistances::macs(const Operands& operands) const {
  return operands.output().shape.element_count() * operands.input(0).shape[1];
}

Status SquaredDistances::evaluate(const EvalContext& context) const noexcept {
  const Shape& shape = context.output().shape;
  const int64_t depth = context.input(0).shape[1];
  visit_among<float, double>(context.output().dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < shape.element_count(); ++i) {
      const T* const a = context.in<T>(0) + i / shape[1] * depth;
      context.out<T>()[i] = static_cast<T>(
          std::transform_reduce(a, a + depth, context.in<T>(1) + i % shape[1] * depth, 0.0,
                                std::plus(), [](double x, double y) { return (x - y) * (x - y); }));
    }
  });
  return {};
}

void SquaredDistances::bound(const BoundContext& context) const {
  const Shape& shape = context.output().shape;
  const int64_t depth = context.input(0).shape[1];
  visit_among<float, double>(context.output().dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < shape.element_count(); ++i) {
      double inherited = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t a = i / shape[1] * depth + k;
        const int64_t b = i % shape[1] * depth + k;
        const double gap = double{context.in<T>(0)[a]} - context.in<T>(1)[b];
        const double error = context.input_error(0, a) + context.input_error(1, b);
        inherited += product_error(gap, error, gap, error);
      }
      context.output_errors[0][i] = rounded_bound(context.out<T>()[i], inherited,
                                                  context.sum_error(depth) + 2 * kRoundingError);
    }
  });
}

void CouplePairs::infer(InferContext& context) const {
  context.expect_operands(1);
  expect_one_type(context, 1, {DType::float32});
  const Shape& pairs = context.input(0).shape;
  if (pairs.rank() != 3 || pairs[1] != pairs[2]) {
    fail(ErrorCode::invalid_model, "{} is not a list of square matrices", to_string(pairs));
  }
  context.output_shapes[0] = Shape{pairs[0], pairs[1]};
}

int64_t CouplePairs::macs(const Operands& operands) const {
  return kMostSweeps * operands.input(0).shape.element_count();
}

size_t CouplePairs::scratch_bytes(const Operands& operands) const {
  const Shape& pairs = operands.input(0).shape;
  return pairs[0] == 0 ? 0 : static_cast<size_t>(pairs[1] * (pairs[1] + 1)) * sizeof(double);
}

Status CouplePairs::evaluate(const EvalContext& context) const noexcept {
  const Shape& shape = context.output().shape;
  for (int64_t first = 0; first < shape.element_count(); first += shape[1]) {
    Coupling coupling(static_cast<size_t>(shape[1]), reinterpret_cast<double*>(context.scratch));
    std::ranges::transform(coupling.solve(context.in<float>(0) + first * shape[1]),
                           context.out<float>() + first,
                           [](double share) { return static_cast<float>(share); });
  }
  return {};
}

/// A change in the input can change the number of sweeps.
void CouplePairs::bound(const BoundContext& context) const { bound_choices(context); }

}  // namespace ferrule::ops
