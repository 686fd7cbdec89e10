// Attention and rotary embeddings. Heads are worked on as [batch, heads, time steps, width].
#include <array>
#include <limits>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/layers.h"
#include "ops/sequence/linear_attention.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

constexpr double kMaskedScore = -std::numeric_limits<double>::infinity();

/// [B, T, heads * width] as [B, T, heads, width].
Term split_heads(Term x, int64_t heads) {
  if (heads < 1 || x.rank() != 3) {
    fail(ErrorCode::invalid_model, "an input of {} axes cannot be split into {} heads", x.rank(),
         heads);
  }
  return reshape(
      x, {dimension(x, 0), dimension(x, 1), heads, dimension(x, 2) / x.builder().integer(heads)});
}

/// [B, T, ...] as [B, T, all the rest].
Term join_heads(Term x) {
  return reshape(x, {dimension(x, 0), dimension(x, 1), element_count(x, 2)});
}

/// Repeats each head along `axis` until there are `heads` of them, for grouped-query attention.
Term repeat_heads(Term x, int64_t axis, Term heads) {
  const Term own = dimension(x, axis);
  if (own.number() && own.number() == heads.number()) return x;
  return gather(x, iota(heads) / (heads / own), axis);
}

Term both(Term a, Term b) { return a ? a & b : b; }

/// Which keys each query may see by their positions; null for all.
Term visible_keys(Source& node, Term queries, Term keys) {
  const int64_t left = node.integer("left_window_size", -1);
  const int64_t right = node.integer("right_window_size", -1);
  const bool is_causal = node.flag("is_causal");
  const Term past = node.optional_input(4);
  const Term given = node.optional_input(6);
  if (left < 0 && right < 0 && !is_causal && !given) return {};

  const Term key = iota(dimension(keys, 2));
  Term query = unsqueeze(iota(dimension(queries, 2)), {1});
  Term visible;
  if (given) {
    const Term lengths = reshape(cast(given, DType::int64), {-1, 1, 1, 1});
    visible = key < lengths;
    query = query + (lengths - dimension(queries, 2));
  } else if (past) {
    query = query + dimension(past, 2);
  }
  if (is_causal) visible = both(visible, key <= query);
  if (left >= 0) visible = both(visible, query - key <= node.builder().integer(left));
  if (right >= 0) visible = both(visible, key - query <= node.builder().integer(right));
  return visible;
}

/// What is added to the scores; null for nothing.
Term score_bias(Source& node, Term queries, Term keys) {
  Builder& builder = node.builder();
  const Term zero = builder.scalar(0, queries.dtype());
  Term bias = node.optional_input(3);
  if (bias) {
    bias = bias.dtype() == DType::boolean ? select(bias, zero, kMaskedScore)
                                          : cast(bias, zero.dtype());
    if (const Term missing = dimension(keys, 2) - dimension(bias, -1); missing.number() != 0) {
      const std::vector<int64_t> none(static_cast<size_t>(2 * bias.rank() - 1), 0);
      bias = pad(bias, {none, missing}, builder.scalar(kMaskedScore, zero.dtype()));
    }
  }
  const Term visible = visible_keys(node, queries, keys);
  return visible ? select(visible, bias ? bias : zero, kMaskedScore) : bias;
}

Terms attention(Source& node) {
  node.ignore("softmax_precision");  // The softmax always has at least float32 precision.
  const DType dtype = node.input(0).dtype();
  const bool is_packed = node.input(0).rank() == 3;
  const auto heads = [&](size_t i, std::string_view count) {
    const int64_t number = node.integer(count, 0);
    return is_packed ? transpose(split_heads(node.input(i), number), {0, 2, 1, 3}) : node.input(i);
  };
  const auto with_past = [&](Term now, size_t i) {
    const Term past = node.optional_input(i);
    return past ? concat({past, now}, 2) : now;
  };
  const Term queries = widen(heads(0, "q_num_heads"));
  const Term keys = with_past(heads(1, "kv_num_heads"), 4);
  const Term values = with_past(heads(2, "kv_num_heads"), 5);
  const auto shared = [&](Term x) {
    return repeat_heads(cast(x, queries.dtype()), 1, dimension(queries, 1));
  };
  const Term scale = node.has("scale") ? node.builder().scalar(node.real("scale"), queries.dtype())
                                       : rsqrt(cast(dimension(queries, 3), queries.dtype()));

  // The stages of the scores, one of which is the fourth output.
  std::array<Term, 4> scores;
  scores[0] = matmul(queries, shared(keys), {.transpose_right = true}) * scale;
  const float cap = node.real("softcap", 0);
  scores[1] = cap > 0 ? tanh(scores[0] / cap) * cap : scores[0];
  const Term bias = score_bias(node, queries, keys);
  scores[2] = bias ? scores[1] + bias : scores[1];
  scores[3] = softmax(scores[2], -1);
  Term result = matmul(scores[3], shared(values));
  if (bias) {
    // A query that sees no key gives zeros, where the softmax gives NaN.
    const Term sees_no_key = equal(reduce(ops::ReduceKind::max, bias, {-1}, true), kMaskedScore);
    result = select(sees_no_key, 0, result);
    scores[3] = select(sees_no_key, 0, scores[3]);
  }
  const auto shown = static_cast<size_t>(node.integer("qk_matmul_output_mode", 0));
  if (shown >= scores.size())
    fail(ErrorCode::unsupported, "its qk_matmul_output_mode is {}", shown);
  if (is_packed) result = join_heads(transpose(result, {0, 2, 1, 3}));
  return {cast(result, dtype), keys, values, cast(scores[shown], dtype)};
}

/// `tables` are the cosines and the sines: for each token, or for each of the `positions`.
Term rotate(Source& node, int64_t heads, std::array<Term, 2> tables, Term positions) {
  const Term given = node.input(0);
  const bool is_packed = given.rank() == 3;
  const Term x = widen(is_packed ? split_heads(given, heads) : given);
  const int64_t limit = node.integer("rotary_embedding_dim", 0);
  const Term width = limit > 0 ? node.builder().integer(limit) : dimension(x, 3);
  const auto table = [&](size_t i) {
    const Term rows = positions ? gather(tables[i], positions, 0) : tables[i];
    return unsqueeze(widen(rows), {is_packed ? 2 : 1});
  };
  const Term cosines = table(0);
  const Term sines = table(1);
  const bool is_interleaved = node.flag("interleaved");
  const Term a =
      slice(x, {is_interleaved ? AxisSlice{3, 0, width, 2} : AxisSlice{3, 0, width / 2}});
  const Term b =
      slice(x, {is_interleaved ? AxisSlice{3, 1, width, 2} : AxisSlice{3, width / 2, width}});
  const Term pairs =
      stack({a * cosines - b * sines, a * sines + b * cosines}, is_interleaved ? 4 : 3);
  Term result = reshape(pairs, {dimension(x, 0), dimension(x, 1), dimension(x, 2), width});
  if (limit > 0) result = concat({result, slice(x, {{3, limit}})}, 3);
  return cast(is_packed ? join_heads(result) : result, given.dtype());
}

Terms rotary_embedding(Source& node) {
  return rotate(node, node.integer("num_heads", 0), {node.input(1), node.input(2)},
                node.optional_input(3));
}

/// ONNX Runtime's form, in which one position may stand for all those from it on.
Terms rotary_embedding_of_runtime(Source& node) {
  if (node.real("scale", 1) != 1 || node.flag("is_packed_batching"))
    fail(ErrorCode::unsupported, "it has a scale, or a ragged batch");
  const Term x = node.input(0);
  Term positions = node.input(1);
  if (positions.rank() < 2)
    positions = unsqueeze(iota(dimension(x, -2)) + reshape(positions, {}), {0});
  int64_t heads = node.integer("num_heads", 0);
  const int64_t pairs = node.input(2).fixed_dimension(-1).value_or(0);
  if (heads == 0 && pairs > 0) heads = x.fixed_dimension(-1).value_or(0) / (2 * pairs);
  return rotate(node, heads, {node.input(2), node.input(3)}, positions);
}

Terms linear_attention(Source& node) {
  node.ignore("chunk_size");
  Builder& builder = node.builder();
  const int64_t query_heads = node.integer("q_num_heads");
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t value_heads = node.integer("v_num_heads", 0);
  const int64_t heads = value_heads == 0 ? key_heads : value_heads;
  const Term keys =
      repeat_heads(split_heads(widen(node.input(1)), key_heads), 2, builder.integer(heads));
  const Term values = split_heads(widen(node.input(2)), heads);
  const int64_t output_heads = value_heads == 0 ? query_heads : heads;
  const Term queries = repeat_heads(split_heads(widen(node.input(0)), query_heads), 2,
                                    builder.integer(output_heads));
  const Term rows = dimensions(keys, 0, 3);
  const Term depth = dimension(keys, 3);

  const size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const Term decay =
      rule < 2 ? broadcast_to(exp(split_heads(widen(node.input(4)), heads)), {rows, depth})
               : Term();
  const Term rate = rule % 2 == 0 ? broadcast_to(widen(node.input(5)), {rows}) : Term();
  const Term past = node.optional_input(3);
  const Term state = past ? widen(past)
                          : fill({dimension(keys, 0), heads, depth, dimension(values, 3)},
                                 builder.scalar(0, DType::float32));
  std::vector infos = {PartialInfo::of_rank(DType::float32, 5),
                       PartialInfo::of_rank(DType::float32, 4)};
  if (node.wants(2)) infos.push_back(infos.front());
  Terms results = builder.add_several(
      ops::LinearAttention{},
      {reshape(queries, {rows, output_heads / heads, depth}), keys, values, state, decay, rate},
      infos);

  const float given = node.real("scale", 0);
  const Term scale =
      given == 0 ? rsqrt(cast(depth, DType::float32)) : builder.scalar(given, DType::float32);
  const DType dtype = node.input(0).dtype();
  results[0] = cast(join_heads(results[0]) * scale, dtype);
  for (size_t i = 1; i < results.size(); ++i)
    results[i] = cast(results[i], past ? past.dtype() : dtype);
  return results;
}

constexpr std::array kAttentionOperators = {
    LoweringRule{"Attention", attention},
    LoweringRule{"LinearAttention", linear_attention},
    LoweringRule{"RotaryEmbedding", rotary_embedding},
    LoweringRule{"com.microsoft.RotaryEmbedding", rotary_embedding_of_runtime},
};

}  // namespace

std::span<const LoweringRule> attention_operators() { return kAttentionOperators; }

}  // namespace ferrule::onnx
