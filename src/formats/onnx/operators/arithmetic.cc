// Elementwise arithmetic, comparisons and casts.
#include <array>
#include <cmath>
#include <limits>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/contents.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/source.h"
#include "ops/movement/reshape.h"
#include "ops/quantization/bfloat16.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

using ops::BinaryKind;
using ops::Relation;
using ops::UnaryKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <UnaryKind kKind>
Terms function(Source& node) {
  return unary(kKind, node.input(0));
}

template <BinaryKind kKind>
Terms pair(Source& node) {
  return binary(kKind, node.input(0), node.input(1));
}

template <Relation kRelation>
Terms relation(Source& node) {
  return compare(kRelation, node.input(0), node.input(1));
}

template <BinaryKind kKind>
Terms chain(Source& node) {
  Term result = node.input(0);
  for (const Term next : node.inputs(1)) result = binary(kKind, result, next);
  return result;
}

Terms mean(Source& node) {
  Term total = widen(node.input(0));
  for (const Term next : node.inputs(1)) total = total + widen(next);
  return cast(total / static_cast<double>(node.input_count()), node.input(0).dtype());
}

Terms magnitude(Source& node) { return abs(node.input(0)); }

Terms sign(Source& node) {
  const Term x = node.input(0);
  return x.dtype() == DType::uint64 ? minimum(x, 1) : unary(UnaryKind::sign, x);
}

Terms reciprocal(Source& node) { return 1 / node.input(0); }

Terms remainder(Source& node) {
  const BinaryKind kind = node.flag("fmod") ? BinaryKind::truncated_mod : BinaryKind::floor_mod;
  return binary(kind, node.input(0), node.input(1));
}

Terms power(Source& node) {
  const Term base = node.input(0);
  const Term exponent = node.input(1);
  // Normalisations and GELU are written with squares and cubes.
  if (const auto number = exponent.number(); number && exponent.rank() == 0) {
    if (*number == 2) return square(base);
    if (*number == 3) return cast(square(widen(base)) * widen(base), base.dtype());
  }
  DType common = base.dtype();
  if (exponent.dtype() != common && common != DType::float32) {
    common = is_float(common) || is_float(exponent.dtype()) ? DType::float64 : DType::int64;
  }
  return cast(binary(BinaryKind::pow, cast(base, common), cast(exponent, common)), base.dtype());
}

Term all_ones(Term like) { return cast(like.builder().integer(-1), like.dtype()); }

Terms invert_bits(Source& node) {
  return binary(BinaryKind::bitwise_xor, node.input(0), all_ones(node.input(0)));
}

Terms shift(Source& node) {
  const bool left = node.choice("direction", {"RIGHT", "LEFT"}) == 1;
  const Term x = node.input(0);
  const Term count = node.input(1);
  const auto bits = static_cast<double>(8 * dtype_size(x.dtype()));
  // A count outside the type shifts every bit out.
  const Term fits = (count >= 0) & (count < bits);
  if (left) return select(fits, x * binary(BinaryKind::pow, 2, select(fits, count, 0)), 0);
  return select(fits, binary(BinaryKind::right_shift, x, count), select(x < 0, all_ones(x), 0));
}

Terms is_nan(Source& node) { return compare(Relation::not_equal, node.input(0), node.input(0)); }

Terms is_infinite(Source& node) {
  const Term x = node.input(0);
  const bool below = node.flag("detect_negative", true);
  const bool above = node.flag("detect_positive", true);
  if (below && above) return equal(abs(x), kInfinity);
  if (below || above) return equal(x, above ? kInfinity : -kInfinity);
  return x > kInfinity;
}

Terms where(Source& node) { return select(node.input(0), node.input(1), node.input(2)); }

Terms clip(Source& node) {
  Term x = node.input(0);
  if (node.opset() < 11) {
    using Limits = std::numeric_limits<float>;
    const auto limit = [&](const char* name, double none) -> double {
      return node.has(name) && std::abs(node.real(name)) != Limits::max() ? node.real(name) : none;
    };
    return clamp(x, limit("min", -kInfinity), limit("max", kInfinity));
  }
  const Term low = node.optional_input(1);
  const Term high = node.optional_input(2);
  const std::optional<double> least = low ? low.number() : -kInfinity;
  const std::optional<double> most = high ? high.number() : kInfinity;
  if (least && most && is_float(x.dtype())) return clamp(x, *least, *most);
  if (low) x = maximum(x, reshape(low, {}));
  return high ? minimum(x, reshape(high, {})) : x;
}

/// These two attributes matter only for 8-bit floats.
void ignore_float8_options(Source& node) {
  node.ignore("saturate");
  node.ignore("round_mode");
}

/// The numbers that `x` stands for, as a plain tensor.
Term as_numbers(Term x) {
  if (x.contents() == nullptr) return x;
  if (holds_labels(x)) fail(ErrorCode::unsupported, "input 0 {}", describe_contents(*x.contents()));
  if (x.contents()->narrow_type != kBfloat16Type) return x.builder().with_contents(x, nullptr);
  return x.builder().add(ops::WidenBfloat16{}, {x}, x.info().as(DType::float32));
}

Terms cast_to(Source& node) {
  ignore_float8_options(node);
  const Term x = node.input(0);
  if (holds_labels(x) && node.integer("to") == kStringType) return x;
  return explicit_cast(as_numbers(x), node.dtype("to"));
}

Terms cast_like(Source& node) {
  ignore_float8_options(node);
  return explicit_cast(as_numbers(node.input(0)), node.input(1).dtype());
}

Terms cast_bits(Source& node) {
  const Term x = node.input(0);
  const DType dtype = node.dtype("to");
  if (dtype_size(dtype) != dtype_size(x.dtype())) {
    fail(ErrorCode::invalid_model, "{} and {} differ in width", to_string(x.dtype()),
         to_string(dtype));
  }
  return node.builder().add(ops::Bitcast{}, {x}, x.info().as(dtype));
}

constexpr std::array kArithmeticOperators = {
    LoweringRule{"Abs", magnitude},
    LoweringRule{"Acos", function<UnaryKind::acos>},
    LoweringRule{"Acosh", function<UnaryKind::acosh>},
    LoweringRule{"Add", pair<BinaryKind::add>},
    LoweringRule{"And", pair<BinaryKind::logical_and>},
    LoweringRule{"Asin", function<UnaryKind::asin>},
    LoweringRule{"Asinh", function<UnaryKind::asinh>},
    LoweringRule{"Atan", function<UnaryKind::atan>},
    LoweringRule{"Atanh", function<UnaryKind::atanh>},
    LoweringRule{"BitCast", cast_bits},
    LoweringRule{"BitShift", shift},
    LoweringRule{"BitwiseAnd", pair<BinaryKind::bitwise_and>},
    LoweringRule{"BitwiseNot", invert_bits},
    LoweringRule{"BitwiseOr", pair<BinaryKind::bitwise_or>},
    LoweringRule{"BitwiseXor", pair<BinaryKind::bitwise_xor>},
    LoweringRule{"Cast", cast_to},
    LoweringRule{"CastLike", cast_like},
    LoweringRule{"Ceil", function<UnaryKind::ceil>},
    LoweringRule{"Clip", clip},
    LoweringRule{"Cos", function<UnaryKind::cos>},
    LoweringRule{"Cosh", function<UnaryKind::cosh>},
    LoweringRule{"Div", pair<BinaryKind::div>},
    LoweringRule{"Equal", relation<Relation::equal>},
    LoweringRule{"Erf", function<UnaryKind::erf>},
    LoweringRule{"Exp", function<UnaryKind::exp>},
    LoweringRule{"Expm1", function<UnaryKind::expm1>},
    LoweringRule{"Floor", function<UnaryKind::floor>},
    LoweringRule{"Greater", relation<Relation::greater>},
    LoweringRule{"GreaterOrEqual", relation<Relation::greater_equal>},
    LoweringRule{"IsInf", is_infinite},
    LoweringRule{"IsNaN", is_nan},
    LoweringRule{"Less", relation<Relation::less>},
    LoweringRule{"LessOrEqual", relation<Relation::less_equal>},
    LoweringRule{"Log1p", function<UnaryKind::log1p>},
    LoweringRule{"Max", chain<BinaryKind::maximum>},
    LoweringRule{"Mean", mean},
    LoweringRule{"Min", chain<BinaryKind::minimum>},
    LoweringRule{"Mod", remainder},
    LoweringRule{"Mul", pair<BinaryKind::mul>},
    LoweringRule{"Neg", function<UnaryKind::neg>},
    LoweringRule{"Not", function<UnaryKind::logical_not>},
    LoweringRule{"Or", pair<BinaryKind::logical_or>},
    LoweringRule{"Pow", power},
    LoweringRule{"Reciprocal", reciprocal},
    LoweringRule{"Round", function<UnaryKind::round>},
    LoweringRule{"Sign", sign},
    LoweringRule{"Sin", function<UnaryKind::sin>},
    LoweringRule{"Sinh", function<UnaryKind::sinh>},
    LoweringRule{"Sqrt", function<UnaryKind::sqrt>},
    LoweringRule{"Sub", pair<BinaryKind::sub>},
    LoweringRule{"Sum", chain<BinaryKind::add>},
    LoweringRule{"Tan", function<UnaryKind::tan>},
    LoweringRule{"Tanh", function<UnaryKind::tanh>},
    LoweringRule{"Where", where},
    LoweringRule{"Xor", relation<Relation::not_equal>},
};

}  // namespace

std::span<const LoweringRule> arithmetic_operators() { return kArithmeticOperators; }

}  // namespace ferrule::onnx
