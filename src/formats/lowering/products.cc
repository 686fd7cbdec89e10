#include <span>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/lowering/quantization.h"
#include "ops/linear/matmul.h"

namespace ferrule::lowering {
namespace {

DType result_type(Term left) { return left.dtype() == DType::int16 ? DType::int32 : left.dtype(); }

Term swapped_if(bool swaps, Term x) { return swaps && x.rank() > 1 ? move_axis(x, -1, -2) : x; }

Term plus(Term x, Term bias) { return bias ? x + bias : x; }

bool is_weight_matrix(Term x) {
  return x.is_constant() && x.rank() == 2 && x.fixed_shape().value().element_count() > 0;
}

Term fully_connected(Term left, Term right, Product product, Term bias) {
  const bool is_by_rows = product.transpose_right;
  const auto arrange = [&](Term given) { return swapped_if(!is_by_rows, given); };
  const Term weights = arrange_weights(left, right, {arrange, is_by_rows ? 0 : 1, 0});
  const Term rows = product.transpose_left ? swapped_if(true, left) : left;
  const int64_t channels = weights.fixed_dimension(0).value();
  PartialInfo info = rows.info().as(result_type(rows));
  if (info.dimensions && rows.rank() > 0) (*info.dimensions)[rows.rank() - 1] = channels;

  // A bias that is computed would keep the weights from being packed.
  const bool is_layer_bias = bias && bias.is_constant() && bias.rank() > 0 && rows.has_rank() &&
                             bias.rank() <= rows.rank() && bias.fixed_dimension(-1) == channels &&
                             bias.fixed_shape().value().element_count() == channels;
  const Term layer_bias = is_layer_bias ? reshape(bias, {channels}) : Term();
  return plus(
      left.builder().add(ops::FullyConnected{.keep_dims = true}, {rows, weights, layer_bias}, info),
      is_layer_bias ? Term() : bias);
}

PartialInfo product_info(Term left, Term right, Product product) {
  if (!left.has_rank() || !right.has_rank()) return {result_type(left)};
  const auto batch = [](Term x) {
    const Index& all = x.info().dimensions.value();
    return Index(std::span(all.begin(), all.end() - 2));
  };
  Index dimensions = broadcast_dimensions(batch(left), batch(right)).value();
  dimensions.push_back(left.fixed_dimension(product.transpose_left ? -1 : -2).value_or(kFree));
  dimensions.push_back(right.fixed_dimension(product.transpose_right ? -2 : -1).value_or(kFree));
  return {result_type(left), dimensions};
}

/// A matrix product for the types that ops::BatchMatMul lacks. It holds all the elementwise
/// products in memory at once.
Term sum_of_products(Term left, Term right, Product product) {
  const Term rows = swapped_if(product.transpose_left, left);
  const Term columns = swapped_if(!product.transpose_right, right);
  // Broadcasting alone would accept an inner dimension of 1 against any other; the reshape refuses
  // that.
  const Term fitted = reshape(columns, {dimensions(columns, 0, -1), dimension(rows, -1)});
  return reduce(ops::ReduceKind::sum, unsqueeze(rows, {-2}) * unsqueeze(fitted, {-3}), {-1}, false);
}

}  // namespace

Term matmul(Term left, Term right, Product product, Term bias) {
  const DType dtype = left.dtype();
  if (right.dtype() != dtype) {
    fail(ErrorCode::invalid_model, "its operands are {} and {}, and must have one type",
         to_string(dtype), to_string(right.dtype()));
  }
  if (dtype == DType::float16) {
    return cast(matmul(widen(left), widen(right), product, bias ? widen(bias) : bias), dtype);
  }
  const bool has_matmul_op = dtype == DType::float32 || dtype == DType::int16;
  if (has_matmul_op && is_weight_matrix(right)) return fully_connected(left, right, product, bias);

  const auto rank_is = [](Term x, int rank) { return x.has_rank() && x.rank() == rank; };
  if (rank_is(left, 0) || rank_is(right, 0)) {
    fail(ErrorCode::invalid_model, "it cannot take the matrix product of a scalar");
  }
  if (rank_is(right, 1)) {
    const Term column = unsqueeze(right, {1});
    return plus(squeeze(matmul(left, column, {product.transpose_left, false}), {-1}), bias);
  }
  if (rank_is(left, 1)) {
    const Term row = unsqueeze(left, {0});
    return plus(squeeze(matmul(row, right, {false, product.transpose_right}), {-2}), bias);
  }
  if (!has_matmul_op) return plus(sum_of_products(left, right, product), bias);
  const ops::BatchMatMul op{product.transpose_left, product.transpose_right};
  return plus(left.builder().add(op, {left, right}, product_info(left, right, product)), bias);
}

}  // namespace ferrule::lowering
