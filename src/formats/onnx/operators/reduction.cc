// Reductions and running totals.
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/source.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/sums.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

using ops::ReduceKind;

/// Reduces terms along the axes that one operator names.
class Reducer {
 public:
  Reducer(Term axes, bool keeps_axes) : axes_(axes), keeps_axes_(keeps_axes) {}
  explicit Reducer(Source& node)
      : axes_(node.list("axes", 1)), keeps_axes_(node.flag("keepdims", true)) {
    Builder& builder = node.builder();
    const bool empty_means_none = node.flag("noop_with_empty_axes");
    if (!axes_) axes_ = builder.integers({});
    if (empty_means_none) return;
    const std::optional<int64_t> count = axes_.fixed_dimension(0);
    if (!count)
      fail(ErrorCode::unsupported, "how many axes it reduces is known only during the run");
    if (*count == 0) axes_ = iota(dimension(dimensions(node.input(0)), 0));
  }

  Term apply(ReduceKind kind, Term x) const { return along(kind, x, keeps_axes_); }
  Term along(ReduceKind kind, Term x, bool keep_dims) const {
    return axes_.fixed_dimension(0) == 0 ? x : reduce_along(kind, x, axes_, keep_dims);
  }
  Term sum(Term x) const { return apply(ReduceKind::sum, x); }

 private:
  Term axes_;
  bool keeps_axes_;
};

template <ReduceKind kKind>
Terms plain(Source& node) {
  return Reducer(node).apply(kKind, node.input(0));
}

template <Term (*kFormula)(const Reducer&, Term)>
Terms composed(Source& node) {
  const Term x = node.input(0);
  return cast(kFormula(Reducer(node), widen(x)), x.dtype());
}

Term as_real(Term x) { return is_float(x.dtype()) ? x : cast(x, DType::float64); }

Term l1(const Reducer& reducer, Term x) { return reducer.sum(abs(x)); }
Term l2(const Reducer& reducer, Term x) { return sqrt(reducer.sum(square(as_real(x)))); }
Term sum_square(const Reducer& reducer, Term x) { return reducer.sum(square(x)); }
Term log_sum(const Reducer& reducer, Term x) { return log(reducer.sum(as_real(x))); }

/// The largest term, 1, is kept out of the sum, whose rounding would otherwise swallow the small
/// ones.
Term log_sum_exp(const Reducer& reducer, Term given) {
  const Term x = as_real(given);
  const Term peak = reducer.along(ReduceKind::max, x, /*keep_dims=*/true);
  const Term is_peak = equal(x, peak);
  const Term ties = reducer.sum(cast(is_peak, x.dtype())) - 1;
  const Term rest = reducer.sum(select(is_peak, 0, exp(x - peak))) + ties;
  // The last sum, of one value each, only gives the result's shape.
  return unary(ops::UnaryKind::log1p, rest) + reducer.sum(peak);
}

/// `x` before any casts between float types.
Term behind_casts(Term x) {
  for (int casts = 0; casts < 2; ++casts) {
    const Node* node = x.builder().producer(x);
    if (node == nullptr || !node->op.is<ops::Convert>()) break;
    const Term input(x.builder(), node->inputs[0]);
    if (!is_float(input.dtype())) break;
    x = input;
  }
  return x;
}

/// If `total` is a sum of exponentials, its logarithm as log_sum_exp() gives it; else null.
Term log_from_exponents(Term total) {
  Builder& builder = total.builder();
  const Node* sum = builder.producer(behind_casts(total));
  const auto* reduction = sum == nullptr ? nullptr : sum->op.as<ops::Reduce>();
  if (reduction == nullptr || reduction->kind != ReduceKind::sum) return {};
  const Term axes(builder, sum->inputs[1]);
  const Node* power = builder.producer(behind_casts({builder, sum->inputs[0]}));
  const auto* function = power == nullptr ? nullptr : power->op.as<ops::Unary>();
  if (function == nullptr || function->kind != ops::UnaryKind::exp || !builder.stored(axes))
    return {};
  const Reducer reducer(axes, reduction->keep_dims);
  return log_sum_exp(reducer, widen(behind_casts({builder, power->inputs[0]})));
}

double epsilon(DType dtype) {
  if (dtype == DType::float16) return 0x1p-10;
  return dtype == DType::float32 ? 0x1p-23 : 0x1p-52;
}

/// A log-softmax that is written out takes the logarithm of a sum just above 1, whose rounding is
/// as large as the result. So the logarithm is computed again from the exponents, and that value is
/// used where the two agree within the rounding: not after an overflow, nor where the caller
/// replaced the sum.
Terms logarithm(Source& node) {
  const Term x = node.input(0);
  const Term rounded = log(widen(x));
  const Term found = log_from_exponents(x);
  if (!found) return cast(rounded, x.dtype());
  const Term precise = cast(found, rounded.dtype());
  const double slack = 2 * epsilon(x.dtype());
  return cast(select(abs(precise - rounded) <= slack, precise, rounded), x.dtype());
}

template <bool kSmallest>
Terms position(Source& node) {
  const Term x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const Term found = node.flag("select_last_index")
                         ? dimension(x, axis) - 1 - arg_max(reverse(x, {axis}), axis, kSmallest)
                         : arg_max(x, axis, kSmallest);
  return node.flag("keepdims", true) ? unsqueeze(found, {axis}) : found;
}

Terms running_sum(Source& node) {
  return cumulative_sum_along(node.input(0), node.input(1), node.flag("exclusive"),
                              node.flag("reverse"));
}

Term running(const ops::Running& op, Term x, Term axis) {
  const Term wide = is_float(x.dtype()) ? widen(x) : cast(x, DType::int64);
  return cast(x.builder().add(op, {wide, cast(axis, DType::int32)}, wide.info()), x.dtype());
}

Terms running_product(Source& node) {
  return running({ops::RunningKind::product, node.flag("exclusive"), node.flag("reverse")},
                 node.input(0), node.input(1));
}

Terms running_log_sum_exp(Source& node) {
  const Term x = node.input(0);
  return running({ops::RunningKind::log_sum_exp}, x,
                 node.builder().integer(x.axis(node.integer("axis", 0))));
}

constexpr std::array kReductionOperators = {
    LoweringRule{"ArgMax", position<false>},
    LoweringRule{"ArgMin", position<true>},
    LoweringRule{"CumProd", running_product},
    LoweringRule{"CumSum", running_sum},
    LoweringRule{"Log", logarithm},
    LoweringRule{"LogCumSumExp", running_log_sum_exp},
    LoweringRule{"ReduceL1", composed<l1>},
    LoweringRule{"ReduceL2", composed<l2>},
    LoweringRule{"ReduceLogSum", composed<log_sum>},
    LoweringRule{"ReduceLogSumExp", composed<log_sum_exp>},
    LoweringRule{"ReduceMax", plain<ReduceKind::max>},
    LoweringRule{"ReduceMean", plain<ReduceKind::mean>},
    LoweringRule{"ReduceMin", plain<ReduceKind::min>},
    LoweringRule{"ReduceProd", plain<ReduceKind::prod>},
    LoweringRule{"ReduceSum", plain<ReduceKind::sum>},
    LoweringRule{"ReduceSumSquare", composed<sum_square>},
};

}  // namespace

std::span<const LoweringRule> reduction_operators() { return kReductionOperators; }

}  // namespace ferrule::onnx
