// x - log(sum(exp(x))) loses a result near 0, the one that matters in a loss, to the rounding of
// the sum. The family keeps it, and takes one step for four.
#include <numeric>
#include <utility>

#include "ops/binary.h"
#include "ops/convert.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/transpose.h"
#include "ops/unary.h"
#include "passes/rewriter.h"

namespace ferrule::passes {
namespace {

/// Importers compute float16 in float32, with a cast on each side of every node.
TensorId before_casts(const Rewriter& rewriter, TensorId id) {
  for (int casts = 0; casts < 2; ++casts) {
    const Node* node = rewriter.producer(id);
    if (node == nullptr || !node->op.is<ops::Convert>() ||
        !is_float(rewriter.info(node->inputs[0]).dtype) || !is_float(rewriter.info(id).dtype)) {
      break;
    }
    id = node->inputs[0];
  }
  return id;
}

/// The node of this family and kind that gives input `i` of `reader`; else, or without one, null.
template <typename Family, typename Kind>
const Node* source(const Rewriter& rewriter, const Node* reader, size_t i, Kind kind) {
  if (reader == nullptr) return nullptr;
  const Node* node = rewriter.producer(before_casts(rewriter, reader->inputs[i]));
  const Family* family = node == nullptr ? nullptr : node->op.as<Family>();
  return family != nullptr && family->kind == kind ? node : nullptr;
}

void emit_along(Rewriter& rewriter, const Node& old, int axis) {
  const TensorInfo& info = rewriter.info(old.outputs[0]);
  const int last = info.shape.rank() - 1;
  if (axis == last) return rewriter.emit(old, {ops::LogSoftmax{}, {old.inputs[0]}, old.outputs});
  std::vector<int64_t> order(static_cast<size_t>(last) + 1);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[static_cast<size_t>(axis)], order.back());
  Index extents = info.shape.extents();
  std::swap(extents[axis], extents[last]);
  const TensorId swap = rewriter.add_integers(order);
  const TensorId rows = rewriter.add_tensor({.info = {info.dtype, Shape(extents)}});
  const TensorId results = rewriter.add_tensor({.info = {info.dtype, Shape(extents)}});
  rewriter.emit(old, {ops::Transpose{}, {old.inputs[0], swap}, {rows}});
  rewriter.emit(old, {ops::LogSoftmax{}, {rows}, {results}});
  rewriter.emit(old, {ops::Transpose{}, {results, swap}, old.outputs});
}

}  // namespace

void recognize_log_softmax(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    const auto* binary = node->op.as<ops::Binary>();
    if (binary == nullptr || binary->kind != ops::BinaryKind::sub ||
        binary->activation != Activation::none) {
      continue;
    }
    const Node* log = source<ops::Unary>(rewriter, node, 1, ops::UnaryKind::log);
    const Node* sum = source<ops::Reduce>(rewriter, log, 0, ops::ReduceKind::sum);
    const Node* exp = source<ops::Unary>(rewriter, sum, 0, ops::UnaryKind::exp);
    const TensorInfo& info = rewriter.info(node->inputs[0]);
    if (exp == nullptr || !sum->op.get<ops::Reduce>().keep_dims || info.shape.rank() == 0 ||
        (info.dtype != DType::float32 && info.dtype != DType::float64) ||
        before_casts(rewriter, exp->inputs[0]) != before_casts(rewriter, node->inputs[0])) {
      continue;
    }
    const Tensor* axes = rewriter.constant(sum->inputs[1]);
    if (axes == nullptr || axes->element_count() != 1) continue;
    const int64_t axis = ops::movement::wrap_axis(axes->values<int32_t>()[0], info.shape.rank());
    emit_along(rewriter, *node, static_cast<int>(axis));
  }
}

}  // namespace ferrule::passes
