#include "backends/cpu/elementwise/estimate.h"

#include <cstring>
#include <numeric>

namespace ferrule::cpu {
namespace {

constexpr size_t kByteValues = 256;
constexpr size_t kPairs = kByteValues * kByteValues;

/// The results for every pair of bytes.
void tabulate(const BinaryMap& map, AlignedBuffer& results) {
  AlignedBuffer bytes(kByteValues);
  std::iota(bytes.as<uint8_t>(), bytes.as<uint8_t>() + kByteValues, uint8_t{0});
  map({.left = {bytes.data(), 1, true},
       .right = {bytes.data()},
       .output = results.data(),
       .output_stride = kByteValues,
       .rows = kByteValues,
       .columns = kByteValues});
}

}  // namespace

void prefer_estimate(BinaryMap& map, size_t elements) {
  if (map.estimate == nullptr || elements < kPairs / 16) return;
  AlignedBuffer exact(kPairs);
  AlignedBuffer estimated(kPairs);
  tabulate(map, exact);
  // About one map in three has a pair that falls so near a tie that the estimate rounds it the
  // other way. Moving all estimates by the last bit of a float mostly cures that.
  for (const float nudge : {0.0F, 0x1p-17F, -0x1p-17F, 0x1p-19F, -0x1p-19F, 0x1p-16F, -0x1p-16F}) {
    BinaryMap candidate = map;
    candidate.function = map.estimate;
    candidate.params.nudge = nudge;
    tabulate(candidate, estimated);
    if (std::memcmp(exact.data(), estimated.data(), kPairs) != 0) continue;
    map = std::move(candidate);
    return;
  }
}

}  // namespace ferrule::cpu
