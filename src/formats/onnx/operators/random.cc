// Operators that draw random numbers.
#include <array>
#include <bit>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/name_scope.h"
#include "formats/onnx/source.h"
#include "ops/control/random.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// The FNV-1a hash of the operator's output, whose name a quantized twin keeps.
uint64_t site_of(const Source& node) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char c : node.output_name()) hash = (hash ^ c) * 0x100000001B3;
  return hash;
}

/// In float64 if `like` is that, and otherwise in float32.
Term draw(Source& node, const IntList& shape, DType like, bool is_normal) {
  Builder& builder = node.builder();
  node.scope().library().has_random_operators = true;
  ops::RandomKey key{site_of(node)};
  if (node.has("seed")) key.seed = std::bit_cast<uint32_t>(node.real("seed"));
  const PartialInfo info{like == DType::float64 ? like : DType::float32, listed_dimensions(shape)};
  return builder.add(
      ops::RandomValues{is_normal},
      {join(builder, shape), builder.add(key, {}, PartialInfo::of_rank(DType::int64, 0))}, info);
}

/// Lists the dimensions one by one, so that the result has those that are fixed.
IntList shape_like(Term x) {
  if (!x.has_rank()) return {dimensions(x)};
  IntList shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape.emplace_back(dimension(x, axis));
  return shape;
}

template <bool kIsNormal, bool kHasInput>
Terms random_values(Source& node) {
  const DType dtype = node.dtype("dtype", kHasInput ? node.input(0).dtype() : DType::float32);
  if (!is_float(dtype))
    fail(ErrorCode::invalid_model, "it cannot draw {} values", to_string(dtype));
  Term values = draw(node, kHasInput ? shape_like(node.input(0)) : IntList{node.integers("shape")},
                     dtype, kIsNormal);
  const double offset = node.real(kIsNormal ? "mean" : "low", 0);
  const double scale = kIsNormal ? node.real("scale", 1) : node.real("high", 1) - offset;
  if (scale != 1) values = values * scale;
  return cast(offset == 0 ? values : values + offset, dtype);
}

Terms bernoulli(Source& node) {
  const Term chances = widen(node.input(0));
  return cast(draw(node, shape_like(chances), chances.dtype(), false) < chances,
              node.dtype("dtype", node.input(0).dtype()));
}

/// A sample is the number of classes whose running total of chances it reaches. In float64, a share
/// of the last total is below that total.
Terms multinomial(Source& node) {
  const Term totals =
      cumulative_sum(cast(softmax(with_rank(node.input(0), 2), 1), DType::float64), 1);
  const Term shares =
      draw(node, {dimension(totals, 0), node.integer("sample_size", 1), 1}, DType::float64, false);
  const Term rows = unsqueeze(totals, {1});
  const Term reaches = rows <= shares * slice(rows, {{2, -1}});
  return cast(reduce(ops::ReduceKind::sum, cast(reaches, DType::int32), {2}, false),
              node.dtype("dtype", DType::int32));
}

constexpr std::array kRandomOperators = {
    LoweringRule{"Bernoulli", bernoulli},
    LoweringRule{"Multinomial", multinomial},
    LoweringRule{"RandomNormal", random_values<true, false>},
    LoweringRule{"RandomNormalLike", random_values<true, true>},
    LoweringRule{"RandomUniform", random_values<false, false>},
    LoweringRule{"RandomUniformLike", random_values<false, true>},
};

}  // namespace

std::span<const LoweringRule> random_operators() { return kRandomOperators; }

}  // namespace ferrule::onnx
