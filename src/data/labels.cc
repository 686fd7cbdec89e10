#include "data/labels.h"

#include <algorithm>
#include <utility>

#include "data/codecs/foreign.h"
#include "data/label_table.h"
#include "data/read_file.h"
#include "data/unicode.h"
#include "ferrule/processing.h"
#include "tensor/parse.h"

namespace ferrule::processing {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

void check_is_utf8(std::string_view text, char line_end) {
  if (text.starts_with("PK\3\4")) {
    fail(ErrorCode::invalid_input, "it is a workbook or an archive; save it as CSV in UTF-8");
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail(ErrorCode::invalid_input, "it is UTF-16, and not UTF-8 text; save it as UTF-8");
  }
  const size_t valid = std::min(valid_utf8_length(text), text.find('\0'));
  if (valid < text.size()) {
    fail(ErrorCode::invalid_input, "line {} is not UTF-8 text; save the file as UTF-8",
         std::ranges::count(text.substr(0, valid), line_end) + 1);
  }
}

/// A plain list may start with a bracket too, as in "[PAD]".
bool looks_like_json(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t open = text.find_first_not_of(kSpace);
  if (open == std::string_view::npos || (text[open] != '[' && text[open] != '{')) return false;
  const size_t next = text.find_first_not_of(kSpace, open + 1);
  if (next == std::string_view::npos) return false;
  const char last = text[text.find_last_not_of(kSpace)];
  const bool is_digit = text[next] >= '0' && text[next] <= '9';
  return std::string_view("\"'[{]}").find(text[next]) != std::string_view::npos ||
         (is_digit && (text[open] == '{' || last == ']'));
}

/// Taken line by line, these would give a detector's classes wrong names without an error.
void refuse_configuration(std::span<const std::string_view> lines) {
  for (const std::string_view line : lines) {
    if (line.starts_with("item {") || line.starts_with("item{")) {
      fail(ErrorCode::invalid_input, "it is a .pbtxt label map; write one name a line instead");
    }
    if (line.starts_with("nc:") || (line.starts_with("names:") && lines.front() != "names:")) {
      fail(ErrorCode::invalid_input,
           "it is a data set's YAML file; copy what follows `names:` into a file of its own");
    }
  }
}

/// Moves the ids out of names such as "n01440764 tench", if all have one.
void split_off_synsets(Labels& labels) {
  const auto has_none = [](const std::string& name) {
    return !name.empty() && after_synset(name).size() == name.size();
  };
  if (std::ranges::any_of(labels.names, has_none)) return;
  for (std::string& name : labels.names) {
    labels.synsets.push_back(name.substr(0, kSynsetLength));
    name = unquoted(after_synset(name));
  }
}

}  // namespace

bool Labels::fit_to(size_t classes) {
  if (names.size() == classes + 1 && names.front().empty()) {
    first_number = 1;
    names.erase(names.begin());
    if (!synsets.empty()) synsets.erase(synsets.begin());
  }
  return names.size() == classes;
}

std::vector<std::string> place_names(std::span<const NumberedName> entries) {
  if (std::ranges::all_of(entries, [](const NumberedName& entry) { return entry.name.empty(); })) {
    fail(ErrorCode::invalid_input, "it holds no labels");
  }
  const size_t highest = std::ranges::max_element(entries, {}, &NumberedName::number)->number;
  if (highest >= kMaxLabels) {
    fail(ErrorCode::over_limit, "the class number {} is over the limit of {} labels", highest,
         kMaxLabels);
  }
  std::vector<std::string> names(highest + 1);
  std::vector<bool> taken(highest + 1);
  for (const auto& [number, name] : entries) {
    if (taken[number]) {
      fail(ErrorCode::invalid_input, "{} and {} both have the number {}", quote(names[number]),
           quote(name), number);
    }
    taken[number] = true;
    names[number] = name;
  }
  return names;
}

Labels parse_labels(std::string_view text) {
  // Spreadsheets on a Mac can still end lines with a carriage return alone.
  const char line_end =
      text.substr(0, kMaxLabelFileBytes).find('\n') == std::string_view::npos ? '\r' : '\n';
  if (text.size() > kMaxLabelFileBytes || std::ranges::count(text, line_end) > kMaxLabels) {
    fail(ErrorCode::over_limit, "it is over the limit of {} MiB and {} lines for labels",
         kMaxLabelFileBytes >> 20, kMaxLabels);
  }
  refuse_lfs_pointer(std::as_bytes(std::span(text)));
  check_is_utf8(text, line_end);
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (looks_like_json(text)) return parse_json_labels(text);

  std::vector<std::string_view> lines = split(text, line_end);
  std::ranges::transform(lines, lines.begin(), trimmed);
  refuse_configuration(lines);
  Labels labels{names_in_lines(lines)};
  split_off_synsets(labels);
  return labels;
}

Labels read_label_file(const std::filesystem::path& path) {
  return read_file(path, [](auto bytes) { return parse_labels(as_text(bytes)); });
}

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  return read_label_file(path).names;
}

}  // namespace ferrule::processing
