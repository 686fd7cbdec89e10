// A decoder's attention: it rotates the new tokens' queries and keys, appends their keys and values
// to a cache, and attends to that cache.
//
// The cache may be longer than the tokens that it holds. It then keeps its shape, so that a kernel
// can update it in place.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// For B sequences of S new tokens, with H heads of queries that share G heads of keys and values,
/// all D wide. Outputs: the result [B, S, H * D], and the keys and the values, each
/// [B, G, max(P, total), D]. Their rows that no token has reached are the past's, or else zeros.
struct CachedAttention {
  enum Input : uint8_t {
    kQueries,     ///< [B, S, H * D]; or with the keys and values side by side in each row.
    kKeys,        ///< [B, S, G * D], unless they are among the queries.
    kValues,      ///< Likewise.
    kPastKeys,    ///< Optional [B, G, P, D].
    kPastValues,  ///< Likewise.
    kLastTokens,  ///< int32 [B]: the position of each sequence's last token.
    /// int32: the length of the longest sequence. If it is S, there is no past, and the shorter
    /// sequences are padded at their ends.
    kTotal,
    kCosines,    ///< Optional [positions, R], which turn the first 2R values of each head.
    kSines,      ///< Likewise.
    kPositions,  ///< Optional int64 [B, S]. Without a past, they count on from the first.
    kBias,       ///< Optional [B or 1, H or 1, S, at least the total], added to the scores.
    kSinks,      ///< Optional [H]: a further score for each head, which has no value.
    kInputCount,
  };

  int64_t heads = 1;
  int64_t key_heads = 1;
  /// 0 for 1 / sqrt(D).
  float scale = 0;
  /// If positive, a score s becomes softcap * tanh(s / softcap) before the bias.
  float softcap = 0;
  bool is_causal = true;
  /// If positive, a causal query sees at most this many keys, its own included.
  int64_t window = 0;
  /// Whether a rotation pairs neighbours, or else value i with value R + i.
  bool is_interleaved = false;
  /// Whether the file would have old tokens evicted from a full cache. That is refused, so the past
  /// must have room for all.
  bool evicts = false;

  static std::string_view op_name() noexcept { return "cached_attention"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

/// Where everything lies in the operands of a CachedAttention. Offsets count elements.
class AttentionLayout {
 public:
  using Input = CachedAttention::Input;
  using enum CachedAttention::Input;
  using Data = std::span<const std::byte* const>;

  /// The positions [begin, end) in the cache.
  struct Keys {
    int64_t begin;
    int64_t end;
  };

  AttentionLayout(const CachedAttention& attention, const Operands& operands) noexcept;

  /// Checks the lengths and positions among the inputs' `data`, on which the rest relies.
  Status check(Data data) const noexcept;
  /// How many tokens the cache of sequence `b` holds before this call.
  int64_t past_tokens(Data data, int64_t b) const noexcept;
  Keys visible_keys(Data data, int64_t b, int64_t s) const noexcept;
  /// The row of the cosines and sines for a token.
  int64_t position(Data data, int64_t b, int64_t s) const noexcept;

  bool has(Input input) const noexcept { return (given_ >> input & 1U) != 0; }
  /// The input that holds kQueries, kKeys or kValues, and the start of one head of a token there.
  Input holder(Input part) const noexcept { return has(part) ? part : CachedAttention::kQueries; }
  int64_t head_at(Input part, int64_t b, int64_t s, int64_t head) const noexcept;
  int64_t cache_at(int64_t b, int64_t key_head) const noexcept {
    return (b * op.key_heads + key_head) * capacity * width;
  }
  int64_t bias_at(int64_t b, int64_t s, int64_t head) const noexcept;
  int64_t group() const noexcept { return op.heads / op.key_heads; }

  CachedAttention op;
  int64_t batch;
  int64_t tokens;
  int64_t width;
  int64_t past_capacity = 0;
  int64_t capacity;
  int64_t rotated_pairs = 0;
  float scale;

 private:
  uint32_t given_ = 0;
  int64_t positions_ = 0;
  Shape bias_;
};

}  // namespace ferrule::ops
