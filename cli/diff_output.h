// How `diff` shows its report.
#pragma once

#include "ferrule/diff.h"
#include "json.h"

namespace ferrule::cli {

Json::Object to_json(const DiffReport& report);

/// Prints the tables and then the verdict, so that the verdict stays on the screen.
void print_report(const DiffReport& report);

}  // namespace ferrule::cli
