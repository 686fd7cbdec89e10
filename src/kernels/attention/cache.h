// Attention to keys and values where they lie in a cache, as rows that are never packed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::kernels {

/// A few queries that attend to the same keys, as those of one token do. Strides count floats.
struct FewQueriesArgs {
  /// The queries for score(), and the weights for mix().
  const float* rows = nullptr;
  size_t row_stride = 0;
  size_t row_count = 0;
  /// The keys or the values.
  const float* cache = nullptr;
  size_t cache_stride = 0;
  size_t length = 0;
  size_t width = 0;
  float* output = nullptr;
  size_t output_stride = 0;
};

/// The state of a softmax over some keys: the largest score, and the sum of e^(score - peak).
struct SoftmaxSum {
  float peak;
  float total;
};

/// Many queries, one in each lane of a few vectors. The softmax then needs no sum across lanes, and
/// keys and values are only ever broadcast. Each array's last axis is CacheKernels::tile_queries.
struct QueryTileArgs {
  /// [width][query], already scaled.
  const float* queries = nullptr;
  size_t width = 0;
  /// [position][width].
  const float* keys = nullptr;
  const float* values = nullptr;
  /// The keys [begin, end) that each query sees. Both lists ascend.
  const int32_t* begins = nullptr;
  const int32_t* ends = nullptr;
  /// Null, or for each query a row to add to its scores.
  const float* const* biases = nullptr;
  /// Null, or for each query a further score.
  const float* sinks = nullptr;
  float softcap = 0;
  /// Scratch of [kTileKeys][query].
  float* scores = nullptr;
  /// [width][query].
  float* output = nullptr;

  static constexpr size_t kTileKeys = 64;
};

/// One head of a token, of which the first 2 * `pairs` values are turned by their angles.
struct RotateArgs {
  const float* input = nullptr;
  size_t width = 0;
  const float* cosines = nullptr;
  const float* sines = nullptr;
  size_t pairs = 0;
  /// Whether a pair is two neighbours, or else values i and `pairs` + i.
  bool is_interleaved = false;
  /// Multiplies all the results.
  float scale = 1;
  float* output = nullptr;
};

struct CacheKernels {
  void (*rotate)(const RotateArgs& args) noexcept = nullptr;
  /// Gives [row][key]: the dot products of the rows with the keys.
  void (*score)(const FewQueriesArgs& args) noexcept = nullptr;
  /// Gives [row][width]: the sums of the values, weighted by the rows.
  void (*mix)(const FewQueriesArgs& args) noexcept = nullptr;
  /// Caps the scores, adds any bias, and replaces each by e^(score - peak).
  SoftmaxSum (*exponentiate)(float* scores, size_t count, float softcap,
                             const float* bias) noexcept = nullptr;

  size_t tile_queries = 0;
  void (*attend_tile)(const QueryTileArgs& args) noexcept = nullptr;
};

}  // namespace ferrule::kernels
