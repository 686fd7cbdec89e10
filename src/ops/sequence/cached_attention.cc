#include "ops/sequence/cached_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"

namespace ferrule::ops {
namespace {

int64_t integer_in(AttentionLayout::Data data, CachedAttention::Input input, int64_t at) noexcept {
  using enum CachedAttention::Input;
  return input == kPositions ? reinterpret_cast<const int64_t*>(data[input])[at]
                             : reinterpret_cast<const int32_t*>(data[input])[at];
}

int64_t head_width(const CachedAttention& op, const Operands& operands) noexcept {
  using enum CachedAttention::Input;
  return operands.input(kQueries).shape[2] /
         (op.heads + (operands.has_input(kKeys) ? 0 : 2 * op.key_heads));
}

void check_attention_types(const InferContext& context) {
  using enum CachedAttention::Input;
  for (size_t i = 0; i < CachedAttention::kInputCount; ++i) {
    const bool is_length = i == kLastTokens || i == kTotal;
    const DType wanted = is_length ? DType::int32 : i == kPositions ? DType::int64 : DType::float32;
    if (context.has_input(i) ? context.input(i).dtype != wanted : is_length) refuse_types(context);
  }
  for (const TensorInfo* output : context.outputs) {
    if (output->dtype != DType::float32) refuse_types(context);
  }
}

/// Two inputs that come together or not at all.
void expect_pair(const InferContext& context, size_t first, std::string_view names,
                 const Index& wanted) {
  if (!context.has_input(first) && !context.has_input(first + 1)) return;
  const auto fits = [&](size_t i) {
    return context.has_input(i) && context.input(i).shape.extents() == wanted;
  };
  if (fits(first) && fits(first + 1)) return;
  const auto shown = [&](size_t i) {
    return context.has_input(i) ? to_string(context.input(i).shape) : "none";
  };
  fail(ErrorCode::invalid_model, "its {} are {} and {}, and must both be {}", names, shown(first),
       shown(first + 1), to_string(wanted));
}

int64_t dimension_or_zero(const Operands& operands, size_t input, int axis) {
  const bool exists = operands.has_input(input) && axis < operands.input(input).shape.rank();
  return exists ? operands.input(input).shape[axis] : 0;
}

void check_small_inputs(const CachedAttention& op, const InferContext& context, int64_t total) {
  using enum CachedAttention::Input;
  const Shape& queries = context.input(kQueries).shape;
  const auto expect = [&](size_t i, std::string_view name, const auto& fits) {
    if (!context.has_input(i) || fits(context.input(i).shape)) return;
    fail(ErrorCode::invalid_model, "its {} {} do not fit its queries {} and the total length {}",
         name, to_string(context.input(i).shape), to_string(queries), total);
  };
  expect(kLastTokens, "lengths",
         [&](const Shape& shape) { return shape.element_count() == queries[0]; });
  expect(kSinks, "sinks", [&](const Shape& shape) { return shape.element_count() == op.heads; });
  expect(kPositions, "positions",
         [&](const Shape& shape) { return shape == Shape{queries[0], queries[1]}; });
  expect(kCosines, "cosines",
         [&](const Shape& shape) { return 2 * shape[1] <= head_width(op, context); });
  expect(kBias, "biases", [&](const Shape& shape) {
    return shape.rank() == 4 && (shape[0] == 1 || shape[0] == queries[0]) &&
           (shape[1] == 1 || shape[1] == op.heads) && shape[2] == queries[1] && shape[3] >= total;
  });
}

/// A value, and how far a kernel's may be from it.
struct Bounded {
  double value = 0;
  double error = 0;
};

/// The loops of evaluate() and of bound(), which gives the `errors`.
class Attender {
  using enum CachedAttention::Input;

 public:
  Attender(const CachedAttention& op, const EvalContext& context, const BoundContext* errors,
           std::byte* scratch) noexcept
      : layout_(op, context),
        context_(context),
        errors_(errors),
        query_(reinterpret_cast<Bounded*>(scratch)),
        weights_(query_ + layout_.width) {}

  void run() const noexcept {
    for (int64_t b = 0; b < layout_.batch; ++b) {
      for (int64_t head = 0; head < layout_.op.key_heads; ++head) {
        fill_cache(kKeys, kPastKeys, b, head);
        fill_cache(kValues, kPastValues, b, head);
      }
      for (int64_t i = 0; i < layout_.tokens * layout_.op.heads; ++i) {
        attend(b, i / layout_.op.heads, i % layout_.op.heads);
      }
    }
  }

 private:
  Bounded read(size_t input, int64_t at) const noexcept {
    return {context_.in<float>(input)[at],
            errors_ != nullptr ? errors_->input_error(input, at) : 0};
  }
  /// The keys' and the values' caches are the outputs with the numbers of those inputs.
  Bounded read_cache(size_t part, int64_t at) const noexcept {
    return {context_.out<float>(part)[at],
            errors_ != nullptr ? errors_->output_errors[part][at] : 0};
  }
  void write(size_t output, int64_t at, Bounded result) const noexcept {
    if (errors_ != nullptr) {
      errors_->output_errors[output][at] = stored_bound(result.error);
    } else {
      context_.out<float>(output)[at] = static_cast<float>(result.value);
    }
  }

  /// Value `d` of one head of a new token.
  Bounded rotated(CachedAttention::Input part, int64_t b, int64_t s, int64_t head,
                  int64_t d) const noexcept {
    const int64_t start = layout_.head_at(part, b, s, head);
    const int64_t pairs = part == kValues ? 0 : layout_.rotated_pairs;
    const Bounded own = read(layout_.holder(part), start + d);
    if (d >= 2 * pairs) return own;
    const bool is_interleaved = layout_.op.is_interleaved;
    const bool is_second = is_interleaved ? d % 2 == 1 : d >= pairs;
    const int64_t distance = is_interleaved ? 1 : pairs;
    const Bounded other =
        read(layout_.holder(part), start + d + (is_second ? -distance : distance));
    const int64_t angle =
        layout_.position(context_.input_data, b, s) * pairs + (is_interleaved ? d / 2 : d % pairs);
    const Bounded cosine = read(kCosines, angle);
    const Bounded sine = read(kSines, angle);
    const double first = own.value * cosine.value;
    const double second = other.value * sine.value;
    return {is_second ? first + second : first - second,
            rounded_bound(std::abs(first) + std::abs(second),
                          product_error(own.value, own.error, cosine.value, cosine.error) +
                              product_error(other.value, other.error, sine.value, sine.error),
                          2 * kRoundingError)};
  }

  void fill_cache(CachedAttention::Input part, size_t past, int64_t b,
                  int64_t head) const noexcept {
    const int64_t first_new = layout_.past_tokens(context_.input_data, b);
    const int64_t past_start =
        (b * layout_.op.key_heads + head) * layout_.past_capacity * layout_.width;
    for (int64_t at = 0; at < layout_.capacity * layout_.width; ++at) {
      const int64_t row = at / layout_.width;
      const bool is_new = row >= first_new && row < first_new + layout_.tokens;
      write(part, layout_.cache_at(b, head) + at,
            is_new ? rotated(part, b, row - first_new, head, at % layout_.width)
            : row < layout_.past_capacity ? read(past, past_start + at)
                                          : Bounded());
    }
  }

  double sum_error(int64_t terms) const noexcept {
    return errors_ != nullptr ? errors_->sum_error(terms) : 0;
  }

  /// That of `query_` with the key that starts at `key_at`.
  Bounded score(int64_t key_at, int64_t bias_at) const noexcept {
    Bounded sum;
    double magnitude = 0;
    for (int64_t d = 0; d < layout_.width; ++d) {
      const Bounded key = read_cache(kKeys, key_at + d);
      sum.value += query_[d].value * key.value;
      magnitude += std::abs(query_[d].value * key.value);
      sum.error += product_error(query_[d].value, query_[d].error, key.value, key.error);
    }
    sum = {sum.value * layout_.scale,
           std::abs(layout_.scale) *
               rounded_bound(magnitude, sum.error, sum_error(layout_.width + 1))};
    if (const double cap = layout_.op.softcap; cap > 0) {
      sum.value = cap * std::tanh(sum.value / cap);
      sum.error = rounded_bound(sum.value, sum.error, kPolynomialError + 2 * kRoundingError);
    }
    if (!layout_.has(kBias)) return sum;
    const Bounded bias = read(kBias, bias_at);
    return {sum.value + bias.value,
            rounded_bound(sum.value + bias.value, sum.error + bias.error, kRoundingError)};
  }

  /// Turns the first `count` of `weights_` from scores into their softmax. Returns the relative
  /// error of its divisor.
  double normalize(int64_t count) const noexcept {
    // A running softmax scales its earlier terms by an exponential for each block of keys.
    constexpr int64_t kFewestKeysInBlock = 32;
    const double exponentials =
        kPolynomialError * (static_cast<double>(count) / kFewestKeysInBlock + 3);
    const std::span weights(weights_, static_cast<size_t>(count));
    const double peak = std::ranges::max(weights, {}, &Bounded::value).value;
    double total = 0;
    for (const Bounded score : weights) total += std::exp(score.value - peak);
    double moved = sum_error(count);
    for (Bounded& weight : weights) {
      const double exponent = weight.value - peak;
      const double most =
          std::exp(exponent + weight.error - kRoundingError * exponent + exponentials);
      weight.value = std::exp(exponent) / total;
      weight.error = (std::isinf(exponent) ? 0 : most / total - weight.value) + kUnderflowError;
      moved += weight.error;
    }
    return moved < 1 ? moved / (1 - moved) : std::numeric_limits<double>::infinity();
  }

  void attend(int64_t b, int64_t s, int64_t head) const noexcept {
    const auto [begin, end] = layout_.visible_keys(context_.input_data, b, s);
    const int64_t width = layout_.width;
    const int64_t start = layout_.cache_at(b, head / layout_.group()) + begin * width;
    const int64_t count = end - begin;
    for (int64_t d = 0; d < width; ++d) query_[d] = rotated(kQueries, b, s, head, d);
    for (int64_t k = 0; k < count; ++k)
      weights_[k] = score(start + k * width, layout_.bias_at(b, s, head) + begin + k);
    if (layout_.has(kSinks)) weights_[count] = read(kSinks, head);
    const double divisor_error = normalize(count + (layout_.has(kSinks) ? 1 : 0));
    for (int64_t d = 0; d < width; ++d) {
      Bounded sum;
      double magnitude = 0;
      for (int64_t k = 0; k < count; ++k) {
        const Bounded value = read_cache(kValues, start + k * width + d);
        sum.value += weights_[k].value * value.value;
        magnitude += std::abs(weights_[k].value * value.value);
        sum.error += product_error(weights_[k].value, weights_[k].error, value.value, value.error);
      }
      const double summed = rounded_bound(magnitude, sum.error, sum_error(count + 2));
      sum.error = rounded_bound(sum.value, summed, divisor_error);
      write(0, ((b * layout_.tokens + s) * layout_.op.heads + head) * width + d, sum);
    }
  }

  AttentionLayout layout_;
  const EvalContext& context_;
  const BoundContext* errors_;
  Bounded* query_;
  Bounded* weights_;
};

}  // namespace

AttentionLayout::AttentionLayout(const CachedAttention& attention,
                                 const Operands& operands) noexcept
    : op(attention),
      batch(operands.input(kQueries).shape[0]),
      tokens(operands.input(kQueries).shape[1]),
      width(head_width(op, operands)),
      past_capacity(dimension_or_zero(operands, kPastKeys, 2)),
      capacity(operands.output(1).shape[2]),
      rotated_pairs(dimension_or_zero(operands, kCosines, 1)),
      scale(op.scale != 0 ? op.scale : 1 / std::sqrt(static_cast<float>(width))),
      positions_(dimension_or_zero(operands, kCosines, 0)) {
  for (size_t i = 0; i < CachedAttention::kInputCount; ++i)
    given_ |= operands.has_input(i) ? 1U << i : 0;
  if (has(kBias)) bias_ = operands.input(kBias).shape;
}

Status AttentionLayout::check(Data data) const noexcept {
  const int64_t total = integer_in(data, kTotal, 0);
  if (total < tokens || total > capacity || (has(kBias) && total > bias_[3]))
    return {"the total length does not fit the cache", total};
  if (op.evicts && total > past_capacity) {
    return {"evicting from a cache is not implemented; give it a past with room for all the tokens",
            total, ErrorCode::unsupported};
  }
  for (int64_t b = 0; b < batch && tokens > 0; ++b) {
    const int64_t last = integer_in(data, kLastTokens, b);
    if (last < 0 || last >= total || past_tokens(data, b) < 0 ||
        past_tokens(data, b) > past_capacity) {
      return {"a sequence's length does not fit its past, its new tokens and the total", last + 1};
    }
    for (int64_t s = 0; s < tokens && has(kCosines); ++s) {
      const int64_t row = position(data, b, s);
      if (row < 0 || row >= positions_)
        return {"a position is outside the rotary embedding's table", row};
    }
  }
  return {};
}

int64_t AttentionLayout::past_tokens(Data data, int64_t b) const noexcept {
  return integer_in(data, kTotal, 0) == tokens ? 0 : integer_in(data, kLastTokens, b) + 1 - tokens;
}

AttentionLayout::Keys AttentionLayout::visible_keys(Data data, int64_t b,
                                                    int64_t s) const noexcept {
  const int64_t last = integer_in(data, kLastTokens, b);
  if (!op.is_causal) return {0, last + 1};
  const int64_t end = std::min(past_tokens(data, b) + s, last) + 1;
  return {op.window > 0 ? std::max<int64_t>(end - op.window, 0) : 0, end};
}

int64_t AttentionLayout::position(Data data, int64_t b, int64_t s) const noexcept {
  if (!has(kPositions)) return past_tokens(data, b) + s;
  if (integer_in(data, kTotal, 0) != tokens) return integer_in(data, kPositions, b * tokens + s);
  return std::min(integer_in(data, kPositions, 0), positions_) + s;
}

int64_t AttentionLayout::head_at(Input part, int64_t b, int64_t s, int64_t head) const noexcept {
  const int64_t token = b * tokens + s;
  if (has(kKeys)) return (token * (part == kQueries ? op.heads : op.key_heads) + head) * width;
  const int64_t before = part == kQueries ? 0 : op.heads + (part == kValues ? op.key_heads : 0);
  return (token * (op.heads + 2 * op.key_heads) + before + head) * width;
}

int64_t AttentionLayout::bias_at(int64_t b, int64_t s, int64_t head) const noexcept {
  if (!has(kBias)) return 0;
  return ((b % bias_[0] * bias_[1] + head % bias_[1]) * tokens + s) * bias_[3];
}

void CachedAttention::list_attributes(Attributes& list) const {
  list.add("heads", heads);
  list.add("key_heads", key_heads);
  list.add("scale", scale);
  list.add("softcap", softcap);
  list.add("is_causal", is_causal);
  list.add("window", window);
  list.add("is_interleaved", is_interleaved);
  list.add("evicts", evicts);
}

void CachedAttention::infer(InferContext& context) const {
  constexpr int64_t kMostHeads = 1 << 20;
  context.expect_operands(1, kInputCount - 1, 3);
  check_attention_types(context);
  const Shape& queries = context.input(kQueries).shape;
  if (key_heads < 1 || heads < key_heads || heads > kMostHeads || heads % key_heads != 0) {
    fail(ErrorCode::invalid_model, "its {} heads cannot share {} heads of keys", heads, key_heads);
  }
  const int64_t width = queries.rank() == 3 ? head_width(*this, context) : 0;
  if (width == 0 ||
      queries[2] != width * (heads + (context.has_input(kKeys) ? 0 : 2 * key_heads))) {
    fail(ErrorCode::invalid_model, "its queries {} cannot be split into {} heads",
         to_string(queries), heads);
  }
  const int64_t past = dimension_or_zero(context, kPastKeys, 2);
  expect_pair(context, kKeys, "keys and values", {queries[0], queries[1], key_heads * width});
  expect_pair(context, kPastKeys, "past keys and values", {queries[0], key_heads, past, width});
  expect_pair(context, kCosines, "cosines and sines",
              {dimension_or_zero(context, kCosines, 0), dimension_or_zero(context, kCosines, 1)});
  const std::vector<int64_t> total = context.known_integers(kTotal);
  if (total.size() != 1 || total[0] < queries[1]) {
    fail(ErrorCode::invalid_model,
         "its total length must be one number, no less than its {} new tokens", queries[1]);
  }
  check_small_inputs(*this, context, total[0]);
  context.output_shapes[0] = {queries[0], queries[1], heads * width};
  context.output_shapes[1] =
      context.output_shapes[2] = {queries[0], key_heads, std::max(past, total[0]), width};
}

Status CachedAttention::evaluate(const EvalContext& context) const noexcept {
  const Status status = AttentionLayout(*this, context).check(context.input_data);
  if (status.ok()) Attender(*this, context, nullptr, context.scratch).run();
  return status;
}

void CachedAttention::bound(const BoundContext& context) const {
  std::vector<Bounded> scratch(scratch_bytes(context) / sizeof(Bounded));
  Attender(*this, context, &context, reinterpret_cast<std::byte*>(scratch.data())).run();
}

/// It counts the whole cache, whose filled part only the run can tell.
int64_t CachedAttention::macs(const Operands& operands) const {
  return checked_multiply(2 * operands.output().shape.element_count(), operands.output(1).shape[2])
      .value_or(std::numeric_limits<int64_t>::max());
}

size_t CachedAttention::scratch_bytes(const Operands& operands) const {
  const Shape& cache = operands.output(1).shape;
  return cache.element_count() == 0
             ? 0
             : static_cast<size_t>(cache[2] + cache[3] + 1) * sizeof(Bounded);
}

}  // namespace ferrule::ops
