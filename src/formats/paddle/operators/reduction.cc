// Operators that sum up, or search, along axes.
#include <array>
#include <cmath>

#include "formats/paddle/source.h"
#include "ops/reduction/search.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;
using ops::ReduceKind;

constexpr Names kKeepDims = "keep_dim|keepdim|keepdims";

std::vector<int64_t> all_axes(Term x) { return axis_range(0, x.rank()); }

template <ReduceKind kKind>
Terms reduction(Source& source) {
  Term x = source.input();
  std::vector<int64_t> axes = source.integers("AxisTensor|AxisTensorList|dim|axis");
  if (source.flag("reduce_all") || axes.empty() || x.rank() == 0) axes = all_axes(x);
  // Whether a sum of small integers is an int64 depends on the version that saved it.
  x = cast(x, source.dtype("out_dtype|dtype", source.declared_dtype().value_or(x.dtype())));
  return reduce(kKind, x, axes, source.flag(kKeepDims));
}

template <bool kSmallest>
Terms arg_extreme(Source& source) {
  const Term x = source.input();
  const int64_t axis = source.integer("axis");
  const bool flatten = source.flag("flatten");
  Term places = flatten ? arg_max(reshape(x, {-1}), 0, kSmallest) : arg_max(x, axis, kSmallest);
  if (source.flag(kKeepDims)) places = unsqueeze(places, flatten ? all_axes(x) : std::vector{axis});
  return cast(places, source.dtype("dtype", DType::int64));
}

Terms top_k(Source& source) {
  if (!source.flag("largest", true)) fail(ErrorCode::unsupported, "largest must be true");
  source.ignore("sorted");
  const int64_t axis = source.integer("axis", -1);
  const Term x = move_axis(source.input(), axis, -1);
  const IntList k = source.list("K|k");
  if (k.size() != 1) fail(ErrorCode::invalid_model, "k must be one number");
  Index dimensions = *x.info().dimensions;
  dimensions[x.axis(-1)] = kFree;
  Builder& builder = source.builder();
  const Terms best =
      builder.add_several(ops::TopK{}, {x, cast(as_term(builder, k[0]), DType::int32)},
                          {x.info().with(dimensions), PartialInfo{DType::int32, dimensions}});
  return {move_axis(best[0], -1, axis), move_axis(cast(best[1], DType::int64), -1, axis)};
}

Terms cumulative(Source& source) {
  const Term x = cast(source.input(), source.declared_dtype().value_or(source.input().dtype()));
  return cumulative_sum(source.flag("flatten") ? reshape(x, {-1}) : x, source.integer("axis", -1),
                        source.flag("exclusive"), source.flag("reverse"));
}

Terms p_norm(Source& source) {
  source.ignore("epsilon");  // Only the gradient uses it.
  const Term x = source.input();
  const double order = source.real("porder", 2);
  const std::vector<int64_t> axis = {source.integer("axis", -1)};
  const std::vector<int64_t> axes = source.flag("asvector") ? all_axes(x) : axis;
  const bool keep = source.flag(kKeepDims);
  if (std::isinf(order)) {
    return reduce(order > 0 ? ReduceKind::max : ReduceKind::min, abs(x), axes, keep);
  }
  const auto sum = [&](Term terms) { return reduce(ReduceKind::sum, terms, axes, keep); };
  if (order == 0) return sum(abs(unary(ops::UnaryKind::sign, x)));
  if (order == 2) return sqrt(sum(square(x)));
  return binary(ops::BinaryKind::pow, sum(binary(ops::BinaryKind::pow, abs(x), order)), 1 / order);
}

Terms l2_normalize(Source& source) {
  const Term x = source.input();
  const Term squares = reduce(ReduceKind::sum, square(x), {source.integer("axis")}, true);
  return x * rsqrt(squares + source.real("epsilon", 1e-10));
}

constexpr auto kReductionOperators = std::to_array<LoweringRule>({
    {"arg_max", "argmax", arg_extreme<false>, "X axis"},
    {"arg_min", "argmin", arg_extreme<true>, "X axis"},
    {"cumsum", "cumsum", cumulative, "X axis"},
    {"norm", "norm", l2_normalize},
    {"p_norm", "p_norm", p_norm},
    {"reduce_all", "all", reduction<ReduceKind::all>},
    {"reduce_any", "any", reduction<ReduceKind::any>},
    {"reduce_max", "max", reduction<ReduceKind::max>, "X axis"},
    {"reduce_mean mean", "mean mean_all", reduction<ReduceKind::mean>, "X axis"},
    {"reduce_min", "min", reduction<ReduceKind::min>, "X axis"},
    {"reduce_prod", "prod", reduction<ReduceKind::prod>, "X axis"},
    {"reduce_sum", "sum", reduction<ReduceKind::sum>, "X axis"},
    {"top_k top_k_v2", "topk", top_k, "X K", "Out Indices"},
});

}  // namespace

std::span<const LoweringRule> reduction_operators() { return kReductionOperators; }

}  // namespace ferrule::paddle
