// Reading untrusted JSON. Only this folder includes the JSON library, which is slow to compile.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::processing {

/// Copying, comparing or printing one recurses without a limit, so do that only to scalars.
using JsonValue = nlohmann::json;

/// Also reads a list or a dict as Python prints it, with single quotes and numbers as keys. Throws
/// `invalid_input`, or `over_limit`.
JsonValue parse_json(std::string_view text);

/// The member of an object, or null if there is none.
const JsonValue& member(const JsonValue& object, const char* key);

/// Throws `invalid_input`, naming `role`, unless `value` is a whole number in that range.
int64_t whole_number(const JsonValue& value, std::string_view role, int64_t lowest,
                     int64_t highest);

/// The names in a list, or in a map from numbers to names or the reverse, by their numbers.
std::vector<std::string> names_by_number(const JsonValue& names);

}  // namespace ferrule::processing
