#pragma once

#include <string>
#include <string_view>

#include "ferrule/bench.h"

namespace ferrule::cli {

/// "3-4 CONV_2D+ADD"
std::string step_name(const StepProfile& step);

/// A profiled report as one HTML page.
std::string render_html(const BenchReport& report, std::string_view model_path);

}  // namespace ferrule::cli
