// The float operators that ONNX Runtime's optimisers leave in a saved model.
#include <array>
#include <limits>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/layers.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

constexpr float kFusedNormEpsilon = 1e-12F;

Term plus(Term x, Term bias) { return bias ? x + bias : x; }

Terms fused_conv(Source& node) {
  const Term sums = plus(convolve_as(node, node.input(0), node.input(1), node.optional_input(2)),
                         node.optional_input(3));
  const std::vector<float> listed = node.reals("activation_params");
  const auto at = [&](size_t i) {
    if (i >= listed.size()) fail(ErrorCode::invalid_model, "its activation lacks a parameter");
    return listed[i];
  };
  const std::string_view type = node.text("activation", "");
  if (type.empty()) return sums;
  if (type == "Clip") return clamp(sums, at(0), at(1));
  return apply_activation(type, sums, [&](std::string_view name, float /*otherwise*/) {
    return at(name == "alpha" ? 0 : 1);
  });
}

Terms fused_gemm(Source& node) {
  const Term sums = general_product(node, node.input(0), node.input(1), node.optional_input(2),
                                    node.real("beta", 1));
  // An activation takes only the parameters that it has.
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"})
    node.ignore(name);
  const std::string_view type = node.text("activation", "");
  if (type.empty()) return sums;
  return apply_activation(type, sums, [&](std::string_view name, float otherwise) {
    return node.real(fmt::format("activation_{}", name), otherwise);
  });
}

Terms fused_mat_mul(Source& node) {
  const auto operand = [&](size_t i, std::string_view batch_flag) {
    return node.flag(batch_flag) ? move_axis(node.input(i), 0, -2) : node.input(i);
  };
  return general_product(node, operand(0, "transBatchA"), operand(1, "transBatchB"), {}, 0);
}

Terms skip_layer_norm(Source& node) {
  const Term sum = plus(node.input(0), node.optional_input(4)) + node.input(1);
  const Standardized result = layer_norm(sum, node.input(2), node.optional_input(3), -1,
                                         node.real("epsilon", kFusedNormEpsilon));
  return {result.values, result.mean, result.inverse_deviation, sum};
}

Terms skip_rms_norm(Source& node) {
  const Term sum = plus(node.input(0), node.optional_input(3)) + node.input(1);
  return {rms_norm(sum, node.input(2), -1, node.real("epsilon", kFusedNormEpsilon)), Term(), Term(),
          sum};
}

Terms embed_layer_norm(Source& node) {
  node.ignore("mask_index_type");
  return embed_and_normalize(node, node.optional_input(8), [&](size_t i) { return node.input(i); });
}

/// Which of the keys count, by a list that starts with the end of each of the B sequences. One of
/// 2B values goes on with their starts, and one of 3B + 2 with offsets that only packed sequences
/// need.
Term keys_in_range(Term given, Term batch, Term keys) {
  const Term length = dimension(given, 0);
  const Term has_starts = equal(length, batch * 2);
  // The reshape fails for any other length.
  const Term list = reshape(cast(given, DType::int64),
                            {select(has_starts | equal(length, batch * 3 + 2), length, batch)});
  const auto from = [&](Term first) {
    return reshape(gather(list, iota(batch) + first, 0), {batch, 1, 1, 1});
  };
  const Term starts = select(has_starts, from(select(has_starts, batch, 0)), 0);
  return (iota(keys) >= starts) & (iota(keys) < from(given.builder().integer(0)));
}

/// Which of the keys count, [B, 1, 1 or T, S], by a list of positions or by a mask of ones.
Term unmasked_keys(Term mask, Term batch, Term keys) {
  if (mask.rank() == 1) return keys_in_range(mask, batch, keys);
  if (mask.rank() > 3) fail(ErrorCode::unsupported, "its mask has {} axes", mask.rank());
  return unsqueeze(mask, mask.rank() == 2 ? std::vector<int64_t>{1, 2} : std::vector<int64_t>{1}) >
         0;
}

/// Which keys each query sees under `unidirectional`, [T, S]. Query i sees keys 0 to `past` + i,
/// except that the last query sees them all: ONNX Runtime, which defines these operators, never
/// masks that row.
Term earlier_keys(Term queries, Term keys, Term past) {
  const Term query = unsqueeze(iota(queries), {1});
  return (iota(keys) <= query + past) | equal(query, queries - 1);
}

/// Attention over `packed`: queries, keys and values, each [B, T, heads * width] or already [B,
/// heads, T, width]. `mask`, `bias` and the `past` keys and values may be null. Returns the result,
/// and all the keys and the values.
Terms attend(Source& node, const Terms& packed, Term mask, Term bias, std::array<Term, 2> past) {
  const int64_t heads = node.integer("num_heads");
  const auto to_heads = [&](Term x) {
    if (x.rank() == 4) return widen(x);
    if (x.rank() != 3) fail(ErrorCode::unsupported, "it has a key or value of {} axes", x.rank());
    return transpose(reshape(widen(x), {dimension(x, 0), dimension(x, 1), heads, -1}),
                     {0, 2, 1, 3});
  };
  const Term queries = to_heads(packed[0]);
  const auto with_past = [&](size_t i) {
    return past[i] ? concat({widen(past[i]), to_heads(packed[1 + i])}, 2) : to_heads(packed[1 + i]);
  };
  const Term keys = with_past(0);
  const Term values = with_past(1);
  const float given = node.real("scale", 0);
  const Term scale = given == 0 ? rsqrt(cast(dimension(queries, 3), queries.dtype()))
                                : node.builder().scalar(given, queries.dtype());
  const Term masked_score =
      node.builder().scalar(node.real("mask_filter_value", -10000), queries.dtype());
  Term scores = matmul(queries, keys, {.transpose_right = true}) * scale;
  if (bias) scores = scores + widen(bias);
  if (mask)
    scores = scores +
             select(unmasked_keys(mask, dimension(keys, 0), dimension(keys, 2)), 0, masked_score);
  if (node.flag("unidirectional")) {
    const Term earlier = past[0] ? dimension(past[0], 2) : node.builder().integer(0);
    scores = select(earlier_keys(dimension(queries, 2), dimension(keys, 2), earlier), scores,
                    std::numeric_limits<float>::lowest());
  }
  const Term result = transpose(matmul(softmax(scores, -1), values), {0, 2, 1, 3});
  const DType dtype = packed[0].dtype();
  return {cast(reshape(result, {dimension(result, 0), dimension(result, 1), -1}), dtype),
          cast(keys, dtype), cast(values, dtype)};
}

Terms self_attention(Source& node) {
  return attend_packed(node, matmul(node.input(0), node.input(1), {}, node.optional_input(2)),
                       node.optional_input(3), node.optional_input(5), node.optional_input(4));
}

Terms multi_head_attention(Source& node) {
  if (!node.optional_input(1) || !node.optional_input(2)) {
    fail(ErrorCode::unsupported, "its keys and values are packed into one input");
  }
  Terms packed = {node.input(0), node.input(1), node.input(2)};
  if (const Term bias = node.optional_input(3)) {
    const Term width = dimension(packed[0], -1);
    const Terms parts = split(bias, 0, 3, {width, width, -1});
    for (size_t i = 0; i < packed.size(); ++i) {
      // Keys and values that are already split into heads have had their bias added.
      if (packed[i].rank() == 3) packed[i] = packed[i] + parts[i];
    }
  }
  return attend(node, packed, node.optional_input(4), node.optional_input(5),
                {node.optional_input(6), node.optional_input(7)});
}

constexpr std::array kFusedOperators = {
    LoweringRule{"com.microsoft.Attention", self_attention},
    LoweringRule{"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
    LoweringRule{"com.microsoft.FusedConv", fused_conv},
    LoweringRule{"com.microsoft.FusedGemm", fused_gemm},
    LoweringRule{"com.microsoft.FusedMatMul", fused_mat_mul},
    LoweringRule{"com.microsoft.MultiHeadAttention", multi_head_attention},
    LoweringRule{"com.microsoft.SkipLayerNormalization", skip_layer_norm},
    LoweringRule{"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
    LoweringRule{"com.microsoft.TransposeMatMul", fused_mat_mul},
};

}  // namespace

Terms embed_and_normalize(Source& node, Term positions,
                          const std::function<Term(size_t input)>& read) {
  const Term tokens = node.input(0);
  Term sum = gather(read(2), tokens, 0) +
             gather(read(3), positions ? positions : iota(dimension(tokens, 1)), 0);
  if (const Term segments = node.optional_input(1)) sum = sum + gather(read(4), segments, 0);
  const Term mask = node.optional_input(7);
  const Term lengths = mask ? reduce(ops::ReduceKind::sum, mask, {1}, false)
                            : fill({dimension(tokens, 0)}, node.builder().scalar(0, DType::int32));
  return {layer_norm(sum, read(5), read(6), -1, node.real("epsilon", kFusedNormEpsilon)).values,
          lengths, sum};
}

Terms attend_packed(Source& node, Term packed, Term mask, Term bias, Term past) {
  if (node.flag("do_rotary"))
    fail(ErrorCode::unsupported, "its rotary embedding is not implemented");
  node.ignore("rotary_embedding_dim");
  if (node.flag("past_present_share_buffer") && past)
    fail(ErrorCode::unsupported, "its cache is longer than its tokens");
  const std::vector<int64_t> widths = node.integers("qkv_hidden_sizes");
  const Terms results = attend(
      node, split(packed, -1, 3, widths.empty() ? IntList{} : IntList{ListPart(widths)}), mask,
      bias, past ? std::array{pick(past, 0, 0), pick(past, 0, 1)} : std::array{Term(), Term()});
  return {results[0], node.wants(1) ? stack({results[1], results[2]}, 0) : Term()};
}

std::span<const LoweringRule> fused_operators() { return kFusedOperators; }

}  // namespace ferrule::onnx
