// Attention with a cache. The new keys and values are written first, in place where the cache's
// input and output share memory. A prompt's queries then go through the cache a tile at a time. A
// single token has too few queries for that, so its work is cut along the keys instead.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "kernels/attention/cache.h"
#include "kernels/movement/strided_copy.h"
#include "ops/sequence/cached_attention.h"

namespace ferrule::cpu {
namespace {

using ops::AttentionLayout;
using ops::CachedAttention;

/// One run's view of the step's operands, which are the node's.
class AttentionOperands {
 public:
  using enum CachedAttention::Input;
  AttentionOperands(const kernels::CacheKernels& kernels, const AttentionLayout& layout,
                    const StepContext& context) noexcept
      : kernels_(kernels), layout_(layout), context_(context) {}

  const float* input(CachedAttention::Input input) const noexcept {
    return reinterpret_cast<const float*>(context_.inputs[input]);
  }
  /// `part` is kKeys or kValues.
  float* cache(CachedAttention::Input part, int64_t b, int64_t key_head) const noexcept {
    return reinterpret_cast<float*>(context_.outputs[part]) + layout_.cache_at(b, key_head);
  }
  float* result(int64_t b, int64_t s, int64_t head) const noexcept {
    return reinterpret_cast<float*>(context_.outputs[0]) +
           ((b * layout_.tokens + s) * layout_.op.heads + head) * layout_.width;
  }
  const float* bias(int64_t b, int64_t s, int64_t head) const noexcept {
    return layout_.has(kBias) ? input(kBias) + layout_.bias_at(b, s, head) : nullptr;
  }
  AttentionLayout::Keys visible_keys(int64_t b, int64_t s) const noexcept {
    return layout_.visible_keys(context_.inputs, b, s);
  }

  /// Writes one head of a new token: rotated unless it is a value, and scaled if it is a query.
  void read_head(CachedAttention::Input part, int64_t b, int64_t s, int64_t head,
                 float* to) const noexcept {
    kernels::RotateArgs args{
        .input = input(layout_.holder(part)) + layout_.head_at(part, b, s, head),
        .width = static_cast<size_t>(layout_.width),
        .is_interleaved = layout_.op.is_interleaved,
        .scale = part == kQueries ? layout_.scale : 1,
        .output = to};
    if (part != kValues && layout_.rotated_pairs > 0) {
      const int64_t row = layout_.position(context_.inputs, b, s) * layout_.rotated_pairs;
      args.cosines = input(kCosines) + row;
      args.sines = input(kSines) + row;
      args.pairs = static_cast<size_t>(layout_.rotated_pairs);
    }
    kernels_.rotate(args);
  }

  void fill_cache(CachedAttention::Input part, int64_t b, int64_t key_head) const noexcept {
    const CachedAttention::Input past = part == kKeys ? kPastKeys : kPastValues;
    const int64_t width = layout_.width;
    float* const rows = cache(part, b, key_head);
    if (layout_.past_capacity < layout_.capacity ||
        context_.inputs[past] != context_.outputs[part]) {
      const int64_t count = layout_.past_capacity * width;
      if (count > 0)
        std::copy_n(input(past) + (b * layout_.op.key_heads + key_head) * count, count, rows);
      std::fill(rows + count, rows + layout_.capacity * width, 0.0F);
    }
    const int64_t first = layout_.past_tokens(context_.inputs, b);
    for (int64_t s = 0; s < layout_.tokens; ++s)
      read_head(part, b, s, key_head, rows + (first + s) * width);
  }

 private:
  const kernels::CacheKernels& kernels_;
  const AttentionLayout& layout_;
  const StepContext& context_;
};

class CachedAttentionKernel : public Kernel {
 public:
  using enum CachedAttention::Input;
  Status run(const StepContext& context) const noexcept final {
    const Status status = layout_.check(context.inputs);
    if (!status.ok()) return status;
    const AttentionOperands operands(kernels_, layout_, context);
    const int64_t key_heads = layout_.op.key_heads;
    const bool is_in_place =
        layout_.has(kPastKeys) && context.inputs[kPastKeys] == context.outputs[kKeys];
    const int64_t rows = is_in_place ? layout_.tokens : layout_.capacity;
    share(context, 2 * layout_.batch * key_heads, static_cast<double>(rows * layout_.width),
          [&](int64_t i, std::byte*) {
            operands.fill_cache(i % 2 == 0 ? kKeys : kValues, i / 2 / key_heads, i / 2 % key_heads);
          });
    attend(context, operands);
    return {};
  }

 protected:
  CachedAttentionKernel(const Target& target, const AttentionLayout& layout)
      : layout_(layout),
        kernels_(target.kernels<kernels::CacheKernels>()),
        width_(static_cast<size_t>(layout.width)) {}

  virtual void attend(const StepContext& context,
                      const AttentionOperands& operands) const noexcept = 0;

  /// Calls `body(i, scratch)` for `count` jobs, which each take about `cycles`.
  template <typename Body>
  static void share(const StepContext& context, int64_t count, double cycles,
                    const Body& body) noexcept {
    const auto jobs = static_cast<size_t>(count);
    const size_t tasks = std::min(
        jobs, task_count(cycles * static_cast<double>(count), context.scheduler->workers()));
    parallel_for(*context.scheduler, tasks, [&](size_t task, int worker) {
      // Each task takes jobs from all along the list, since later tokens see more keys.
      for (size_t i = task; i < jobs; i += tasks)
        body(static_cast<int64_t>(i), context.scratch(worker));
    });
  }

  AttentionLayout layout_;
  const kernels::CacheKernels& kernels_;
  size_t width_;
};

void transpose_floats(const float* from, size_t rows, size_t columns, float* to) noexcept {
  constexpr int64_t kSize = sizeof(float);
  const auto height = static_cast<int64_t>(rows);
  const auto width = static_cast<int64_t>(columns);
  const std::array<kernels::CopyLoop, 2> loops = {
      {{height, kSize, width * kSize}, {width, height * kSize, kSize}}};
  kernels::copy_loops(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from),
                      loops, kSize);
}

/// A tile takes the heads that share their keys, for some consecutive tokens.
class PromptKernel final : public CachedAttentionKernel {
 public:
  PromptKernel(const Target& target, const AttentionLayout& layout)
      : CachedAttentionKernel(target, layout),
        lanes_(kernels_.tile_queries),
        queries_at_(scratch_.reserve(width_ * lanes_ * sizeof(float))),
        output_at_(scratch_.reserve(width_ * lanes_ * sizeof(float))),
        scores_at_(scratch_.reserve(kernels::QueryTileArgs::kTileKeys * lanes_ * sizeof(float))) {}

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

 private:
  static constexpr size_t kMostLanes = 64;

  void attend(const StepContext& context,
              const AttentionOperands& operands) const noexcept override {
    const int64_t tiles = divide_up(layout_.tokens * layout_.group(), static_cast<int64_t>(lanes_));
    const int64_t key_heads = layout_.op.key_heads;
    const double cycles = 4 * static_cast<double>(layout_.capacity * layout_.width);
    share(context, layout_.batch * key_heads * tiles, cycles, [&](int64_t i, std::byte* scratch) {
      attend_tile(operands, i / tiles / key_heads, i / tiles % key_heads,
                  i % tiles * static_cast<int64_t>(lanes_), scratch);
    });
  }

  /// `first` counts through the group's heads, and then through the tokens.
  void attend_tile(const AttentionOperands& operands, int64_t b, int64_t key_head, int64_t first,
                   std::byte* scratch) const noexcept {
    const int64_t group = layout_.group();
    const size_t count = std::min(lanes_, static_cast<size_t>(layout_.tokens * group - first));
    auto* const queries = reinterpret_cast<float*>(scratch + queries_at_);
    auto* const output = reinterpret_cast<float*>(scratch + output_at_);

    std::array<int32_t, kMostLanes> begins;
    std::array<int32_t, kMostLanes> ends;
    std::array<const float*, kMostLanes> biases;
    std::array<float, kMostLanes> sinks;
    std::array<float*, kMostLanes> results;
    for (size_t lane = 0; lane < lanes_; ++lane) {
      const int64_t query = first + static_cast<int64_t>(std::min(lane, count - 1));
      const int64_t s = query / group;
      const int64_t head = key_head * group + query % group;
      operands.read_head(kQueries, b, s, head, output + lane * width_);
      const AttentionLayout::Keys keys = operands.visible_keys(b, s);
      begins[lane] = static_cast<int32_t>(keys.begin);
      ends[lane] = static_cast<int32_t>(keys.end);
      biases[lane] = operands.bias(b, s, head);
      sinks[lane] = layout_.has(kSinks) ? operands.input(kSinks)[head] : 0;
      results[lane] = operands.result(b, s, head);
    }
    transpose_floats(output, lanes_, width_, queries);
    kernels_.attend_tile({.queries = queries,
                          .width = width_,
                          .keys = operands.cache(kKeys, b, key_head),
                          .values = operands.cache(kValues, b, key_head),
                          .begins = begins.data(),
                          .ends = ends.data(),
                          .biases = layout_.has(kBias) ? biases.data() : nullptr,
                          .sinks = layout_.has(kSinks) ? sinks.data() : nullptr,
                          .softcap = layout_.op.softcap,
                          .scores = reinterpret_cast<float*>(scratch + scores_at_),
                          .output = output});
    transpose_floats(output, width_, lanes_, queries);
    for (size_t lane = 0; lane < count; ++lane)
      std::copy_n(queries + lane * width_, width_, results[lane]);
  }

  ScratchLayout scratch_;
  size_t lanes_;
  size_t queries_at_;
  size_t output_at_;
  size_t scores_at_;
};

/// Each job gives a *partial* for each head of a group: its weighted sum over one stretch of keys,
/// and then a SoftmaxSum. Stretches have one length, and are merged in order, on any number of
/// threads.
class TokenKernel final : public CachedAttentionKernel {
 public:
  TokenKernel(const Target& target, const AttentionLayout& layout)
      : CachedAttentionKernel(target, layout),
        group_(static_cast<size_t>(layout.group())),
        partial_size_(round_up(width_ + 2, kAlignment / sizeof(float))),
        queries_at_(scratch_.reserve(group_ * width_ * sizeof(float))),
        scores_at_(scratch_.reserve(group_ * kStretch * sizeof(float))) {}

  ScratchSize scratch() const noexcept override {
    const auto partials =
        static_cast<size_t>(layout_.op.heads * divide_up(layout_.capacity, kStretch));
    return {partials * partial_size_ * sizeof(float), scratch_.size()};
  }

 private:
  static constexpr int64_t kStretch = 128;

  void attend(const StepContext& context,
              const AttentionOperands& operands) const noexcept override {
    auto* const partials = reinterpret_cast<float*>(context.shared_scratch);
    for (int64_t token = 0; token < layout_.batch * layout_.tokens; ++token) {
      const int64_t b = token / layout_.tokens;
      const int64_t s = token % layout_.tokens;
      const AttentionLayout::Keys keys = operands.visible_keys(b, s);
      const int64_t stretches = divide_up(keys.end - keys.begin, kStretch);
      const auto first_of = [&](int64_t job) {
        return partials + static_cast<size_t>(job) * group_ * partial_size_;
      };
      const double cycles =
          static_cast<double>(divide_up(keys.end - keys.begin, stretches) * layout_.width);
      share(context, layout_.op.key_heads * stretches, cycles,
            [&](int64_t job, std::byte* scratch) {
              const int64_t begin = keys.begin + job % stretches * kStretch;
              attend_stretch(operands, b, s, job / stretches,
                             {begin, std::min(begin + kStretch, keys.end)}, first_of(job), scratch);
            });
      for (int64_t head = 0; head < layout_.op.heads; ++head) {
        const float sink = layout_.has(kSinks) ? operands.input(kSinks)[head]
                                               : -std::numeric_limits<float>::infinity();
        merge(first_of(head / layout_.group() * stretches) +
                  static_cast<size_t>(head) % group_ * partial_size_,
              static_cast<size_t>(stretches), sink, operands.result(b, s, head));
      }
    }
  }

  void attend_stretch(const AttentionOperands& operands, int64_t b, int64_t s, int64_t key_head,
                      AttentionLayout::Keys keys, float* partials,
                      std::byte* scratch) const noexcept {
    auto* const queries = reinterpret_cast<float*>(scratch + queries_at_);
    auto* const scores = reinterpret_cast<float*>(scratch + scores_at_);
    const auto head_of = [&](size_t i) {
      return key_head * layout_.group() + static_cast<int64_t>(i);
    };
    const auto cache = [&](CachedAttention::Input part) {
      return operands.cache(part, b, key_head) + keys.begin * layout_.width;
    };
    const auto length = static_cast<size_t>(keys.end - keys.begin);
    for (size_t i = 0; i < group_; ++i)
      operands.read_head(kQueries, b, s, head_of(i), queries + i * width_);
    kernels_.score(
        {queries, width_, group_, cache(kKeys), width_, length, width_, scores, kStretch});
    for (size_t i = 0; i < group_; ++i) {
      const float* const bias = operands.bias(b, s, head_of(i));
      const kernels::SoftmaxSum sum =
          kernels_.exponentiate(scores + i * kStretch, length, layout_.op.softcap,
                                bias != nullptr ? bias + keys.begin : nullptr);
      partials[i * partial_size_ + width_] = sum.peak;
      partials[i * partial_size_ + width_ + 1] = sum.total;
    }
    kernels_.mix({scores, kStretch, group_, cache(kValues), width_, length, width_, partials,
                  partial_size_});
  }

  void merge(const float* first, size_t stretches, float sink,
             float* __restrict result) const noexcept {
    const auto partial = [&](size_t i) { return first + i * group_ * partial_size_; };
    float peak = sink;
    for (size_t i = 0; i < stretches; ++i) peak = std::max(peak, partial(i)[width_]);
    float total = std::exp(sink - peak);
    std::fill_n(result, width_, 0.0F);
    for (size_t i = 0; i < stretches; ++i) {
      const float decay = std::exp(partial(i)[width_] - peak);
      total += decay * partial(i)[width_ + 1];
      for (size_t d = 0; d < width_; ++d) result[d] += decay * partial(i)[d];
    }
    for (size_t d = 0; d < width_; ++d) result[d] /= total;
  }

  ScratchLayout scratch_;
  size_t group_;
  size_t partial_size_;
  size_t queries_at_;
  size_t scores_at_;
};

bool covers_cached_attention(const Graph& /*graph*/, const Node& node) {
  return node.op.is<CachedAttention>();
}

Refusal refuse_cached_attention(const Graph& graph, const Node& node) {
  if (graph.info(node.outputs[0]).shape.element_count() == 0) return "it has no new tokens";
  return std::nullopt;
}

Step make_cached_attention_step(StepBuilder& builder, NodeId id) {
  using enum CachedAttention::Input;
  const Node& node = builder.node(id);
  Step step{.name = "cached attention", .inputs = node.inputs, .outputs = node.outputs};
  step.inputs.resize(CachedAttention::kInputCount, TensorId::none);
  builder.claim(step, id);
  for (const auto& [past, present] :
       {std::pair(kPastKeys, kKeys), std::pair(kPastValues, kValues)}) {
    if (step.inputs[past] == TensorId::none) continue;
    step.updates.push_back({step.inputs[past], step.outputs[present]});
  }
  set_kernel(
      step, builder.graph(),
      [&node, target = Target(builder)](const Shapes& shapes) -> std::shared_ptr<const Kernel> {
        const AttentionLayout layout(node.op.get<CachedAttention>(),
                                     NodeOperands(shapes, node).view());
        const auto queries = static_cast<size_t>(layout.tokens * layout.group());
        if (layout.tokens > 1 &&
            4 * queries > target.kernels<kernels::CacheKernels>().tile_queries) {
          return std::make_shared<PromptKernel>(target, layout);
        }
        return std::make_shared<TokenKernel>(target, layout);
      });
  return step;
}

}  // namespace

extern const StepMaker cached_attention_step = {.covers = covers_cached_attention,
                                                .refuse = refuse_cached_attention,
                                                .make = make_cached_attention_step,
                                                .takes_empty_operands = true};

}  // namespace ferrule::cpu
