#pragma once

#include <string>
#include <string_view>

#include "ferrule/bench.h"

namespace ferrule::cli {

/// A profiled report as one HTML page.
std::string render_html(const BenchReport& report, std::string_view model_path);

}  // namespace ferrule::cli
