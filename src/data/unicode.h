// Checking and comparing UTF-8 text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ferrule::processing {

/// How many bytes at the start of `text` are valid UTF-8.
size_t valid_utf8_length(std::string_view text);

/// Normal form C. macOS stores the "é" of a file's name as an "e" and an accent, and most text has
/// one character for it. Text that is not UTF-8 comes back as it is, from both of these functions.
std::string compose(std::string_view text);

/// A name without its case, spaces and punctuation: "tshirttop" for "T-shirt/top" and
/// "t_shirt_top".
std::string fold_name(std::string_view text);

}  // namespace ferrule::processing
