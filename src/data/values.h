#pragma once

#include <cstdint>

#include "ferrule/processing.h"

namespace ferrule::processing {

/// Throws `invalid_argument` unless its numbers are finite, divide, and suit so many channels.
void check_normalization(const Normalization& normalization, int64_t channels);

/// For a normalisation that has passed that check.
inline double normalized(double value, const Normalization& normalization, size_t channel) {
  const auto& [mean, stddev] = normalization;
  return (value - mean[channel % mean.size()]) / stddev[channel % stddev.size()];
}

}  // namespace ferrule::processing
