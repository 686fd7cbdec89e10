#pragma once

#include <optional>

#include "backends/cpu/core/step_builder.h"

namespace ferrule::cpu {

/// softmax(queries * keys * scale + mask) * values as one step, if the BatchMatMul node `id` is the
/// first product of that pattern. The scale and the mask may be absent.
std::optional<Step> make_attention_step(StepBuilder& builder, NodeId id);

}  // namespace ferrule::cpu
