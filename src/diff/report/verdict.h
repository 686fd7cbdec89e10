// Writes DiffReport::verdict, the text that sums up a comparison.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "diff/core/comparison.h"

namespace ferrule::verify {

/// The names that the JSON output uses.
std::string_view to_string(DiffStatus status) noexcept;
std::string_view to_string(DiffCause cause) noexcept;

/// The quoted start of a tensor's name. Names can be long, since converters join those of fused
/// layers.
std::string short_name(std::string_view name);

/// Whether any operator has a name to show.
bool has_node_names(const DiffReport& report);

/// "the cpu backend (avx2, 4 threads)", "the runner" or "the twin".
std::string describe_candidate(const Comparison& comparison);

/// The operators whose quantization was measured, the most serious status first, and then the most
/// harmful.
std::vector<const OperatorDiff*> rank_by_loss(const DiffReport& report);

/// The outcome on the first line, then the evidence and what was left untested.
std::string write_verdict(const Comparison& comparison, const Findings& findings);

}  // namespace ferrule::verify
