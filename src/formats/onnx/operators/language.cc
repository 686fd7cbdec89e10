// ONNX Runtime's operators for language models: block-quantized layers, and attention with a cache.
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/layers.h"
#include "ops/linear/blockwise.h"
#include "ops/movement/reshape.h"
#include "ops/sequence/cached_attention.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

int64_t code_bits(Source& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorCode::unsupported, "its weights have {} bits", bits);
  return bits;
}

/// The first `count` codes in the bytes of each of the `rows`, the lowest first, as floats.
Term unpack_codes(Term bytes, int64_t rows, int64_t bits, ListPart count) {
  std::vector<Term> fields;
  for (Term rest = cast(reshape(bytes, {rows, -1}), DType::float32);
       std::ssize(fields) < 8 / bits;) {
    const Term higher = unary(ops::UnaryKind::floor, rest / (1 << bits));
    fields.push_back(rest - higher * (1 << bits));
    rest = higher;
  }
  return slice(reshape(stack(fields, -1), {rows, -1}), {{1, 0, std::move(count)}});
}

/// One for each block, from those that are packed like the codes. Null if there are none.
Term block_zero_points(Term packed, int64_t rows, const ops::BlockFormat& format) {
  if (!packed || format.bits == 8) return packed;
  return cast(unpack_codes(packed, rows, format.bits, format.blocks()), DType::uint8);
}

ops::BlockFormat block_format(Source& node, int64_t depth, int64_t bits,
                              std::optional<int64_t> otherwise) {
  const int64_t block = node.integer("block_size", otherwise);
  if (depth < 1 || block < 1 || std::max(depth, block) > std::numeric_limits<int32_t>::max()) {
    fail(ErrorCode::invalid_model, "its rows of {} weights cannot have blocks of {}", depth, block);
  }
  return {depth, block, bits};
}

/// Zero points that are no whole numbers leave no codes to keep.
Term expand_blocks(Source& node, int64_t rows, const ops::BlockFormat& format) {
  const auto by_block = [&](Term x) { return reshape(widen(x), {rows, format.blocks(), -1}); };
  const Term codes = by_block(unpack_codes(node.input(1), rows, format.bits, kToEnd));
  const Term weights = (codes - by_block(node.input(3))) * by_block(node.input(2));
  return slice(reshape(weights, {rows, -1}), {{1, 0, format.depth}});
}

Terms mat_mul_n_bits(Source& node) {
  constexpr int64_t kInt8Level = 4;
  if (node.flag("weight_prepacked"))
    fail(ErrorCode::unsupported, "its weights are laid out for one kind of GPU");
  const int64_t rows = node.integer("N");
  const ops::BlockFormat format = block_format(node, node.integer("K"), code_bits(node), {});
  // A level permits a precision and does not require it. The integer kernels take runs of 32.
  const bool quantizes = node.integer("accuracy_level", 0) == kInt8Level && format.block % 32 == 0;
  const Term x = widen(node.input(0));
  const Term zero_points = node.optional_input(3);
  const Term bias = node.optional_input(5) ? widen(node.input(5)) : Term();
  if (zero_points && is_float(zero_points.dtype())) {
    return cast(matmul(x, expand_blocks(node, rows, format), {.transpose_right = true}, bias),
                node.input(0).dtype());
  }
  Term codes = node.input(1);
  if (codes.rank() < 2 || codes.fixed_dimension(0) != rows) codes = reshape(codes, {rows, -1});
  PartialInfo result = x.info();
  if (x.has_rank() && x.rank() > 0) (*result.dimensions)[x.rank() - 1] = rows;
  const ops::BlockwiseFullyConnected op{
      format, quantizes ? ops::BlockInput::by_block : ops::BlockInput::float32};
  return cast(node.builder().add(
                  op, {x, codes, node.input(2), block_zero_points(zero_points, rows, format), bias},
                  result),
              node.input(0).dtype());
}

/// An embedding that is tied to the output layer reads a reshape of that layer's codes. Taking them
/// as they are stored lets the two share their memory.
Term without_reshape(Term codes) {
  const Node* producer = codes.builder().producer(codes);
  if (producer == nullptr || !producer->op.is<ops::Reshape>()) return codes;
  const Term source(codes.builder(), producer->inputs[0]);
  const bool keeps_rows = source.has_rank() && source.rank() > 1 &&
                          source.fixed_dimension(0) == codes.fixed_dimension(0);
  return keeps_rows && source.is_constant() ? source : codes;
}

Terms gather_block_quantized(Source& node) {
  Builder& builder = node.builder();
  const Term table = node.input(0);
  const std::optional<Shape> shape = table.fixed_shape();
  if (!shape || shape->rank() != 2 || table.axis(node.integer("gather_axis", 0)) != 0 ||
      table.axis(node.integer("quantize_axis", 1)) != 1) {
    fail(ErrorCode::unsupported,
         "it does not gather the rows of a matrix that is quantized along them");
  }
  // The 4-bit types have been given a byte for each value, and their zero points default to 0.
  const bool is_unpacked = table.contents() != nullptr;
  const int64_t stated_bits = code_bits(node);
  const int64_t bits = is_unpacked ? 8 : stated_bits;
  const ops::BlockFormat format = block_format(node, (*shape)[1] * 8 / bits, bits, 128);
  Term zero_points = block_zero_points(node.optional_input(3), (*shape)[0], format);
  if (is_unpacked && !zero_points)
    zero_points = fill({(*shape)[0], format.blocks()}, builder.scalar(0, table.dtype()));
  const Term rows = wrap_negative_indices(node.input(1), dimension(table, 0));
  const Term scales = node.input(2);
  Index dimensions = rows.info().dimensions.value_or(Index::filled(rows.rank(), kFree));
  check_rank(dimensions.rank() + 1);
  dimensions.push_back(format.depth);
  return cast(builder.add(ops::BlockwiseEmbedding{format},
                          {rows, without_reshape(table), scales, zero_points},
                          {DType::float32, dimensions}),
              scales.dtype());
}

/// Normalizes each head of the queries and of the keys, which are the first two `operands`.
void normalize_heads(Source& node, const ops::CachedAttention& op, Terms& operands) {
  const float shared_epsilon = node.real("qk_norm_epsilon", 1e-6F);
  const std::array epsilons = {node.real("q_norm_epsilon", shared_epsilon),
                               node.real("k_norm_epsilon", shared_epsilon)};
  if (!node.optional_input(14)) return;
  if (!operands[1]) {
    const Term width = element_count(node.input(14));
    const auto heads = [&](int64_t count) { return width * static_cast<double>(count); };
    std::ranges::copy(
        split(operands[0], 2, 3, {heads(op.heads), heads(op.key_heads), heads(op.key_heads)}),
        operands.begin());
  }
  for (size_t i = 0; i < epsilons.size(); ++i) {
    const Term weights = widen(node.input(14 + i));
    const Term heads = reshape(
        operands[i],
        {dimensions(operands[i], 0, 2), i == 0 ? op.heads : op.key_heads, element_count(weights)});
    operands[i] = reshape(rms_norm(heads, weights, -1, epsilons[i]), {dimensions(operands[i])});
  }
}

Terms group_query_attention(Source& node) {
  using Op = ops::CachedAttention;
  if (node.text("k_quant_type", "NONE") != "NONE" || node.text("v_quant_type", "NONE") != "NONE")
    fail(ErrorCode::unsupported, "its cache is quantized");
  node.ignore("kv_cache_bit_width");
  if (node.integer("qk_output", 0) != 0) fail(ErrorCode::unsupported, "it gives its scores");
  const Op op{.heads = node.integer("num_heads"),
              .key_heads = node.integer("kv_num_heads"),
              .scale = node.real("scale", 0),
              .softcap = node.real("softcap", 0),
              .is_causal = node.flag("causal", true),
              .window = std::max<int64_t>(node.integer("local_window_size", -1), 0),
              .is_interleaved = node.flag("rotary_interleaved"),
              .evicts = node.flag("sliding_window_cache")};
  Terms operands(Op::kInputCount);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const Term given = i == 0 ? node.input(0) : node.optional_input(i))
      operands[i] = widen(given);
  }
  if (!node.flag("do_rotary"))
    operands[Op::kCosines] = operands[Op::kSines] = operands[Op::kPositions] = {};
  else if (!operands[Op::kCosines])
    fail(ErrorCode::invalid_model, "it has no cosines for its rotary embedding");
  if (node.integer("smooth_softmax", 0) == 1 && !operands[Op::kSinks]) {
    operands[Op::kSinks] = fill({op.heads}, node.builder().scalar(0, DType::float32));
  }
  normalize_heads(node, op, operands);
  const Term queries = with_rank(operands[0], 3);
  Index result = *queries.info().dimensions;

  const bool has_width = result[2] != kFree && op.heads > 0 && op.key_heads > 0 &&
                         op.heads <= result[2] && op.key_heads <= op.heads;
  const int64_t width =
      has_width ? result[2] / (op.heads + (operands[Op::kKeys] ? 0 : 2 * op.key_heads)) : kFree;
  result[2] = has_width ? op.heads * width : kFree;
  const PartialInfo cache{DType::float32,
                          Index{result[0], has_width ? op.key_heads : kFree, kFree, width}};
  Terms results =
      node.builder().add_several(op, operands, {{DType::float32, result}, cache, cache});
  for (Term& term : results) term = cast(term, node.input(0).dtype());
  return results;
}

constexpr std::array kLanguageOperators = {
    LoweringRule{"com.microsoft.GatherBlockQuantized", gather_block_quantized},
    LoweringRule{"com.microsoft.GroupQueryAttention", group_query_attention},
    LoweringRule{"com.microsoft.MatMulNBits", mat_mul_n_bits},
};

}  // namespace

std::span<const LoweringRule> language_operators() { return kLanguageOperators; }

}  // namespace ferrule::onnx
