// Finding the files that a model refers to by name, which must be in the model's folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>

namespace ferrule {

/// The file that `name` stands for in the folder of `model`, with links resolved. Nothing if the
/// name points outside that folder, or if the path cannot be resolved, which also sets `error`.
std::optional<std::filesystem::path> find_companion(const std::filesystem::path& model,
                                                    std::string_view name, std::error_code& error);

}  // namespace ferrule
