// Checks one of the file's operators, including one with state, subgraphs or dynamic shapes.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "diff/core/findings.h"
#include "diff/per_operator/operator_view.h"

namespace ferrule::verify {

/// Whether the operator, or a subgraph that it calls, rounds floats to discrete values, so that a
/// near tie can go either way.
bool can_flip(const OperatorView& view, int op);

/// Checks `actual`, the operator's results `ids`. `expected` holds its operands and its results.
/// As check_group(), except that an opaque operator gets the drift limit of a whole model. An
/// operator is opaque when part of its work cannot be observed: in a subgraph, in an application's
/// code, or in the state that it inherits.
CheckResult check_operator_outputs(const OperatorView& view, int op, std::span<const TensorId> ids,
                                   const LiveTensors& expected, std::span<const Tensor> actual,
                                   const std::optional<Tolerance>& tolerance, double floor = 0);

/// " It gives the shape [3] for [4]." for the first of `actual` with a wrong shape, or nothing.
std::string describe_shapes(std::span<const TensorId> ids, const LiveTensors& expected,
                            std::span<const Tensor> actual);

/// Adds `inner`, the findings of a subgraph, to those of `op`, which calls the subgraph.
void report_nested(const OperatorView& view, int op, size_t subgraph, const Findings& inner,
                   Findings& findings);

}  // namespace ferrule::verify
