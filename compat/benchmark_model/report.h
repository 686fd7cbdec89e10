// The lines and tables of benchmark_model that scripts parse.
#pragma once

#include <span>
#include <string>

#include "ferrule/bench.h"
#include "ferrule/model.h"

namespace ferrule::compat::benchmark_model {

/// In microseconds; 0 without runs.
double mean_us(std::span<const double> runs_ms);
/// "count=50 first=912 curr=903 min=..."
std::string statistics_line(std::span<const double> runs_ms);

/// The steps in the order of a run, and then summed by type. Their times are medians.
std::string profile_tables(std::span<const StepProfile> steps, const Model& model,
                           const std::string& signature, bool as_csv);

}  // namespace ferrule::compat::benchmark_model
