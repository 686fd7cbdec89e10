// Elementwise functions of several tensors, or of one and some numbers.
#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "formats/paddle/source.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;
using ops::BinaryKind;
using ops::Relation;

/// X and Y, ready to broadcast as in NumPy. In Paddle the one with fewer axes starts at `axis`.
std::pair<Term, Term> aligned(Source& source) {
  Term x = source.input("X");
  Term y = source.input("Y");
  const int64_t axis = source.integer("axis", -1);
  if (axis == -1 || x.rank() == y.rank()) return {x, y};
  const int64_t rank = std::max(x.rank(), y.rank());
  if (axis < -rank || axis > rank) {
    fail(ErrorCode::invalid_model, "there is no axis {} among {}", axis, rank);
  }
  Term& shorter = x.rank() < y.rank() ? x : y;
  const int64_t own = shorter.rank();
  const int64_t wanted = axis < 0 ? own - axis - 1 : rank - axis;
  // Paddle 1 allows trailing dimensions of 1 beyond the other operand's last axis.
  shorter = wanted < own ? squeeze(shorter, axis_range(wanted, own))
                         : unsqueeze(shorter, axis_range(own, wanted));
  return {x, y};
}

template <BinaryKind kKind>
Terms elementwise(Source& source) {
  const auto [x, y] = aligned(source);
  return binary(kKind, x, y);
}

template <Relation kRelation>
Terms relation(Source& source) {
  const auto [x, y] = aligned(source);
  return compare(kRelation, x, y);
}

Terms logical_xor(Source& source) {
  const auto [x, y] = aligned(source);
  return compare(Relation::not_equal, cast(x, DType::boolean), cast(y, DType::boolean));
}

bool is_number(const Operand& operand, double number) {
  return !operand.term && operand.number == number;
}

Terms scale(Source& source) {
  Term x = source.input();
  const Operand factor = source.number("ScaleTensor|scale", x.dtype(), 1);
  const Operand bias = source.number("bias", x.dtype(), 0);
  const bool bias_last = source.flag("bias_after_scale", true);
  if (!bias_last && !is_number(bias, 0)) x = x + bias;
  if (!is_number(factor, 1)) x = x * factor;
  return bias_last && !is_number(bias, 0) ? x + bias : x;
}

Terms power(Source& source) {
  const Term x = source.input();
  const Operand exponent = source.number("FactorTensor|factor|y", x.dtype(), 1);
  return is_number(exponent, 2) ? x * x : binary(BinaryKind::pow, x, exponent);
}

Terms clip(Source& source) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Term x = source.input();
  const Operand low = source.number("Min|min", x.dtype(), -kInfinity);
  const Operand high = source.number("Max|max", x.dtype(), kInfinity);
  return low.term || high.term ? minimum(maximum(x, low), high) : clamp(x, low.number, high.number);
}

Terms add_all(Source& source) {
  Term total;
  for (const Term term : source.inputs("X")) total = total ? total + term : term;
  return total;
}

Terms where(Source& source) {
  return select(source.input("Condition"), source.input("X"), source.input("Y"));
}

Terms cast_to(Source& source) {
  return explicit_cast(source.input(), source.dtype("out_dtype|dtype"));
}

constexpr auto kArithmeticOperators = std::to_array<LoweringRule>({
    {"cast", "cast", cast_to},
    {"clip", "clip", clip, "X Min Max"},
    {"elementwise_add", "add", elementwise<BinaryKind::add>, "X Y"},
    {"elementwise_div", "divide", elementwise<BinaryKind::div>, "X Y"},
    {"elementwise_floordiv", "floor_divide", elementwise<BinaryKind::floor_div>, "X Y"},
    {"elementwise_max", "maximum", elementwise<BinaryKind::maximum>, "X Y"},
    {"elementwise_min", "minimum", elementwise<BinaryKind::minimum>, "X Y"},
    {"elementwise_mod", "remainder", elementwise<BinaryKind::floor_mod>, "X Y"},
    {"elementwise_mul", "multiply", elementwise<BinaryKind::mul>, "X Y"},
    {"elementwise_pow", "elementwise_pow", elementwise<BinaryKind::pow>, "X Y"},
    {"elementwise_sub", "subtract", elementwise<BinaryKind::sub>, "X Y"},
    {"equal", "equal", relation<Relation::equal>, "X Y"},
    {"greater_equal", "greater_equal", relation<Relation::greater_equal>, "X Y"},
    {"greater_than", "greater_than", relation<Relation::greater>, "X Y"},
    {"less_equal", "less_equal", relation<Relation::less_equal>, "X Y"},
    {"less_than", "less_than", relation<Relation::less>, "X Y"},
    {"logical_and", "logical_and", elementwise<BinaryKind::logical_and>, "X Y"},
    {"logical_or", "logical_or", elementwise<BinaryKind::logical_or>, "X Y"},
    {"logical_xor", "logical_xor", logical_xor, "X Y"},
    {"not_equal", "not_equal", relation<Relation::not_equal>, "X Y"},
    {"pow", "pow", power},
    {"scale", "scale", scale, "X scale"},
    {"sum", "add_n", add_all},
    {"where", "where", where, "Condition X Y"},
});

}  // namespace

std::span<const LoweringRule> arithmetic_operators() { return kArithmeticOperators; }

}  // namespace ferrule::paddle
