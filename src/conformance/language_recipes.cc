// Block-quantized layers, and attention with a cache.
#include <algorithm>
#include <bit>

#include "conformance/layers.h"
#include "conformance/recipes.h"
#include "ops/linear/blockwise.h"
#include "ops/sequence/cached_attention.h"

namespace ferrule::conformance {
namespace {

template <typename T>
Tensor drawn_integers(Draft& d, const Shape& shape, int low, int high) {
  Tensor tensor(dtype_of<T>(), shape);
  for (T& value : tensor.mutable_values<T>()) value = static_cast<T>(d.integer(low, high));
  return tensor;
}

/// Scales that take all of a float, or fit a float16 or a bfloat16.
Tensor block_scales(Draft& d, const Shape& shape) {
  const int kind = d.integer(0, 2);
  Tensor scales(kind == 1 ? DType::float16 : DType::float32, shape);
  for (size_t i = 0; i < scales.element_count(); ++i) {
    const auto scale = static_cast<float>(d.real(-0.1, 0.1));
    const uint32_t kept_bits = kind == 0 ? ~0U : 0xFFFF0000U;
    if (kind == 1) {
      scales.mutable_values<Float16>()[i] = Float16(scale);
    } else {
      scales.mutable_values<float>()[i] =
          std::bit_cast<float>(std::bit_cast<uint32_t>(scale) & kept_bits);
    }
  }
  return scales;
}

/// The codes, the scales and the zero points.
std::vector<TensorId> block_matrix(Draft& d, const ops::BlockFormat& format, int rows) {
  const Shape per_block{rows, format.blocks()};
  const TensorId scales = d.constant(block_scales(d, per_block));
  if (format.bits == 8 && d.one_in(2)) {
    const int half = d.pick({2, 8, 128});
    return {d.constant(drawn_integers<int8_t>(d, {rows, format.depth}, -half, half - 1)), scales,
            TensorId::none};
  }
  // Codes and inputs at their extremes would show a sum that saturates.
  const Shape stored{rows, format.blocks(), format.block * format.bits / 8};
  const TensorId codes = d.constant(drawn_integers<uint8_t>(d, stored, d.one_in(4) ? 255 : 0, 255));
  const int most = (1 << format.bits) - 1;
  return {
      codes, scales,
      d.one_in(2) ? d.constant(drawn_integers<uint8_t>(d, per_block, 0, most)) : TensorId::none};
}

void block_product(Draft& d, ops::BlockInput input) {
  const int block = input == ops::BlockInput::float32 ? d.pick({16, 32, 48}) : d.pick({32, 32, 96});
  const ops::BlockFormat format{d.one_in(4) ? d.integer(500, 700) : d.integer(1, 130), block,
                                d.pick({2, 4, 4, 8})};
  const int columns = d.channels();
  const Shape rows{d.pick({1, 1, 5, 13, 50}), format.depth};
  Tensor values = d.values(rows);
  if (d.one_in(5)) std::ranges::fill(values.mutable_values<float>(), -3.0F);
  std::vector<TensorId> inputs = block_matrix(d, format, columns);
  inputs.insert(inputs.begin(), d.input(std::move(values)));
  inputs.push_back(d.one_in(2) ? d.constant(d.values(Shape{columns})) : TensorId::none);
  const ops::BlockwiseFullyConnected op{format, input, true,
                                        d.pick({Activation::none, Activation::relu})};
  const TensorId result = d.add_alike("blockwise product", op, inputs);
  if (d.one_in(2)) binary(d, result, d.input(d.shape(result)), ops::BinaryKind::mul);
}

void block_lookup(Draft& d) {
  const ops::BlockFormat format{d.integer(1, 130), d.pick({16, 32, 64}), d.pick({2, 4, 8})};
  const int rows = d.channels();
  std::vector<TensorId> inputs = block_matrix(d, format, rows);
  inputs.insert(inputs.begin(),
                d.input(drawn_integers<int64_t>(d, {2, d.integer(1, 9)}, 0, rows - 1)));
  d.add("blockwise lookup", ops::BlockwiseEmbedding{format}, inputs, {{DType::float32}});
}

void cached_attention(Draft& d) {
  using Op = ops::CachedAttention;
  const int64_t key_heads = d.integer(1, 2);
  const Op op{.heads = key_heads * d.pick({1, 3, 4}),
              .key_heads = key_heads,
              .scale = d.pick({0.0F, 0.1F}),
              .softcap = d.pick({0.0F, 0.0F, 2.0F}),
              .is_causal = !d.one_in(5),
              .window = d.pick({0, 0, 5, 140}),
              .is_interleaved = d.one_in(3)};
  const int batch = d.integer(1, 2);
  const int tokens = d.pick({1, 1, 2, 9, 30, 70});
  const int past = d.pick({0, 3, 60, 270});
  const int total = past + tokens;
  const int width = d.pick({2, 10, 16, 70});
  std::vector<TensorId> inputs(Op::kInputCount, TensorId::none);
  const auto give_pair = [&](size_t first, const Shape& shape) {
    inputs[first] = d.input(shape);
    inputs[first + 1] = d.input(shape);
  };
  const bool is_packed = d.one_in(2);
  inputs[Op::kQueries] =
      d.input({batch, tokens, (op.heads + (is_packed ? 2 * key_heads : 0)) * width});
  if (!is_packed) give_pair(Op::kKeys, {batch, tokens, key_heads * width});
  if (past > 0 || d.one_in(2))
    give_pair(Op::kPastKeys, {batch, key_heads, d.pick({past, total + 7}), width});
  inputs[Op::kLastTokens] =
      d.input(drawn_integers<int32_t>(d, {batch}, past == 0 ? tokens / 2 : total - 3, total - 1));
  inputs[Op::kTotal] = d.integers({total});
  if (!d.one_in(3)) give_pair(Op::kCosines, {total + 5, d.pick({width / 2, width / 4})});
  if (d.one_in(3))
    inputs[Op::kPositions] = d.input(drawn_integers<int64_t>(d, {batch, tokens}, 0, 5));
  if (d.one_in(3))
    inputs[Op::kBias] =
        d.input({d.pick({1, batch}), d.pick({int64_t{1}, op.heads}), tokens, total});
  if (d.one_in(3)) inputs[Op::kSinks] = d.input(Shape{op.heads});
  d.add("cached attention", op, inputs, std::vector<TensorInfo>(3, {DType::float32}));
}

}  // namespace

std::vector<Recipe> language_recipes() {
  using enum Numbers;
  using enum ops::BlockInput;
  return {
      {"block_product", {real, non_finite}, [](Draft& d) { block_product(d, float32); }},
      {"block_product_by_block", {real, non_finite}, [](Draft& d) { block_product(d, by_block); }},
      {"block_product_by_row", {real}, [](Draft& d) { block_product(d, by_row); }},
      {"block_lookup", {real}, block_lookup},
      {"cached_attention", {real}, cached_attention},
  };
}

}  // namespace ferrule::conformance
