#pragma once

#include <string>
#include <string_view>

#include "ferrule/diff.h"

namespace ferrule::cli {

/// Runs `command MODEL_FILE INPUT_DIR OUTPUT_DIR` with no shell, for at most `timeout_seconds` a
/// call. Quotes and backslashes group the command's words, and nothing in it is expanded.
/// MODEL_FILE has the `extension`, which is given without its dot.
Runner make_command_runner(std::string_view command, double timeout_seconds, std::string extension);

}  // namespace ferrule::cli
