// Fully connected layers and batched products.
#include "backends/vulkan/steps/matmul.h"

#include <algorithm>

#include "backends/vulkan/steps/copy.h"
#include "backends/vulkan/steps/gemm.h"
#include "backends/vulkan/steps/step_maker.h"
#include "ops/core/broadcast.h"
#include "ops/linear/matmul.h"

namespace ferrule::vulkan {
namespace {

Matrices matrices_of(const Graph& graph, TensorId id, bool transposed) {
  const Shape& shape = graph.info(id).shape;
  const int64_t outer = shape[shape.rank() - 2];
  return {id, Shape(Index(std::span(shape.begin(), shape.end() - 2))),
          transposed ? shape.back() : outer, transposed ? outer : shape.back(), transposed};
}

Refusal refuse_matrix_product(const Candidate& candidate) {
  if (Refusal reason = refuse_layer_types(candidate)) return reason;
  if (!candidate.has_constants_from(2)) return "its bias is not a constant";
  const MatrixProduct product = examine_matrix_product(candidate.graph, candidate.node);
  const Dims result = candidate.graph.dims(candidate.node.outputs[0]);
  for (const Matrices& side : {product.left, product.right}) {
    if (product.is_regular(side)) continue;
    const Dims dims = candidate.graph.dims(side.tensor);
    if (!candidate.can_bind(result.product(0, result.rank() - 2) * dims[dims.rank() - 2] *
                            dims.back() * 4)) {
      return "an input is too large to bind once it is broadcast";
    }
  }
  const Dims right = candidate.graph.dims(product.right.tensor);
  const Dim terms = right[right.rank() - (product.right.transposed ? 1 : 2)];
  if (Refusal reason = refuse_long_sums(candidate, ceil_div(terms, 4))) return reason;
  const bool is_dynamic = candidate.input(0).dtype != candidate.input(1).dtype;
  if (is_dynamic && product.left.transposed) return candidate.refuse_types();
  const auto bias = constant_input(candidate.graph, candidate.node, 2);
  if (bias && dtype_size(bias->dtype()) != 4) return "its bias has 64 bits";
  if (product.packs_right(candidate.graph)) {
    return refuse_filter(candidate, product.view(), product.scaling);
  }
  // The bias and the multipliers are packed with the weights.
  if (bias || candidate.input(1).dtype != DType::float32) return "its weights are not a constant";
  return std::nullopt;
}

std::string make_matrix_product(StepBuilder& builder, const Node& node) {
  const MatrixProduct matrices = examine_matrix_product(builder.graph(), node);
  const Matrices& right = matrices.right;
  const bool packs = matrices.packs_right(builder.graph());
  const Epilogue epilogue = fuse_epilogue(builder, node, matrices.activation,
                                          constant_input(builder.graph(), node, 2), packs);
  const Arranged left = arrange(builder, matrices, matrices.left);
  Product product{
      .parameters = {.batches = narrow(matrices.batches.element_count()),
                     .rows = narrow(matrices.left.rows),
                     .columns = narrow(right.columns),
                     .depth = narrow(right.rows),
                     .a_pitch = narrow(right.rows),
                     .a_batch = left.batch_stride,
                     .a_zero = builder.info(node.inputs[0]).quantization.zero_point(),
                     .b_rows = narrow(right.rows),
                     .b_pitch = narrow(right.columns),
                     .out_pitch = narrow(right.columns),
                     .out_batch = narrow(matrices.left.rows * right.columns)},
      .a = left.operand,
      .has_fixed_rows = builder.is_fixed(node.outputs[0]) && builder.is_fixed(node.inputs[0]),
      .has_fixed_depth = builder.is_fixed(right.tensor, right.transposed ? -1 : -2),
      .has_fixed_columns = builder.is_fixed(node.outputs[0], -1)};
  ProductParameters& parameters = product.parameters;
  if (packs) {
    product.b = pack_filter(builder, node, matrices.view(), epilogue, matrices.scaling);
    describe_packed(matrices.view(), parameters);
    quantize_rows(builder, node, product, right.rows, right.columns);
  } else {
    const Arranged arranged = arrange(builder, matrices, right);
    product.b.operand = arranged.operand;
    parameters.b_batch = arranged.batch_stride;
  }
  // With a single right matrix, the left matrices are treated as one tall matrix, which fills the
  // tiles better.
  if (parameters.b_batch == 0) parameters.rows *= std::exchange(parameters.batches, 1);
  return "matmul " + dispatch_product(builder, product, epilogue);
}

}  // namespace

MatrixProduct examine_matrix_product(const Graph& graph, const Node& node) {
  if (const auto* layer = node.op.as<ops::FullyConnected>()) {
    const Matrices weights = matrices_of(graph, node.inputs[1], true);
    const int64_t rows = graph.info(node.inputs[0]).shape.element_count() / weights.rows;
    return {{node.inputs[0], {}, rows, weights.rows, false},
            weights,
            {},
            scaling_of(graph, node, *layer),
            layer->activation};
  }
  const auto& layer = node.op.get<ops::BatchMatMul>();
  return {matrices_of(graph, node.inputs[0], layer.transpose_left),
          matrices_of(graph, node.inputs[1], layer.transpose_right),
          matrices_of(graph, node.outputs[0], false).batches, scaling_of(graph, node, layer)};
}

Arranged arrange(StepBuilder& builder, const MatrixProduct& product, const Matrices& side) {
  const int64_t size = side.rows * side.columns;
  const bool is_single = side.batches.element_count() == 1;
  Arranged arranged{builder.input(side.tensor), is_single ? 0 : narrow(size)};
  const bool is_vector = side.rows == 1 || side.columns == 1;
  if (product.is_regular(side) && (!side.transposed || is_vector)) return arranged;

  std::vector<Loop> nest;
  const Index strides = ops::broadcast_strides(side.batches.extents(), product.batches.rank());
  for (int axis = 0; axis < product.batches.rank() && !is_single; ++axis) {
    nest.push_back({product.batches[axis], strides[axis] * size});
  }
  nest.push_back({side.rows, side.row_stride()});
  nest.push_back({side.columns, side.column_stride()});
  arranged.operand = copy_to_temporary(builder, arranged.operand, nest);
  return arranged;
}

const StepMaker kMatrixProducts = {
    [](const Op& op) { return op.is<ops::FullyConnected, ops::BatchMatMul>(); },
    refuse_matrix_product, make_matrix_product};

}  // namespace ferrule::vulkan
