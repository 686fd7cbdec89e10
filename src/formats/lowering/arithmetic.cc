#include "formats/lowering/arithmetic.h"

#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "formats/lowering/builder.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/sums.h"

namespace ferrule::lowering {
namespace {

using ops::BinaryKind;
using ops::Relation;
using ops::UnaryKind;

/// `x` in a type that the ops compute in, and that holds all its values.
Term promoted(Term x) {
  using enum DType;
  const DType dtype = x.dtype();
  if (!x.info().quantization.empty()) return x;
  if (dtype == int8 || dtype == uint8 || dtype == int16 || dtype == uint16) return cast(x, int32);
  return dtype == uint32 ? cast(x, int64) : widen(x);
}

std::pair<Term, Term> terms_of(const Operand& a, const Operand& b) {
  const Term either = a.term ? a.term : b.term;
  const auto term = [&](const Operand& given) {
    return given.term ? given.term : either.builder().scalar(given.number, either.dtype());
  };
  const Term left = term(a);
  const Term right = term(b);
  if (left.dtype() != right.dtype()) {
    fail(ErrorCode::invalid_model, "its operands are {} and {}, and must have one type",
         to_string(left.dtype()), to_string(right.dtype()));
  }
  return {left, right};
}

Term convert_to(Term x, DType dtype, bool may_skip_rounding) {
  if (x.dtype() == dtype) return x;
  // Float32 holds every integer in the range of float16, and has the kernels.
  if (dtype == DType::float16 && !is_float(x.dtype())) x = cast(x, DType::float32);
  const bool narrows = x.dtype() == DType::float32 && dtype == DType::float16;
  return x.builder().add(ops::Convert{.may_skip_rounding = may_skip_rounding && narrows}, {x},
                         x.info().as(dtype));
}

}  // namespace

std::optional<Index> broadcast_dimensions(const std::optional<Index>& a,
                                          const std::optional<Index>& b) {
  if (!a || !b) return std::nullopt;
  const Index& shorter = a->rank() < b->rank() ? *a : *b;
  Index result = a->rank() < b->rank() ? *b : *a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& dimension = result[result.rank() - shorter.rank() + axis];
    if (dimension == 1 || (dimension == kFree && shorter[axis] != 1)) dimension = shorter[axis];
  }
  return result;
}

Term cast(Term x, DType dtype) { return convert_to(x, dtype, /*may_skip_rounding=*/true); }
Term explicit_cast(Term x, DType dtype) {
  return convert_to(x, dtype, /*may_skip_rounding=*/false);
}

Term widen(Term x) { return x.dtype() == DType::float16 ? cast(x, DType::float32) : x; }

Term unary(UnaryKind kind, Term x, float alpha) {
  const Term wide = promoted(x);
  return cast(x.builder().add(ops::Unary{kind, alpha}, {wide}, wide.info()), x.dtype());
}

Term binary(BinaryKind kind, Operand a, Operand b) {
  const auto [x, y] = terms_of(a, b);
  const Term left = promoted(x);
  const Term right = promoted(y);
  const PartialInfo info =
      left.info().with(broadcast_dimensions(x.info().dimensions, y.info().dimensions));
  return cast(x.builder().add(ops::Binary{kind}, {left, right}, info), x.dtype());
}

Term compare(Relation relation, Operand a, Operand b) {
  const auto [x, y] = terms_of(a, b);
  return x.builder().add(
      ops::Compare{relation}, {promoted(x), promoted(y)},
      {DType::boolean, broadcast_dimensions(x.info().dimensions, y.info().dimensions)});
}

Term select(Term condition, Operand yes, Operand no) {
  Builder& builder = condition.builder();
  if (!yes.term && !no.term) yes = builder.scalar(yes.number, DType::int64);
  const auto [x, y] = terms_of(yes, no);
  const auto dimensions = broadcast_dimensions(x.info().dimensions, y.info().dimensions);
  return builder.add(ops::Select{}, {condition, x, y},
                     x.info().with(broadcast_dimensions(condition.info().dimensions, dimensions)));
}

Term operator+(Operand a, Operand b) { return binary(BinaryKind::add, a, b); }
Term operator-(Operand a, Operand b) { return binary(BinaryKind::sub, a, b); }
Term operator*(Operand a, Operand b) { return binary(BinaryKind::mul, a, b); }
Term operator/(Operand a, Operand b) { return binary(BinaryKind::div, a, b); }
Term operator-(Term x) { return unary(UnaryKind::neg, x); }
Term operator<(Operand a, Operand b) { return compare(Relation::less, a, b); }
Term operator<=(Operand a, Operand b) { return compare(Relation::less_equal, a, b); }
Term operator>(Operand a, Operand b) { return compare(Relation::greater, a, b); }
Term operator>=(Operand a, Operand b) { return compare(Relation::greater_equal, a, b); }
Term equal(Operand a, Operand b) { return compare(Relation::equal, a, b); }
Term operator&(Term a, Term b) { return binary(BinaryKind::logical_and, a, b); }
Term operator|(Term a, Term b) { return binary(BinaryKind::logical_or, a, b); }
Term operator~(Term x) { return unary(UnaryKind::logical_not, x); }

Term minimum(Operand a, Operand b) { return binary(BinaryKind::minimum, a, b); }
Term maximum(Operand a, Operand b) { return binary(BinaryKind::maximum, a, b); }
Term floor_div(Operand a, Operand b) { return binary(BinaryKind::floor_div, a, b); }
Term floor_mod(Operand a, Operand b) { return binary(BinaryKind::floor_mod, a, b); }

Term clamp(Term x, double low, double high) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(x.dtype())) {
    if (low == 0 && high == kInfinity) return unary(UnaryKind::relu, x);
    if (low == 0 && high == 6) return unary(UnaryKind::relu6, x);
    if (low == 0 && high == 1) return unary(UnaryKind::relu_0_to_1, x);
    if (low == -1 && high == 1) return unary(UnaryKind::relu_n1_to_1, x);
  }
  if (low != -kInfinity) x = maximum(x, low);
  return high == kInfinity ? x : minimum(x, high);
}

Term abs(Term x) { return x.dtype() == DType::uint64 ? x : unary(UnaryKind::abs, x); }
Term exp(Term x) { return unary(UnaryKind::exp, x); }
Term log(Term x) { return unary(UnaryKind::log, x); }
Term sqrt(Term x) { return unary(UnaryKind::sqrt, x); }
Term rsqrt(Term x) { return unary(UnaryKind::rsqrt, x); }
Term square(Term x) { return is_float(x.dtype()) ? unary(UnaryKind::square, x) : x * x; }
Term tanh(Term x) { return unary(UnaryKind::tanh, x); }
Term logistic(Term x) { return unary(UnaryKind::logistic, x); }

Term softplus(Term x) {
  const Term wide = widen(x);
  const Term excess = unary(UnaryKind::log1p, exp(-abs(wide)));
  return cast(unary(UnaryKind::relu, wide) + excess, x.dtype());
}

Term reduce(ops::ReduceKind kind, Term x, const std::vector<int64_t>& axes, bool keep_dims) {
  if (axes.empty()) return x;
  std::optional<Index> dimensions;
  if (const std::optional<Index>& known = x.info().dimensions) {
    uint32_t reduced = 0;
    // Exporters reduce a scalar along axis 0 or -1.
    for (const int64_t axis : axes) reduced |= known->rank() == 0 ? 0 : 1U << x.axis(axis);
    dimensions.emplace();
    for (int axis = 0; axis < known->rank(); ++axis) {
      const bool stays = (reduced >> axis & 1U) == 0;
      if (stays || keep_dims) dimensions->push_back(stays ? (*known)[axis] : 1);
    }
  }
  // The maximum or minimum of an empty set depends on the type, so the 8-bit types, which
  // ops::Reduce supports for these two kinds, are not promoted.
  const bool picks = kind == ops::ReduceKind::max || kind == ops::ReduceKind::min;
  const Term wide = picks && dtype_size(x.dtype()) == 1 ? x : promoted(x);
  Builder& builder = x.builder();
  return cast(
      builder.add(ops::Reduce{kind, keep_dims}, {wide, builder.integers(axes, DType::int32)},
                  wide.info().with(dimensions)),
      x.dtype());
}

Term reduce_along(ops::ReduceKind kind, Term x, Term axes, bool keep_dims) {
  if (const auto known = axes.integers()) return reduce(kind, x, *known, keep_dims);
  const Term wide = promoted(x);
  const std::optional<Shape> list = axes.fixed_shape();
  PartialInfo info{wide.dtype()};
  if (x.has_rank() && (keep_dims || list)) {
    info = PartialInfo::of_rank(wide.dtype(), x.rank() - (keep_dims ? 0 : list->element_count()));
  }
  return cast(x.builder().add(ops::Reduce{kind, keep_dims}, {wide, cast(axes, DType::int32)}, info),
              x.dtype());
}

Term arg_max(Term x, int64_t axis, bool smallest) {
  const PartialInfo info =
      x.has_rank() ? PartialInfo::of_rank(DType::int64, x.rank() - 1) : PartialInfo{DType::int64};
  return x.builder().add(ops::ArgMax{smallest}, {promoted(x), x.builder().integers({axis})}, info);
}

Term cumulative_sum(Term x, int64_t axis, bool exclusive, bool reverse) {
  return cumulative_sum_along(x, x.builder().integer(axis), exclusive, reverse);
}

Term cumulative_sum_along(Term x, Term axis, bool exclusive, bool reverse) {
  // Signed and unsigned sums wrap to the same bits, so int64 serves for uint64.
  const Term wide = x.dtype() == DType::uint64 ? cast(x, DType::int64) : promoted(x);
  return cast(x.builder().add(ops::CumulativeSum{exclusive, reverse},
                              {wide, cast(axis, DType::int32)}, wide.info()),
              x.dtype());
}

}  // namespace ferrule::lowering
