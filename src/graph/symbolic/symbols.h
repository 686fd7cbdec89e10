// The expressions and guards of one plan, and their evaluation for a call. dim.h introduces them.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "graph/symbolic/dim.h"

namespace ferrule {

class Symbols;

/// A product of expressions, as their numbers from the highest down. Unused places hold 0.
struct Monomial {
  static constexpr uint32_t kMostFactors = 7;

  uint32_t degree = 0;
  std::array<uint32_t, kMostFactors> factors{};

  /// Multiplying two monomials by a third keeps their order, as long division needs.
  friend auto operator<=>(const Monomial&, const Monomial&) = default;
};

/// The normal form of sums and products: each monomial with its coefficient, which is not 0.
using Polynomial = std::map<Monomial, int64_t>;

struct Expression {
  /// A polynomial's factors are of any other kind. `sum` and `product` stand for results that would
  /// have too many terms.
  enum class Kind : uint8_t { symbol, polynomial, sum, product, floor_div, min, max };

  Kind kind = Kind::symbol;
  /// Its position among the expressions of `owner`. Its operands come earlier.
  uint32_t number = 0;
  int64_t example = 0;
  std::vector<std::pair<Monomial, int64_t>> terms;
  Dim left;
  Dim right;

  Symbols* owner = nullptr;
  /// Bounds on its value. Floats cannot overflow, and are exact for any dimension.
  double low = 0;
  double high = 0;
  /// A constant or an earlier expression that a guard makes equal to this one.
  std::optional<Dim> equal;
};

/// The values of all expressions for one call, by their numbers.
class SymbolValues {
 public:
  /// Gives each expression its value in the example.
  SymbolValues() = default;
  explicit SymbolValues(std::span<const int64_t> values) noexcept : values_(values) {}

  int64_t operator[](Dim dim) const noexcept {
    return dim.is_constant() || values_.empty() ? dim.example() : values_[dim.expression()->number];
  }
  /// Throws unless the values make a valid shape.
  Shape shape(std::span<const Dim> dims) const;

 private:
  std::span<const int64_t> values_;
};

/// Expressions and guards are added while a plan is made, on one thread. After that it is constant.
class Symbols {
 public:
  /// A larger dimension stays a constant. Only an empty tensor can have one.
  static constexpr int64_t kLargestDimension = int64_t{1} << 32;

  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;
  ~Symbols() = default;

  /// A symbol whose value is always within these bounds.
  Dim add(int64_t example, double low = -0x1p63, double high = 0x1p63);
  /// A symbol for a number from 2 to kLargestDimension. Whoever gives it a value must check that.
  Dim add_dimension(int64_t example) { return add(example, 2, kLargestDimension); }

  /// For dim.cc: the one expression with this content.
  Dim intern(const Polynomial& polynomial);
  Dim intern(Expression::Kind kind, Dim left, Dim right, double low, double high);
  Expression& expression(uint32_t number) noexcept { return expressions_[number]; }

  enum class Relation : uint8_t { less, not_less, equal, not_equal };
  void add_guard(Dim left, Relation relation, Dim right);

  size_t size() const noexcept { return expressions_.size(); }
  /// The value of each expression in the example.
  std::vector<int64_t> examples() const;

  /// How far an evaluation has come.
  struct Progress {
    size_t expressions = 0;
    size_t guards = 0;
  };
  /// Evaluates on, up to expression number `end`, and returns false at a guard that does not hold.
  /// `values` must already hold those of the symbols before `end`.
  bool evaluate(std::span<int64_t> values, Progress& progress, size_t end) const noexcept;

 private:
  struct Guard {
    Dim left;
    Relation relation;
    Dim right;
    /// How many expressions there were when it was added.
    size_t position;
  };
  /// An operand, as its expression's number or -1, and its example.
  using Operand = std::pair<int64_t, int64_t>;

  static Operand operand_of(Dim dim) noexcept;
  Expression& append(Expression expression);

  std::deque<Expression> expressions_;
  std::vector<Guard> guards_;
  std::map<Polynomial, Expression*> polynomials_;
  std::map<std::tuple<Expression::Kind, Operand, Operand>, Expression*> operations_;
  std::set<std::tuple<Relation, Operand, Operand>> guarded_;
};

/// The result of an operation other than a symbol or a polynomial.
int64_t apply(Expression::Kind kind, int64_t left, int64_t right) noexcept;

}  // namespace ferrule
