#include "backends/cpu/gemm/run_weights.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/cpu/core/tasks.h"

namespace ferrule::cpu {
namespace {

using kernels::GemmRuns;

/// The values of four columns in one group. The compiler vectorizes loops of a fixed length.
constexpr size_t kBlock = 16;

/// `groups` blocks that lie `stride` values apart, and so meet in the sums of one run.
struct RunBlocks {
  size_t first;
  size_t groups;
  size_t stride;
};

/// Copies the weights, and returns whether they are surely within the limits.
bool copy_if_small(const int16_t* from, int8_t* to, RunBlocks run) {
  std::array<int16_t, kBlock> totals{};
  std::array<int16_t, kBlock> peaks{};
  for (size_t group = 0, at = run.first; group < run.groups; ++group, at += run.stride) {
    std::array<int8_t, kBlock> bytes{};
    for (size_t i = 0; i < kBlock; ++i) {
      const int16_t magnitude = std::max(from[at + i], static_cast<int16_t>(-from[at + i]));
      totals[i] = static_cast<int16_t>(totals[i] + magnitude);
      peaks[i] = std::max(peaks[i], magnitude);
      bytes[i] = static_cast<int8_t>(from[at + i]);
    }
    std::ranges::copy(bytes, to + at);
  }
  bool fits = true;
  for (size_t i = 0; i < kBlock; i += 2) {
    fits &= totals[i] + totals[i + 1] <= GemmRuns::kRunLimit;
  }
  return fits && std::ranges::max(peaks) <= GemmRuns::kPairLimit / 2;
}

/// Moves as much of a pair of weights from `rest` to `to` as the limits and `budget` allow.
void take_pair(int16_t* rest, int8_t* to, int& budget) {
  int sum = 0;
  for (size_t i = 0; i < 2; ++i) {
    const int low = std::max({-budget, -GemmRuns::kPairLimit - sum, INT8_MIN});
    const int high = std::min({budget, GemmRuns::kPairLimit - sum, INT8_MAX});
    const int taken = std::clamp<int>(rest[i], low, high);
    to[i] = static_cast<int8_t>(taken);
    rest[i] = static_cast<int16_t>(rest[i] - taken);
    sum += taken;
    budget -= std::abs(taken);
  }
}

/// Leaves in `rest` what does not fit.
void take_run(int16_t* rest, int8_t* to, RunBlocks run) {
  if (copy_if_small(rest, to, run)) {
    for (size_t group = 0; group < run.groups; ++group) {
      std::fill_n(rest + run.first + group * run.stride, kBlock, 0);
    }
    return;
  }
  for (size_t pair = run.first; pair < run.first + kBlock; pair += 2) {
    int budget = GemmRuns::kRunLimit;
    for (size_t group = 0, at = pair; group < run.groups; ++group, at += run.stride) {
      take_pair(rest + at, to + at, budget);
    }
  }
}

void spill(WideWeights& rest, RunWeights& fitted) {
  const size_t size = rest.group_values();
  const std::vector<int16_t> zeros(size);
  for (size_t group = 0; group < rest.groups(); ++group) {
    int16_t* const values = rest.values.data() + group * size;
    while (!std::equal(zeros.begin(), zeros.end(), values)) {
      fitted.spills.push_back(
          {static_cast<uint32_t>(group / rest.segment_groups),
           static_cast<uint32_t>(group % rest.segment_groups * WideWeights::kGroup)});
      fitted.values.resize(fitted.values.size() + size);
      for (size_t first = 0; first < size; first += kBlock) {
        take_run(values, &*(fitted.values.end() - static_cast<ptrdiff_t>(size)), {first, 1, size});
      }
    }
  }
}

}  // namespace

RunWeights fit_to_runs(WideWeights weights, size_t run_groups) {
  const size_t size = weights.group_values();
  RunWeights fitted{std::vector<int8_t>(weights.values.size())};
  for (size_t group = 0; group < weights.groups();) {
    const size_t count =
        std::min(run_groups, weights.segment_groups - group % weights.segment_groups);
    for (size_t first = group * size; first < (group + 1) * size; first += kBlock) {
      take_run(weights.values.data(), fitted.values.data(), {first, count, size});
    }
    group += count;
  }
  spill(weights, fitted);
  return fitted;
}

size_t choose_run_groups(std::span<const WideWeights> samples) {
  // Costs count multiplications. A group takes two as int16, and so does a spill.
  constexpr size_t kWideCost = 2;
  size_t least = 0;
  for (const WideWeights& sample : samples) least += kWideCost * sample.groups();
  size_t best = 0;
  for (const size_t run_groups : {2, 3, 4, 6, 8, 12, 16}) {
    size_t cost = 0;
    for (const WideWeights& sample : samples) {
      const size_t runs =
          sample.groups() / sample.segment_groups * divide_up(sample.segment_groups, run_groups);
      cost += sample.groups() + runs + kWideCost * fit_to_runs(sample, run_groups).spills.size();
    }
    if (cost >= least) break;
    least = cost;
    best = run_groups;
  }
  return best;
}

}  // namespace ferrule::cpu
