// Judging one of the file's operators, whatever it holds: state, subgraphs or dynamic shapes.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "diff/core/findings.h"
#include "diff/per_operator/operator_view.h"

namespace ferrule::verify {

/// Whether a rounding in it, or in a subgraph that it calls, can go either way.
bool can_flip(const OperatorView& view, int op);

/// Judges `actual`, the operator's results `ids`. `expected` holds its operands and its results.
/// As judge_group(), but one gets the bound of a whole model if part of its work is out of sight:
/// in a subgraph, in an application's code, or in the state that it inherits.
Judgement check_operator_outputs(const OperatorView& view, int op, std::span<const TensorId> ids,
                                 const LiveTensors& expected, std::span<const Tensor> actual,
                                 const std::optional<Allowance>& tolerance, double floor = 0);

/// " It gives [3] for [4]." for the first of `actual` whose shape is not as expected, or nothing.
std::string describe_shapes(std::span<const TensorId> ids, const LiveTensors& expected,
                            std::span<const Tensor> actual);

/// Reports the trial of a subgraph under `op`, which calls it.
void report_nested(const OperatorView& view, int op, size_t subgraph, const Findings& inner,
                   Findings& findings);

}  // namespace ferrule::verify
