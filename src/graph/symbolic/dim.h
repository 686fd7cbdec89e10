// Dimensions as expressions in the free ones, so that one plan serves many shapes.
//
// A plan is made for one call, the *example*. Each free dimension of that call becomes a symbol,
// and every other dimension an expression in the symbols:
//
//   Symbols symbols;
//   const Dim width = symbols.add_dimension(320);  // s0, which is 320 in the example
//   const Dim pooled = floor_div(width - 2, 2) + 1;  // s0 / 2, which is 160 in the example
//   pooled * 64 == 64 * floor_div(width, 2);  // true, since both have one normal form
//
// Where a decision needs a fact that the expressions do not prove, the example decides, and the
// answer is recorded as a *guard*:
//
//   if (guard_less(width, 512)) ...  // true, and the plan is now only for widths below 512
//
// A later call gives the symbols other values. If all guards hold for them, making a plan for that
// call would lead to the same decisions. So a result never depends on which call was the example.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "ferrule/shape.h"

namespace ferrule {

struct Expression;

/// An integer: a constant, or an expression that a Symbols owns. Arithmetic wraps as an int64 does.
class Dim {
 public:
  Dim(int64_t constant = 0) noexcept : example_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(Expression& expression) noexcept;

  bool is_constant() const noexcept { return expression_ == nullptr; }
  /// Its value in the example. A decision may rest on this only if it is constant or guarded.
  int64_t example() const noexcept { return example_; }
  /// Null for a constant.
  Expression* expression() const noexcept { return expression_; }

  /// Whether the two are the same expression. Different ones may still have equal values.
  friend bool operator==(Dim a, Dim b) noexcept = default;

 private:
  Expression* expression_ = nullptr;
  int64_t example_;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
/// 0 where `b` is not positive.
Dim floor_div(Dim a, Dim b);
inline Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }
/// The quotient, if `a` is a multiple of `b` whatever the symbols are.
std::optional<Dim> exact_div(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);

/// The answer for the example, guarded unless the expressions prove it.
bool guard_less(Dim a, Dim b);
bool guard_equal(Dim a, Dim b);
/// The example's value, guarded, for a decision that needs the exact number.
int64_t guard_value(Dim dim);
/// For checking a kernel's limit: the largest value that `dim` can have in this plan. That is
/// `usual` if the example is within it, and otherwise the example's own value.
int64_t guard_upper_bound(Dim dim, int64_t usual);

/// The earliest expression that guards have shown to equal `dim`.
Dim simplest(Dim dim) noexcept;

/// `dim` as a dimension of a tensor. It is a constant if the example is 0 or 1, and is otherwise
/// guarded to be at least 2. So the example's shapes tell for every call which tensors are empty
/// and which axes broadcast, and passes and backends can go by them in that.
Dim as_dimension(Dim dim);

/// A shape of such dimensions.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<Dim> dims);
  Dims(const Shape& shape) noexcept;  // NOLINT(google-explicit-constructor)

  int rank() const noexcept { return rank_; }
  Dim operator[](int axis) const noexcept { return dims_[static_cast<size_t>(axis)]; }
  Dim& operator[](int axis) noexcept { return dims_[static_cast<size_t>(axis)]; }
  /// The last dimension; 1 for a scalar.
  Dim back() const noexcept { return rank_ == 0 ? 1 : (*this)[rank_ - 1]; }
  const Dim* begin() const noexcept { return dims_.data(); }
  const Dim* end() const noexcept { return dims_.data() + rank_; }
  /// Throws at kMaxRank.
  void push_back(Dim dim);

  /// The product of the dimensions of axes [first, last).
  Dim product(int first, int last) const;
  Dim element_count() const { return product(0, rank_); }
  bool is_constant() const noexcept;
  Shape example() const;

  friend bool operator==(const Dims& a, const Dims& b) noexcept = default;

 private:
  std::array<Dim, kMaxRank> dims_;
  int rank_ = 0;
};

}  // namespace ferrule
