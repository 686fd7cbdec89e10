#include "graph/symbolic/dim.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <utility>

#include "base/fail.h"
#include "graph/symbolic/symbols.h"

namespace ferrule {
namespace {

using Kind = Expression::Kind;
using Relation = Symbols::Relation;

/// Real models stay far below this. It keeps the work for each operation bounded.
constexpr size_t kMostTerms = 64;
constexpr double kUnbounded = 0x1p63;

double low(Dim dim) {
  return dim.is_constant() ? static_cast<double>(dim.example()) : dim.expression()->low;
}
double high(Dim dim) {
  return dim.is_constant() ? static_cast<double>(dim.example()) : dim.expression()->high;
}

/// One of the two must be an expression.
Symbols& owner_of(Dim a, Dim b) { return *(a.is_constant() ? b : a).expression()->owner; }

void add_term(Polynomial& sum, const Monomial& monomial, int64_t coefficient) {
  int64_t& total = sum[monomial];
  total = apply(Kind::sum, total, coefficient);
  if (total == 0) sum.erase(monomial);
}

Polynomial terms_of(Dim dim) {
  const Expression* expression = dim.expression();
  if (expression == nullptr) return dim == 0 ? Polynomial{} : Polynomial{{{}, dim.example()}};
  if (expression->kind != Kind::polynomial) return {{{1, {expression->number}}, 1}};
  return {expression->terms.begin(), expression->terms.end()};
}

Dim from_terms(Symbols& symbols, const Polynomial& terms) {
  if (terms.empty()) return 0;
  const auto& [monomial, coefficient] = *terms.rbegin();
  if (monomial.degree == 0) return coefficient;
  const bool is_lone_factor = terms.size() == 1 && monomial.degree == 1 && coefficient == 1;
  return is_lone_factor ? Dim(symbols.expression(monomial.factors[0])) : symbols.intern(terms);
}

std::span<const uint32_t> factors_of(const Monomial& monomial) {
  return std::span(monomial.factors).first(monomial.degree);
}

/// Nothing if the product would be too large for a polynomial.
std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b) {
  if (a.size() * b.size() > kMostTerms) return {};
  Polynomial product;
  for (const auto& [left, left_coefficient] : a) {
    for (const auto& [right, right_coefficient] : b) {
      Monomial both{left.degree + right.degree};
      if (both.degree > Monomial::kMostFactors) return {};
      std::ranges::merge(factors_of(left), factors_of(right), both.factors.begin(), std::greater());
      add_term(product, both, apply(Kind::product, left_coefficient, right_coefficient));
    }
  }
  return product;
}

/// The term by which the last term of `divisor` must be multiplied to give the last of `dividend`.
std::optional<Polynomial> leading_quotient(const Polynomial& dividend, const Polynomial& divisor) {
  const auto& [whole, whole_coefficient] = *dividend.rbegin();
  const auto& [part, part_coefficient] = *divisor.rbegin();
  if (part_coefficient <= 0 || whole_coefficient % part_coefficient != 0 ||
      !std::ranges::includes(factors_of(whole), factors_of(part), std::greater())) {
    return {};
  }
  Monomial rest{whole.degree - part.degree};
  std::ranges::set_difference(factors_of(whole), factors_of(part), rest.factors.begin(),
                              std::greater());
  return Polynomial{{rest, whole_coefficient / part_coefficient}};
}

/// Whether a <= b - gap for all values of the symbols.
bool is_below(Dim a, Dim b, double gap) {
  if (high(a) + gap <= low(b) && high(a) < kUnbounded && low(b) > -kUnbounded) return true;
  // The difference can have tighter bounds, as for `s - 1` and `s`.
  constexpr double kSafe = 0x1p62;
  return std::max({-low(a), high(a), -low(b), high(b)}) < kSafe && low(b - a) >= gap;
}

}  // namespace

Dim::Dim(Expression& expression) noexcept
    : expression_(&expression), example_(expression.example) {}

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return apply(Kind::sum, a.example(), b.example());
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Polynomial sum = terms_of(a);
  for (const auto& [monomial, coefficient] : terms_of(b)) add_term(sum, monomial, coefficient);
  if (sum.size() <= kMostTerms) return from_terms(owner_of(a, b), sum);
  return owner_of(a, b).intern(Kind::sum, a, b, -kUnbounded, kUnbounded);
}

Dim operator-(Dim a, Dim b) { return a + b * -1; }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return apply(Kind::product, a.example(), b.example());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (const auto product = multiply(terms_of(a), terms_of(b))) {
    return from_terms(owner_of(a, b), *product);
  }
  return owner_of(a, b).intern(Kind::product, a, b, -kUnbounded, kUnbounded);
}

std::optional<Dim> exact_div(Dim a, Dim b) {
  if (b.example() <= 0) return {};
  if (a.is_constant() && b.is_constant()) {
    return a.example() % b.example() == 0 ? std::optional<Dim>(a.example() / b.example())
                                          : std::nullopt;
  }
  const Polynomial divisor = terms_of(b);
  Polynomial rest = terms_of(a);
  Polynomial quotient;
  while (!rest.empty()) {
    const std::optional<Polynomial> term = leading_quotient(rest, divisor);
    const std::optional<Polynomial> taken = term ? multiply(*term, divisor) : std::nullopt;
    if (!term || !taken || quotient.size() == kMostTerms) return {};
    quotient.insert(*term->begin());
    for (const auto& [monomial, coefficient] : *taken) {
      add_term(rest, monomial, apply(Kind::product, coefficient, -1));
    }
  }
  return from_terms(owner_of(a, b), quotient);
}

Dim floor_div(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return apply(Kind::floor_div, a.example(), b.example());
  Symbols& symbols = owner_of(a, b);
  if (low(b) < 1) return symbols.intern(Kind::floor_div, a, b, -kUnbounded, kUnbounded);
  if (const std::optional<Dim> quotient = exact_div(a, b)) return *quotient;
  // Whole multiples of a constant are taken out, so that (s - 2) / 2 + 1 is the same as s / 2.
  Polynomial whole;
  for (const auto& [monomial, coefficient] : b.is_constant() ? terms_of(a) : Polynomial{}) {
    if (monomial.degree > 0 && coefficient % b.example() != 0) continue;
    add_term(whole, monomial, apply(Kind::floor_div, coefficient, b.example()));
  }
  const Dim taken = from_terms(symbols, whole);
  const Dim rest = a - taken * b;
  if (rest.is_constant() && b.is_constant()) return taken + floor_div(rest, b);
  const auto [least, most] = std::minmax(
      {low(rest) / low(b), low(rest) / high(b), high(rest) / low(b), high(rest) / high(b)});
  return taken + symbols.intern(Kind::floor_div, rest, b, std::floor(least), std::floor(most));
}

Dim min(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.example(), b.example());
  if (is_below(a, b, 0)) return a;
  if (is_below(b, a, 0)) return b;
  return owner_of(a, b).intern(Kind::min, a, b, std::min(low(a), low(b)),
                               std::min(high(a), high(b)));
}

Dim max(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.example(), b.example());
  if (is_below(a, b, 0)) return b;
  if (is_below(b, a, 0)) return a;
  return owner_of(a, b).intern(Kind::max, a, b, std::max(low(a), low(b)),
                               std::max(high(a), high(b)));
}

Dim simplest(Dim dim) noexcept {
  while (!dim.is_constant() && dim.expression()->equal) dim = *dim.expression()->equal;
  return dim;
}

bool guard_less(Dim a, Dim b) {
  a = simplest(a);
  b = simplest(b);
  const bool is_less = a.example() < b.example();
  if ((a.is_constant() && b.is_constant()) || (is_less ? is_below(a, b, 1) : is_below(b, a, 0))) {
    return is_less;
  }
  owner_of(a, b).add_guard(a, is_less ? Relation::less : Relation::not_less, b);
  const auto [lower, upper] = is_less ? std::pair(a, b) : std::pair(b, a);
  const double gap = is_less ? 1 : 0;
  if (lower.is_constant()) upper.expression()->low = std::max(low(upper), low(lower) + gap);
  if (upper.is_constant()) lower.expression()->high = std::min(high(lower), high(upper) - gap);
  return is_less;
}

bool guard_equal(Dim a, Dim b) {
  a = simplest(a);
  b = simplest(b);
  const bool is_equal = a.example() == b.example();
  if (a == b || (a.is_constant() && b.is_constant())) return is_equal;
  if (!is_equal && (is_below(a, b, 1) || is_below(b, a, 1))) return false;
  owner_of(a, b).add_guard(a, is_equal ? Relation::equal : Relation::not_equal, b);
  if (!is_equal) return false;
  if (a.is_constant() || (!b.is_constant() && a.expression()->number < b.expression()->number)) {
    std::swap(a, b);
  }
  a.expression()->equal = b;
  return true;
}

int64_t guard_value(Dim dim) {
  guard_equal(dim, dim.example());
  return dim.example();
}

int64_t guard_upper_bound(Dim dim, int64_t usual) {
  return simplest(dim).is_constant() || guard_less(usual, dim) ? guard_value(dim) : usual;
}

Dim as_dimension(Dim dim) { return guard_less(1, dim) ? simplest(dim) : guard_value(dim); }

Dims::Dims(std::initializer_list<Dim> dims) {
  for (const Dim dim : dims) push_back(dim);
}

Dims::Dims(const Shape& shape) noexcept : rank_(shape.rank()) {
  std::ranges::copy(shape, dims_.begin());
}

void Dims::push_back(Dim dim) {
  if (rank_ == kMaxRank) fail(ErrorCode::unsupported, "a tensor has at most {} axes", kMaxRank);
  (*this)[rank_++] = dim;
}

Dim Dims::product(int first, int last) const {
  Dim total = 1;
  for (int axis = first; axis < last; ++axis) total = total * (*this)[axis];
  return total;
}

bool Dims::is_constant() const noexcept {
  return std::all_of(begin(), end(), std::mem_fn(&Dim::is_constant));
}

Shape Dims::example() const { return SymbolValues().shape(*this); }

}  // namespace ferrule
