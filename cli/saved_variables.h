// The variables that a run which stops at an operator hands to the one that resumes there.
#pragma once

#include <filesystem>

#include "ferrule/execution.h"
#include "tensor/output_folder.h"

namespace ferrule::cli {

/// Adds variable_<n>.npy for each variable that an operator before `stop` assigns and a later one
/// reads.
void save_variables(Execution& execution, int stop, OutputFolder& folder);
/// Reads the files of save_variables(), which the user may have edited.
void load_variables(Execution& execution, int start, const std::filesystem::path& folder);

}  // namespace ferrule::cli
