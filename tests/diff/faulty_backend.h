// A backend with a planted fault, to prove that `diff` finds it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "ferrule/model.h"

namespace ferrule::testing {

enum class FaultKind : uint8_t {
  shifted_padding,
  wrong_tail_lane,
  dropped_bias,
  dropped_activation,
  dropped_term,
  wrong_rounding,
  reduced_precision,
  nan,
  unwritten_row,
  bad_fusion,
  overlapping_slots,
  unsafe_in_place,
  stale_scratch,
  write_past_end,
  race,
  // The last two are legitimate behaviour, which `diff` must accept.
  last_bit,  ///< Each float result is the next one toward zero.
  refusal,   ///< The operator goes to the fallback.
};

struct Plant {
  FaultKind kind;
  /// The name of the result of the victim, the operator that gets the fault. Submodels keep the
  /// name.
  std::string tensor;
  /// Runs the victim and its only reader as one step, where it can. bad_fusion needs this.
  bool fused = false;
  float tile_error = 0;
  /// The largest change that the fault has made to a result, relative to that result's peak.
  std::shared_ptr<double> effect = std::make_shared<double>(0);
};

/// Runs the victim as `plant` says, and every other operator on the cpu backend.
Program compile_faulty(const Model& model, const Plant& plant);

}  // namespace ferrule::testing
