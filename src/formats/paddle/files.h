// Which files make up a Paddle model.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ferrule::paddle {

/// The one program in `folder`. Throws if there is none, or several.
std::filesystem::path find_program(const std::filesystem::path& folder);

/// The file beside `program` that has all its parameters, if there is one.
std::optional<std::filesystem::path> find_combined_parameters(const std::filesystem::path& program);

/// The file beside `program` that is named after a parameter, with links resolved. Throws if it is
/// missing, or outside that folder.
std::filesystem::path find_parameter(const std::filesystem::path& program, const std::string& name);

}  // namespace ferrule::paddle
