#pragma once

#include <optional>

#include "backends/cpu/core/step_builder.h"
#include "backends/cpu/elementwise/maps.h"

namespace ferrule::cpu {

/// Whether `node` maps each byte of its one input to a byte, whatever that byte is.
bool is_byte_function(const Graph& graph, const Node& node);

/// Any group of elementwise nodes that leads from one 8-bit tensor to another, with no other input
/// than uniform constants, is a table of 256 bytes: a logistic, a swish, or a square root taken in
/// float. The reference fills the table, so every inner rounding is kept.
///
/// Adds to `step` the longest such group that starts with `first`, and moves `tensor` from its
/// input to its output. With `exclusive`, the group must also be the only reader of its input.
std::optional<UnaryMap> claim_byte_table(StepBuilder& builder, Step& step, NodeId first,
                                         TensorId& tensor, bool exclusive);

}  // namespace ferrule::cpu
