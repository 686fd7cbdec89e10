#pragma once

#include <string>
#include <string_view>

#include "diff/core/findings.h"

namespace ferrule::verify {

/// The whole report as one HTML page. `subtitle` says what was compared.
std::string render_html(const Findings& findings, std::string_view subtitle);

}  // namespace ferrule::verify
