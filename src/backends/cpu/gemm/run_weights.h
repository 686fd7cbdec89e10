// Fits integer weights to the limits of kernels::GemmRuns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/gemm/gemm.h"

namespace ferrule::cpu {

/// One panel's weights less their zero point, as [segment][group][column][value in the group].
struct WideWeights {
  static constexpr size_t kGroup = 4;

  std::vector<int16_t> values;
  /// A multiple of 4.
  size_t columns = 0;
  size_t segment_groups = 0;

  size_t group_values() const noexcept { return columns * kGroup; }
  size_t groups() const noexcept { return values.size() / group_values(); }
};

/// The same weights as bytes, followed by a group for each spill.
struct RunWeights {
  std::vector<int8_t> values;
  std::vector<kernels::GemmRuns::Spill> spills;
};

RunWeights fit_to_runs(WideWeights weights, size_t run_groups);

/// The groups in a run with which weights like `samples` are multiplied fastest; 0 if they spill so
/// much that widening them is faster.
size_t choose_run_groups(std::span<const WideWeights> samples);

}  // namespace ferrule::cpu
