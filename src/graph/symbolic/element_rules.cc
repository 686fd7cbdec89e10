// Follows dimensions through the nodes with which exporters compute shapes.
#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/node_operands.h"
#include "graph/symbolic/rules.h"
#include "graph/symbolic/shape_program.h"
#include "ops/core/broadcast.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/generate.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/reverse.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"

namespace ferrule {
namespace {

using Results = std::vector<Elements>;

bool is_index_type(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }

/// Bit i is set if the op only moves the elements of input i. 0 for an op that computes.
uint64_t moved_inputs(const Op& op) {
  using namespace ops;  // NOLINT(google-build-using-namespace)
  if (op.is<Concat>()) return ~uint64_t{0};
  if (op.is<Select>()) return 0b110;
  if (op.is<Fill>()) return 0b10;
  return op.is<BroadcastTo, ExpandDims, Gather, Reshape, Reverse, Slice, Split, Squeeze,
               StridedSlice, Tile, Transpose>()
             ? 1
             : 0;
}

/// Runs the op's own evaluate() on the positions of the elements, to see where each of them goes.
Results move_elements(const RuleContext& context, uint64_t moved) {
  const Node& node = context.node;
  Elements sources;
  std::vector<Tensor> inputs(node.inputs.size());
  std::vector<const Tensor*> values(inputs.size());
  std::vector<const TensorInfo*> input_infos(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!context.has_input(i)) continue;
    Elements elements = context.elements(i).value();
    TensorInfo info = context.graph.info(node.inputs[i]);
    if ((moved >> std::min<size_t>(i, 63) & 1U) != 0) {
      info.dtype = DType::int32;
      for (Dim& element : elements) {
        sources.push_back(std::exchange(element, std::ssize(sources)));
      }
    } else if (!std::ranges::all_of(elements, &Dim::is_constant)) {
      return {};
    }
    inputs[i] = Tensor(info);
    store_elements(elements, {}, info.dtype, inputs[i].mutable_bytes().data());
    values[i] = &inputs[i];
    input_infos[i] = &inputs[i].info();
  }
  std::vector<TensorInfo> outputs;
  std::vector<const TensorInfo*> output_infos;
  outputs.reserve(node.outputs.size());
  output_infos.reserve(node.outputs.size());
  for (const TensorId id : node.outputs) {
    output_infos.push_back(&outputs.emplace_back(DType::int32, context.graph.info(id).shape));
  }
  std::vector<Tensor> positions;
  if (!evaluate_op(node.op, {input_infos, output_infos}, values, positions).ok()) return {};
  Results results;
  for (const Tensor& output : positions) {
    Elements& elements = results.emplace_back();
    for (const int32_t at : output.values<int32_t>()) {
      elements.push_back(sources[static_cast<size_t>(at)]);
    }
  }
  return results;
}

std::optional<Dim> combine(const ops::Binary& op, Dim a, Dim b) {
  using enum ops::BinaryKind;
  if (op.activation != Activation::none) return {};
  if (op.kind == add) return a + b;
  if (op.kind == sub) return a - b;
  if (op.kind == mul) return a * b;
  if (op.kind == minimum) return min(a, b);
  if (op.kind == maximum) return max(a, b);
  const bool truncates = op.kind == div || op.kind == truncated_mod;
  if (!(truncates || op.kind == floor_div || op.kind == floor_mod) || !guard_less(0, b) ||
      (truncates && guard_less(a, 0))) {
    return {};
  }
  const Dim quotient = ferrule::floor_div(a, b);
  return op.kind == div || op.kind == floor_div ? quotient : a - quotient * b;
}

/// A comparison is guarded, so that what it selects stays an expression.
std::optional<Dim> combine(const ops::Compare& op, Dim a, Dim b) {
  using enum ops::Relation;
  // clang-format off
  switch (op.relation) {
    case equal:         return guard_equal(a, b) ? 1 : 0;
    case not_equal:     return guard_equal(a, b) ? 0 : 1;
    case less:          return guard_less(a, b) ? 1 : 0;
    case greater_equal: return guard_less(a, b) ? 0 : 1;
    case greater:       return guard_less(b, a) ? 1 : 0;
    case less_equal:    return guard_less(b, a) ? 0 : 1;
  }
  // clang-format on
  return {};
}

template <typename OpType>
Results combine_pairs(const OpType& op, const RuleContext& context) {
  const Elements a = context.elements(0).value();
  const Elements b = context.elements(1).value();
  const auto extents = [&](TensorId id) { return context.graph.info(id).shape.extents(); };
  const Node& node = context.node;
  Elements results;
  bool is_known = true;
  ops::for_each_broadcast(extents(node.outputs[0]), extents(node.inputs[0]),
                          extents(node.inputs[1]), [&](int64_t /*at*/, int64_t a_at, int64_t b_at) {
                            const std::optional<Dim> result = combine(op, a[a_at], b[b_at]);
                            is_known = is_known && result;
                            results.push_back(result.value_or(0));
                          });
  return is_known ? Results{results} : Results{};
}

Results broadcast_shapes(Elements a, Elements b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t i = 0; i < a.size(); ++i) {
    if (guard_equal(a[i], 1)) {
      a[i] = b[i];
    } else if (!guard_equal(b[i], 1) && !guard_equal(a[i], b[i])) {
      return {};
    }
  }
  return {a};
}

Results compute_integers(const RuleContext& context) {
  const Op& op = context.node.op;
  if (const auto* compare = op.as<ops::Compare>()) return combine_pairs(*compare, context);
  const TensorInfo& output = context.graph.info(context.node.outputs[0]);
  if (!is_index_type(output.dtype)) return {};
  if (const auto* binary = op.as<ops::Binary>()) return combine_pairs(*binary, context);
  const Elements elements = context.elements(0).value();
  if (op.is<ops::Convert>()) return {elements};
  if (op.is<ops::BroadcastShapes>()) return broadcast_shapes(elements, context.elements(1).value());
  const auto* reduce = op.as<ops::Reduce>();
  if (reduce == nullptr || reduce->kind != ops::ReduceKind::prod ||
      output.shape.element_count() != 1) {
    return {};
  }
  return {{std::accumulate(elements.begin(), elements.end(), Dim(1), std::multiplies())}};
}

bool fits_int32(Dim element) {
  return !guard_less(element, std::numeric_limits<int32_t>::min()) &&
         !guard_less(std::numeric_limits<int32_t>::max(), element);
}

}  // namespace

std::vector<Elements> derive_elements(const RuleContext& context) {
  const Node& node = context.node;
  if (const uint64_t moved = moved_inputs(node.op); moved != 0)
    return move_elements(context, moved);
  Results results;
  if (const auto* shape_of = node.op.as<ops::ShapeOf>()) {
    const Dims dims = context.dims(0);
    results = {shape_of->rank_only ? Elements{dims.rank()} : Elements(dims.begin(), dims.end())};
  } else if (is_index_type(context.graph.info(node.inputs[0]).dtype)) {
    results = compute_integers(context);
  }
  // Expressions have 64 bits, so they stand for an int32 only where it does not overflow.
  const bool overflows = !results.empty() &&
                         context.graph.info(node.outputs[0]).dtype == DType::int32 &&
                         !std::ranges::all_of(results[0], fits_int32);
  return overflows ? Results{} : results;
}

}  // namespace ferrule
