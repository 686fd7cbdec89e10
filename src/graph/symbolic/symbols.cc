#include "graph/symbolic/symbols.h"

#include <algorithm>
#include <utility>

namespace ferrule {
namespace {

using Kind = Expression::Kind;

template <typename ValueOf>
int64_t sum_terms(const Expression& polynomial, const ValueOf& value_of) noexcept {
  uint64_t sum = 0;
  for (const auto& [monomial, coefficient] : polynomial.terms) {
    auto term = static_cast<uint64_t>(coefficient);
    for (uint32_t i = 0; i < monomial.degree; ++i) {
      term *= static_cast<uint64_t>(value_of(monomial.factors[i]));
    }
    sum += term;
  }
  return static_cast<int64_t>(sum);
}

bool holds(int64_t left, Symbols::Relation relation, int64_t right) noexcept {
  using enum Symbols::Relation;
  return relation == less || relation == not_less ? (left < right) == (relation == less)
                                                  : (left == right) == (relation == equal);
}

}  // namespace

int64_t apply(Kind kind, int64_t left, int64_t right) noexcept {
  const auto a = static_cast<uint64_t>(left);
  const auto b = static_cast<uint64_t>(right);
  // clang-format off
  switch (kind) {
    case Kind::sum:       return static_cast<int64_t>(a + b);
    case Kind::product:   return static_cast<int64_t>(a * b);
    case Kind::floor_div: return right <= 0 ? 0 : left / right - (left % right < 0 ? 1 : 0);
    case Kind::min:       return std::min(left, right);
    default:              return std::max(left, right);
  }
  // clang-format on
}

Shape SymbolValues::shape(std::span<const Dim> dims) const {
  std::array<int64_t, kMaxRank> dimensions;
  std::ranges::transform(dims, dimensions.begin(), [this](Dim dim) { return (*this)[dim]; });
  return Shape(std::span(dimensions).first(dims.size()));
}

Expression& Symbols::append(Expression expression) {
  expression.number = static_cast<uint32_t>(expressions_.size());
  expression.owner = this;
  return expressions_.emplace_back(std::move(expression));
}

Dim Symbols::add(int64_t example, double low, double high) {
  return Dim(append({.example = example, .low = low, .high = high}));
}

std::vector<int64_t> Symbols::examples() const {
  std::vector<int64_t> values(expressions_.size());
  std::ranges::transform(expressions_, values.begin(), &Expression::example);
  return values;
}

Dim Symbols::intern(const Polynomial& polynomial) {
  Expression*& found = polynomials_[polynomial];
  if (found != nullptr) return Dim(*found);
  Expression made{.kind = Kind::polynomial, .terms = {polynomial.begin(), polynomial.end()}};
  made.example = sum_terms(made, [this](uint32_t number) { return expressions_[number].example; });
  for (const auto& [monomial, coefficient] : polynomial) {
    auto low = static_cast<double>(coefficient);
    double high = low;
    for (uint32_t i = 0; i < monomial.degree; ++i) {
      const Expression& factor = expressions_[monomial.factors[i]];
      std::tie(low, high) =
          std::minmax({low * factor.low, low * factor.high, high * factor.low, high * factor.high});
    }
    made.low += low;
    made.high += high;
  }
  // Bounds that the example breaks show that the arithmetic has wrapped.
  const auto example = static_cast<double>(made.example);
  const bool wraps = example < made.low || example > made.high;
  made.low = wraps ? -0x1p63 : std::max(made.low, -0x1p63);
  made.high = wraps ? 0x1p63 : std::min(made.high, 0x1p63);
  found = &append(std::move(made));
  return Dim(*found);
}

Symbols::Operand Symbols::operand_of(Dim dim) noexcept {
  return {dim.is_constant() ? int64_t{-1} : dim.expression()->number, dim.example()};
}

Dim Symbols::intern(Kind kind, Dim left, Dim right, double low, double high) {
  if (kind != Kind::floor_div && operand_of(right) < operand_of(left)) std::swap(left, right);
  Expression*& found = operations_[{kind, operand_of(left), operand_of(right)}];
  if (found == nullptr) {
    found = &append({.kind = kind,
                     .example = apply(kind, left.example(), right.example()),
                     .left = left,
                     .right = right,
                     .low = low,
                     .high = high});
  }
  return Dim(*found);
}

void Symbols::add_guard(Dim left, Relation relation, Dim right) {
  if (guarded_.emplace(relation, operand_of(left), operand_of(right)).second) {
    guards_.push_back({left, relation, right, expressions_.size()});
  }
}

bool Symbols::evaluate(std::span<int64_t> values, Progress& progress, size_t end) const noexcept {
  const SymbolValues known(values);
  for (size_t& at = progress.expressions; at < end; ++at) {
    const Expression& expression = expressions_[at];
    if (expression.kind == Kind::polynomial) {
      values[at] = sum_terms(expression, [&](uint32_t number) { return values[number]; });
    } else if (expression.kind != Kind::symbol) {
      values[at] = apply(expression.kind, known[expression.left], known[expression.right]);
    }
  }
  for (size_t& at = progress.guards; at < guards_.size() && guards_[at].position <= end; ++at) {
    const Guard& guard = guards_[at];
    if (!holds(known[guard.left], guard.relation, known[guard.right])) return false;
  }
  return true;
}

}  // namespace ferrule
