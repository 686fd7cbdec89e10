#pragma once

#include <string_view>

#include "ferrule/diff.h"

namespace ferrule::cli {

/// Runs `command MODEL_FILE INPUT_DIR OUTPUT_DIR` with no shell, for at most `timeout_seconds` a
/// call. Quotes and backslashes group the command's words, and nothing in it is expanded.
Runner make_command_runner(std::string_view command, double timeout_seconds);

}  // namespace ferrule::cli
