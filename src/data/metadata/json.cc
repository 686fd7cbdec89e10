#include "data/metadata/json.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/fail.h"
#include "data/labels.h"
#include "tensor/parse.h"

namespace ferrule::processing {
namespace {

/// A container takes some hundred bytes in memory, and can take one in the file.
constexpr ptrdiff_t kMaxContainers = 1'100'000;

/// Moves the string at the start of `text` to `json`, in double quotes.
void respell_string(std::string_view& text, std::string& json) {
  const char mark = text.front();
  size_t i = 1;
  json += '"';
  for (; i < text.size() && text[i] != mark; ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) {
      const char escaped = text[++i];
      json += escaped == '\'' ? "'" : (escaped == 'x' ? "\\u00" : std::string{'\\', escaped});
    } else {
      json += text[i] == '"' ? "\\\"" : std::string(1, text[i]);
    }
  }
  if (i < text.size()) json += '"';
  text.remove_prefix(std::min(i + 1, text.size()));
}

/// Puts the number at the end of `json` in quotes, if there is one.
void quote_numeric_key(std::string& json) {
  const size_t start = json.find_last_not_of("0123456789") + 1;
  if (start < json.size()) json.insert(start, 1, '"').push_back('"');
}

void drop_trailing_comma(std::string& json) {
  const size_t last = json.find_last_not_of(" \t\r\n");
  if (last != std::string::npos && json[last] == ',') json[last] = ' ';
}

/// Python's spelling as JSON. JSON itself is left as it is.
std::string as_json(std::string_view text) {
  std::string json;
  while (!text.empty()) {
    const char next = text.front();
    if (next == '"' || next == '\'') {
      respell_string(text, json);
      continue;
    }
    if (next == ':') quote_numeric_key(json);
    if (next == ']' || next == '}') drop_trailing_comma(json);
    json += next;
    text.remove_prefix(1);
  }
  return json;
}

const JsonValue& first_member(const JsonValue& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (!member(object, key).is_null()) return member(object, key);
  }
  return member(object, *keys.begin());
}

/// A name is a string or a number, or the last of a list such as ["n01440764", "tench"].
std::string name_in(const JsonValue& entry) {
  const JsonValue& name = entry.is_array() && !entry.empty() ? entry.back() : entry;
  if (name.is_string()) return name.get<std::string>();
  if (name.is_number_integer()) return name.dump();
  fail(ErrorCode::invalid_input, "it has a JSON {} in place of a name", name.type_name());
}

size_t class_number(const JsonValue& value) {
  return static_cast<size_t>(whole_number(value, "a class number", 0, kMaxLabels - 1));
}

/// A list holds names, pairs such as [0, "cat"], or objects such as {"id": 0, "name": "cat"}.
NumberedName listed_name(const JsonValue& entry, size_t position) {
  if (entry.is_array() && entry.size() == 2 && entry[0].is_number()) {
    return {class_number(entry[0]), name_in(entry)};
  }
  if (!entry.is_object()) return {position, name_in(entry)};
  const JsonValue& number = first_member(entry, {"id", "index", "class_id"});
  return {number.is_null() ? position : class_number(number),
          name_in(first_member(entry, {"display_name", "name", "label", "class_name"}))};
}

NumberedName mapped_name(const std::string& key, const JsonValue& value) {
  if (value.is_number()) return {class_number(value), key};
  if (const auto number = parse_number<size_t>(key)) return {*number, name_in(value)};
  // As in a label2id of {"cat": "0"}.
  const auto number =
      value.is_string() ? parse_number<size_t>(value.get<std::string>()) : std::nullopt;
  if (number) return {*number, key};
  fail(ErrorCode::invalid_input,
       "its entry {} has no class number. Give a list of names, or a map from numbers to names",
       quote(key));
}

}  // namespace

JsonValue parse_json(std::string_view text) {
  if (text.size() > kMaxLabelFileBytes ||
      std::ranges::count(text, '[') + std::ranges::count(text, '{') > kMaxContainers) {
    fail(ErrorCode::over_limit, "it is over the limit of {} MiB and {} lists and objects for JSON",
         kMaxLabelFileBytes >> 20, kMaxContainers);
  }
  try {
    return JsonValue::parse(as_json(text));
  } catch (const JsonValue::exception& error) {
    // The library's message goes on to repeat what it last read, which may be most of the file.
    const std::string_view message = error.what();
    const size_t start = message.find(' ') + 1;
    fail(ErrorCode::invalid_input, "it is not valid JSON: {}",
         quote(message.substr(start, std::min<size_t>(message.find(':') - start, 80))));
  }
}

const JsonValue& member(const JsonValue& object, const char* key) {
  static const JsonValue null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

int64_t whole_number(const JsonValue& value, std::string_view role, int64_t lowest,
                     int64_t highest) {
  const double number = value.is_number() ? value.get<double>() : 0.5;
  if (number != std::floor(number) || number < static_cast<double>(lowest) ||
      number > static_cast<double>(highest)) {
    fail(ErrorCode::invalid_input, "{} is not a whole number from {} to {}", role, lowest, highest);
  }
  return static_cast<int64_t>(number);
}

std::vector<std::string> names_by_number(const JsonValue& names) {
  std::vector<NumberedName> entries;
  if (names.is_array()) {
    for (const JsonValue& entry : names) entries.push_back(listed_name(entry, entries.size()));
  } else if (names.is_object()) {
    for (const auto& [key, value] : names.items()) entries.push_back(mapped_name(key, value));
  }
  return place_names(entries);
}

Labels parse_json_labels(std::string_view text) {
  const JsonValue document = parse_json(text);
  for (const char* key :
       {"id2label", "names", "labels", "classes", "categories", "class_names", "label2id"}) {
    if (member(document, key).is_structured()) return {names_by_number(member(document, key))};
  }
  return {names_by_number(document)};
}

}  // namespace ferrule::processing
