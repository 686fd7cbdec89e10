// How `diff` shows its report.
#pragma once

#include "ferrule/diff.h"
#include "json.h"

namespace ferrule::cli {

Json::Object to_json(const DiffReport& report);

/// The tables, and then the verdict, which so stays on the screen.
void print_report(const DiffReport& report);

}  // namespace ferrule::cli
