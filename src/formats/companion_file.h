// Files that a model names, and that must lie with it.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>

namespace ferrule {

/// The file that `name` stands for in the folder of `model`, with links resolved. Nothing if the
/// name leads out of that folder, or if `error` says why it leads nowhere.
std::optional<std::filesystem::path> find_companion(const std::filesystem::path& model,
                                                    std::string_view name, std::error_code& error);

}  // namespace ferrule
