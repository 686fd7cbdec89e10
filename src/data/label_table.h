// Finds the names in the lines of a label file, which may be a plain list or a numbered table.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::processing {

inline constexpr size_t kSynsetLength = 9;

/// The names by class number, from trimmed lines. Throws when the lines can be read in two ways.
std::vector<std::string> names_in_lines(std::span<const std::string_view> lines);

/// Without the blanks around it.
std::string_view trimmed(std::string_view text);
/// The content of a cell that is in double quotes, as CSV has it. Any other text stays as it is.
std::string unquoted(std::string_view cell);
/// "tench" for "n01440764 tench" or "n01440764,tench". Any other text stays as it is.
std::string_view after_synset(std::string_view name);

}  // namespace ferrule::processing
