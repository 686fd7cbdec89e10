// Elementwise functions and reductions of terms. Operands broadcast as in NumPy and must have one
// type, which may be any real one: where an op lacks that type, it computes in a wider one.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "formats/lowering/term.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/reduce.h"

namespace ferrule::lowering {

/// A term, or a number that takes the type of the term beside it.
struct Operand {
  Operand(Term given) : term(given) {}      // NOLINT(google-explicit-constructor)
  Operand(double given) : number(given) {}  // NOLINT(google-explicit-constructor)

  Term term;
  double number = 0;
};

/// The dimensions that `a` and `b` broadcast to. All three are as in PartialInfo::dimensions.
std::optional<Index> broadcast_dimensions(const std::optional<Index>& a,
                                          const std::optional<Index>& b);

/// `x` itself if it has that type. Integers wrap, and floats lose their fraction. A plan may leave
/// out a rounding to float16.
Term cast(Term x, DType dtype);
/// For a cast that the file asks for, which always rounds.
Term explicit_cast(Term x, DType dtype);
/// Casts float16 to float32 and leaves other types alone. Use it before a formula of several nodes,
/// and cast() the result back.
Term widen(Term x);

Term unary(ops::UnaryKind kind, Term x, float alpha = 0);
Term binary(ops::BinaryKind kind, Operand a, Operand b);
Term compare(ops::Relation relation, Operand a, Operand b);
/// If both choices are numbers, the result is int64.
Term select(Term condition, Operand yes, Operand no);

Term operator+(Operand a, Operand b);
Term operator-(Operand a, Operand b);
Term operator*(Operand a, Operand b);
/// Integers round toward zero.
Term operator/(Operand a, Operand b);
Term operator-(Term x);
Term operator<(Operand a, Operand b);
Term operator<=(Operand a, Operand b);
Term operator>(Operand a, Operand b);
Term operator>=(Operand a, Operand b);
Term equal(Operand a, Operand b);
/// Logical operations on bool terms.
Term operator&(Term a, Term b);
Term operator|(Term a, Term b);
Term operator~(Term x);

Term minimum(Operand a, Operand b);
Term maximum(Operand a, Operand b);
Term floor_div(Operand a, Operand b);
Term floor_mod(Operand a, Operand b);
/// Becomes a single ReLU node if the limits match a kind of ReLU. An infinite limit adds no node.
Term clamp(Term x, double low, double high);
Term abs(Term x);
Term exp(Term x);
Term log(Term x);
Term sqrt(Term x);
Term rsqrt(Term x);
Term square(Term x);
Term tanh(Term x);
Term logistic(Term x);
/// log(1 + exp(x)), without overflow.
Term softplus(Term x);

/// Axes may be negative. With none, nothing is reduced.
Term reduce(ops::ReduceKind kind, Term x, const std::vector<int64_t>& axes, bool keep_dims);
/// As reduce(), along a list of axes that may be computed.
Term reduce_along(ops::ReduceKind kind, Term x, Term axes, bool keep_dims);
/// The int64 position of the first largest, or smallest, value. The axis is dropped.
Term arg_max(Term x, int64_t axis, bool smallest = false);
Term cumulative_sum(Term x, int64_t axis, bool exclusive = false, bool reverse = false);
Term cumulative_sum_along(Term x, Term axis, bool exclusive, bool reverse);

}  // namespace ferrule::lowering
