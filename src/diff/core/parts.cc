#include "diff/core/parts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <span>

#include "tensor/convert.h"

namespace ferrule::verify {
namespace {

/// Joined results whose peaks are within this factor are one part. As float32 spans 2^277, that
/// also keeps the number of parts within a byte.
constexpr double kSimilarPeaks = 4;
/// Fewer elements than this can all be near zero by chance, so their peak says nothing of a scale.
constexpr int64_t kLeastElements = 3;
/// Without a join in the graph to go by, the mean of each large slice must be this many times the
/// peak of the others.
constexpr double kClearGap = 16;
/// And one in this many slices must be small, since a few dead channels make no part.
constexpr size_t kSmallShare = 8;
/// In a vector, N values are a gap G below all others with a chance of about G^-N. They make a part
/// if these are the odds against it.
constexpr double kOddsAgainstChance = 65536;
/// Masks add -10000 or less.
constexpr float kMasked = -5000;

double magnitude_of(float value) { return std::isfinite(value) ? std::abs(value) : 0; }

bool has_mask(std::span<const float> values) {
  double rest = 0;
  bool is_masked = false;
  for (const float value : values) {
    is_masked |= value <= kMasked;
    if (value > kMasked) rest = std::max(rest, magnitude_of(value));
  }
  return is_masked && rest > 0 && rest * kClearGap < -kMasked;
}

/// By index of an axis with that dimension and stride, whether it is among those with far smaller
/// values than the others. Empty when there is no such gap.
std::vector<bool> find_small_slices(std::span<const float> values, size_t dimension,
                                    size_t stride) {
  std::vector<double> peaks(dimension);
  std::vector<double> sums(dimension);
  for (size_t start = 0; start < values.size(); start += stride) {
    const size_t slice = start / stride % dimension;
    for (const float value : values.subspan(start, stride)) {
      peaks[slice] = std::max(peaks[slice], magnitude_of(value));
      sums[slice] += magnitude_of(value);
    }
  }
  std::vector<size_t> order(dimension);
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::sort(order, std::greater(), [&](size_t slice) { return peaks[slice]; });
  const double size = static_cast<double>(values.size()) / static_cast<double>(dimension);
  std::vector<bool> is_small(dimension, true);
  double least_mean = peaks[order[0]];
  const size_t most_large = dimension - (dimension + kSmallShare - 1) / kSmallShare;
  for (size_t i = 0; i < most_large && peaks[order[i + 1]] > 0; ++i) {
    is_small[order[i]] = false;
    least_mean = std::min(least_mean, sums[order[i]] / size);
    if (least_mean >= kClearGap * peaks[order[i + 1]]) return is_small;
  }
  return {};
}

/// For a vector, such as a regression head's, where each element is a quantity of its own: the
/// magnitude up to which its elements are far smaller than the others. 0 when there is no such gap.
double find_small_magnitude(std::span<const float> values) {
  std::vector<double> magnitudes;
  for (const float value : values) {
    if (magnitude_of(value) > 0) magnitudes.push_back(magnitude_of(value));
  }
  std::ranges::sort(magnitudes);
  // One small value is no part: the likeliest class of a log-softmax is as near to 0 as it likes.
  const size_t fewest = std::max<size_t>(2, (values.size() + kSmallShare - 1) / kSmallShare);
  for (size_t small = magnitudes.size(); small-- > fewest;) {
    const double gap =
        std::max(kClearGap, std::pow(kOddsAgainstChance, 1.0 / static_cast<double>(small)));
    if (magnitudes[small] >= gap * magnitudes[small - 1]) return magnitudes[small - 1];
  }
  return 0;
}

}  // namespace

Parts::Parts(const Labels& labels, const Tensor& value) {
  if (value.info().is_quantized()) step_ = value.quantization().scale();
  std::optional<Tensor> converted;
  if (value.dtype() != DType::float32) converted = dequantize(value);
  const std::span<const float> all = (converted ? *converted : value).values<float>();
  std::vector<float> unmasked;
  if (has_mask(all)) {
    unmasked.assign(all.begin(), all.end());
    std::ranges::replace_if(unmasked, [](float x) { return x <= kMasked; }, 0.0F);
  }
  const std::span<const float> values = unmasked.empty() ? all : std::span<const float>(unmasked);
  for (const float x : values) peak_ = std::max(peak_, magnitude_of(x));
  const bool has_probabilities = labels.has(Labels::kScores) || labels.has(Labels::kDistribution);
  parts_.push_back({peak_, labels.each.empty() && has_probabilities});

  if (labels.each.size() == values.size()) group_by_label(labels, values);
  // Probabilities have one scale, however unevenly they are spread.
  if (count() == 1 && !has_probabilities) {
    split_along_an_axis(value.shape(), values);
  }
  if (!unmasked.empty()) add_part(all, [&](size_t i) { return all[i] <= kMasked; });
}

void Parts::group_by_label(const Labels& labels, std::span<const float> values) {
  struct Joined {
    double peak = 0;
    int64_t elements = 0;
    uint8_t part = 0;
  };
  std::map<int32_t, Joined> joined;
  for (size_t i = 0; i < values.size(); ++i) {
    Joined& own = joined[labels.each[i]];
    own.peak = std::max(own.peak, magnitude_of(values[i]));
    ++own.elements;
  }
  std::vector<Joined*> by_peak;
  for (auto& [label, own] : joined) {
    const bool has_scale = own.elements >= kLeastElements || label == Labels::kDistribution;
    if (label != Labels::kScores && own.peak > 0 && has_scale) by_peak.push_back(&own);
  }
  std::ranges::sort(by_peak, std::greater(), &Joined::peak);
  for (Joined* own : by_peak) {
    if (own->peak * kSimilarPeaks < parts_.back().peak) parts_.push_back({own->peak});
    own->part = static_cast<uint8_t>(count() - 1);
  }
  if (const auto scores = joined.find(Labels::kScores); scores != joined.end()) {
    scores->second.part = static_cast<uint8_t>(count());
    parts_.push_back({scores->second.peak, true});
  }
  if (count() == 1) return;
  for (const int32_t label : labels.each) members_.push_back(joined[label].part);
}

void Parts::split_along_an_axis(const Shape& shape, std::span<const float> values) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 2 || shape.element_count() < kLeastElements * shape[axis]) continue;
    const auto stride = static_cast<size_t>(shape.product(axis + 1, shape.rank()));
    const std::vector<bool> is_small =
        find_small_slices(values, static_cast<size_t>(shape[axis]), stride);
    if (is_small.empty()) continue;
    return add_part(values, [&](size_t i) { return is_small[i / stride % is_small.size()]; });
  }
  if (shape.rank() > 2 || shape.element_count() >= kLeastElements * shape.back()) return;
  if (const double small = find_small_magnitude(values); small > 0) {
    add_part(values, [&](size_t i) { return magnitude_of(values[i]) <= small; });
  }
}

void Parts::add_part(std::span<const float> values, const std::function<bool(size_t)>& belongs) {
  members_.resize(values.size());
  Part part;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!belongs(i)) continue;
    members_[i] = static_cast<uint8_t>(count());
    part.peak = std::max(part.peak, magnitude_of(values[i]));
  }
  parts_.push_back(part);
}

std::vector<double> Parts::errors(const Tensor& expected, const Tensor& actual) const {
  const double largest = compare(expected, actual).error;
  std::vector<double> errors(count(), largest * step_);
  if (count() == 1 || std::isinf(largest)) return errors;
  std::ranges::fill(errors, 0);
  const std::vector<double> wanted = real_values(expected);
  const std::vector<double> got = real_values(actual);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    errors[of(i)] = std::max(errors[of(i)], std::abs(got[i] - wanted[i]));
  }
  return errors;
}

Tolerance Parts::tolerance(const std::function<double(const Part&)>& bound) const {
  if (members_.empty()) return {.absolute = bound(parts_[0]) / step_};
  std::vector<float> bounds;
  bounds.reserve(count());
  for (const Part& part : parts_) bounds.push_back(static_cast<float>(bound(part) / step_));
  Tolerance tolerance;
  tolerance.per_element.reserve(members_.size());
  for (const uint8_t part : members_) tolerance.per_element.push_back(bounds[part]);
  return tolerance;
}

Tolerance share_of_each_part(const Labels& labels, const Tensor& expected, double share) {
  const Parts parts(labels, expected);
  if (parts.count() == 1) return {.absolute = share * peak(expected)};
  return parts.tolerance([&](const Parts::Part& part) {
    const double least = part.holds_scores ? std::min(kLeastScoreScale, parts.peak()) : 0;
    return share * std::max({part.peak, least, parts.peak() / 100});
  });
}

}  // namespace ferrule::verify
