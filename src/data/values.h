// Normalisation of input values by a mean and a deviation.
#pragma once

#include <cstdint>

#include "ferrule/processing.h"

namespace ferrule::processing {

/// Throws `invalid_argument` unless the means and deviations are finite, no deviation is 0, and
/// their counts suit `channels`.
void check_normalization(const Normalization& normalization, int64_t channels);

/// For a normalisation that has passed check_normalization().
inline double normalized(double value, const Normalization& normalization, size_t channel) {
  const auto& [mean, stddev, range] = normalization;
  if (range) value = range->black + value * (range->white - range->black) / 255;
  return (value - mean[channel % mean.size()]) / stddev[channel % stddev.size()];
}

}  // namespace ferrule::processing
