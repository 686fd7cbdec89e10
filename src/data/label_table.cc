#include "data/label_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "data/labels.h"
#include "data/unicode.h"
#include "tensor/parse.h"

namespace ferrule::processing {
namespace {

using Lines = std::span<const std::string_view>;
using Names = std::vector<std::string>;

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kDelimiters = "\t;,|";
constexpr std::string_view kPadding = "\t;,| ";
/// A title and a header may come before a table.
constexpr size_t kMostRowsAbove = 5;
constexpr size_t kLongestHeader = 1000;

/// Headings as fold_name() gives them, the most telling first.
constexpr auto kNameHeadings = std::to_array<std::string_view>(
    {"displayname", "classname", "classnames", "labelname", "categoryname", "name", "names",
     "label", "labels", "class", "classes", "category", "categories"});
constexpr auto kNumberHeadings = std::to_array<std::string_view>(
    {"index", "idx", "classindex", "labelindex", "classid", "labelid", "categoryid", "id", "number",
     "no", "code", "target", "value", "label", "class"});

/// A line that holds something, and its number in the file.
struct Row {
  size_t line;
  std::string_view text;
};

/// The rows of a table, without comments and without the empty rows that a spreadsheet writes.
std::vector<Row> rows_of(Lines lines) {
  std::vector<Row> rows;
  for (size_t line = 1; const std::string_view text : lines) {
    // "#REF!,cat" is a row.
    const bool is_comment = text.starts_with("# ") ||
                            (text.starts_with('#') && text.find_first_of(kDelimiters) == kNowhere);
    if (text.find_first_not_of("\t;,| \"") != kNowhere && !is_comment) {
      rows.push_back({line, text});
    }
    ++line;
  }
  return rows;
}

/// Splits at the delimiters that are outside double quotes. The cells keep their quotes.
std::vector<std::string_view> cells_of(std::string_view row, char delimiter) {
  std::vector<std::string_view> cells;
  size_t start = 0;
  bool is_blank = true;
  bool has_quotes = false;
  bool in_quotes = false;
  for (size_t i = 0; i <= row.size(); ++i) {
    if (i == row.size() || (row[i] == delimiter && !in_quotes)) {
      cells.push_back(trimmed(row.substr(start, i - start)));
      start = i + 1;
      is_blank = true;
      has_quotes = false;
      continue;
    }
    // A quote within a bare cell, as in 5" disk, is an ordinary character.
    has_quotes |= is_blank && row[i] == '"';
    if (has_quotes && row[i] == '"') in_quotes = !in_quotes;
    is_blank &= row[i] == ' ';
  }
  return cells;
}

/// Reads 7, "7", and the 7.0 or 7e+00 that pandas and NumPy write.
std::optional<size_t> number_in_cell(std::string_view cell) {
  if (cell.size() > 2 && (cell[0] == '"' || cell[0] == '\'') && cell.back() == cell[0]) {
    cell = trimmed(cell.substr(1, cell.size() - 2));
  }
  const double number = parse_number<double>(cell).value_or(-1);
  if (number < 0 || number > 0x1p53 || number != std::floor(number)) return std::nullopt;
  return static_cast<size_t>(number);
}

/// A spreadsheet writes a delimiter for each empty cell at either end of a row.
std::string_view without_empty_cells(std::string_view row) {
  row.remove_prefix(std::min(row.find_first_not_of(kPadding), row.size()));
  return row.substr(0, row.find_last_not_of(kPadding) + 1);
}

[[noreturn]] void refuse_unnumbered(const Row& row) {
  fail(ErrorCode::invalid_input,
       "line {}, {}, has no class number, unlike the others. Number every line, or write the names "
       "as a JSON list",
       row.line, quote(row.text.substr(0, 80)));
}

void check_quotes_are_closed(std::string_view cell, const Row& row) {
  if (cell.starts_with('"') && std::ranges::count(cell, '"') % 2 == 1) {
    fail(ErrorCode::invalid_input, "line {} ends within quotes; keep each name on one line",
         row.line);
  }
}

// Tables with a header

/// The column that has the most telling of `headings`, among those that `suits`.
template <typename Suits>
std::optional<size_t> find_column(const Names& header, std::span<const std::string_view> headings,
                                  Suits suits) {
  for (const std::string_view heading : headings) {
    const auto column = static_cast<size_t>(std::ranges::find(header, heading) - header.begin());
    if (column < header.size() && suits(column)) return column;
  }
  return std::nullopt;
}

std::string_view cell_at(std::span<const std::string_view> cells, size_t column) {
  return column < cells.size() ? cells[column] : "";
}

/// Throws if the column, whose heading says nothing, could number the classes in another order than
/// that of the rows. It could as well be a count.
void refuse_unknown_numbering(std::span<const Row> rows, char delimiter, size_t column) {
  std::vector<size_t> numbers;
  for (const Row& row : rows.subspan(1)) {
    const auto number = number_in_cell(cell_at(cells_of(row.text, delimiter), column));
    if (!number || *number >= rows.size()) return;
    numbers.push_back(*number);
  }
  if (std::ranges::is_sorted(numbers)) return;
  std::ranges::sort(numbers);
  if (std::ranges::adjacent_find(numbers) != numbers.end()) return;
  fail(ErrorCode::invalid_input,
       "the column {} may hold the classes' numbers. If so, call it `id`; if not, remove it",
       quote(cell_at(cells_of(rows[0].text, delimiter), column)));
}

/// Reads the rows after the first, if that one names its columns.
std::optional<Names> names_under_header(std::span<const Row> rows, char delimiter) {
  if (rows.size() < 2 || rows[0].text.size() > kLongestHeader) return std::nullopt;
  Names header;
  for (const std::string_view cell : cells_of(rows[0].text, delimiter)) {
    if (number_in_cell(cell)) return std::nullopt;
    header.push_back(fold_name(cell));
  }
  const std::vector<std::string_view> first = cells_of(rows[1].text, delimiter);
  // pandas gives its index no heading, and a tab at the start of the header has been trimmed.
  if (delimiter == '\t' && first.size() == header.size() + 1) header.emplace(header.begin());
  if (header.size() < 2 || first.size() != header.size()) return std::nullopt;
  const auto is_numeric = [&](size_t column) { return number_in_cell(first[column]).has_value(); };
  auto names = find_column(header, kNameHeadings, std::not_fn(is_numeric));
  if (!names &&
      std::ranges::all_of(first, [](auto cell) { return number_in_cell(cell).has_value(); })) {
    names = find_column(header, kNameHeadings, is_numeric);
  }
  if (!names) return std::nullopt;
  auto numbers = find_column(header, kNumberHeadings,
                             [&](size_t column) { return column != *names && is_numeric(column); });
  // A first column of numbers is taken for the classes under any heading.
  if (!numbers && *names != 0 && is_numeric(0)) numbers = 0;
  for (size_t column = 1; !numbers && column < header.size(); ++column) {
    if (column != *names) refuse_unknown_numbering(rows, delimiter, column);
  }

  std::vector<NumberedName> entries;
  for (const Row& row : rows.subspan(1)) {
    const std::vector<std::string_view> cells = cells_of(row.text, delimiter);
    const auto number = numbers ? number_in_cell(cell_at(cells, *numbers)) : entries.size();
    if (!number) refuse_unnumbered(row);
    // A name in the last column may hold the delimiter without being quoted.
    const bool overflows = *names + 1 == header.size() && cells.size() > header.size();
    const std::string_view name = cell_at(cells, *names);
    check_quotes_are_closed(name, row);
    entries.push_back(
        {*number, unquoted(overflows ? row.text.substr(name.data() - row.text.data()) : name)});
  }
  return place_names(entries);
}

// Rows with a number before or after the name

struct NumberedRow {
  size_t number;
  std::string_view name;
  /// What stands between the two. A space alone may be a part of the name, as in "2 stars".
  char separator;
};

/// Reads "0,cat", "0: cat", "0. cat", "[0] cat", "0 - cat", "0 cat" and the like.
std::optional<NumberedRow> with_number_first(std::string_view row) {
  row.remove_prefix(row.find_first_not_of(kPadding));
  if (const size_t cell = row.find_first_of(kDelimiters); cell != kNowhere) {
    if (const auto number = number_in_cell(trimmed(row.substr(0, cell)))) {
      return NumberedRow{*number, without_empty_cells(row.substr(cell)), row[cell]};
    }
  }
  if (row.starts_with('[') || row.starts_with('(')) row.remove_prefix(1);
  const size_t end = row.find_first_not_of("0123456789\"'");
  const auto number = end == kNowhere ? std::nullopt : number_in_cell(row.substr(0, end));
  if (!number) return std::nullopt;
  const std::string_view rest = row.substr(row.find_first_not_of(' ', end));
  const bool is_spaced = row[end] == ' ';
  // As in 1.5 or 12:30.
  const bool goes_on =
      rest.size() > 1 && kDigits.find(rest[1]) != kNowhere && (rest[0] == '.' || rest[0] == ':');
  if ((std::string_view(":=.)]").find(rest[0]) != kNowhere && !goes_on) ||
      (is_spaced && rest.starts_with("- "))) {
    return NumberedRow{*number, without_empty_cells(rest.substr(1)), rest[0]};
  }
  return is_spaced ? std::optional(NumberedRow{*number, rest, ' '}) : std::nullopt;
}

/// Reads "cat,0", "cat: 0", "cat 0" and the like.
std::optional<NumberedRow> with_number_last(std::string_view row) {
  row = row.substr(0, row.find_last_not_of(kPadding) + 1);
  const size_t before = row.find_last_of("\t;,|:= ");
  if (before == kNowhere) return std::nullopt;
  const auto number = number_in_cell(row.substr(before + 1));
  const size_t end = row.find_last_not_of(' ', before);
  if (!number || end == kNowhere) return std::nullopt;
  if (end > 0 && std::string_view("\t;,|:=").find(row[end]) != kNowhere) {
    return NumberedRow{*number, trimmed(row.substr(0, end)), row[end]};
  }
  if (row[before] != ' ') return std::nullopt;
  return NumberedRow{*number, row.substr(0, end + 1), ' '};
}

/// Whether numbers that only a space sets off are those of classes. They are a part of the names in
/// "20 km/h" and "50 km/h", which do not count up from 0 or 1, and in "2 stars" and "3 stars".
bool count_classes(std::span<const NumberedRow> rows) {
  std::map<std::string_view, size_t> uses;
  for (const NumberedRow& row : rows) {
    if (++uses[row.name] * 2 > rows.size() && rows.size() > 1) return false;
  }
  const auto [lowest, highest] = std::ranges::minmax(rows, {}, &NumberedRow::number);
  return lowest.number <= 1 && highest.number <= 2 * rows.size();
}

/// "tench, Tinca tinca" is one name, but "cat,animal" on every row is two columns.
void refuse_further_columns(std::span<const NumberedRow> rows) {
  const auto has_columns = [](const NumberedRow& row) {
    const std::string_view rest = after_synset(row.name);
    return kDelimiters.find(row.separator) != kNowhere &&
           cells_of(rest, row.separator).size() > 1 && rest.find(", ") == kNowhere;
  };
  if (std::ranges::all_of(rows, has_columns)) {
    fail(ErrorCode::invalid_input,
         "it has several columns beside the numbers, as in {}. Add a header row that calls the "
         "right one `name`",
         quote(rows.front().name.substr(0, 80)));
  }
}

std::string name_in_row(std::string_view name) {
  const bool in_single_quotes = name.size() > 2 && name.front() == '\'' && name.back() == '\'';
  return in_single_quotes ? std::string(name.substr(1, name.size() - 2)) : unquoted(name);
}

std::optional<Names> numbered_names(std::span<const Row> rows,
                                    std::optional<NumberedRow> (*read)(std::string_view)) {
  std::vector<NumberedRow> numbered;
  size_t above = 0;
  const Row* stray = nullptr;
  for (const Row& row : rows) {
    if (const std::optional<NumberedRow> found = read(row.text)) {
      numbered.push_back(*found);
    } else if (numbered.empty() && above < kMostRowsAbove) {
      ++above;
    } else if (stray == nullptr) {
      stray = &row;
    }
  }
  if (std::ranges::count(numbered, "", &NumberedRow::name) == std::ssize(numbered))
    return std::nullopt;
  const bool are_most = numbered.size() * 2 > rows.size();
  if (std::ranges::count(numbered, ' ', &NumberedRow::separator) * 2 > std::ssize(numbered)) {
    if (!are_most || !count_classes(numbered)) return std::nullopt;
  } else if (!are_most && (stray != nullptr || numbered.size() < 2)) {
    return std::nullopt;
  }
  if (stray != nullptr) refuse_unnumbered(*stray);
  for (const Row& row : rows.first(above)) check_quotes_are_closed(row.text, row);
  refuse_further_columns(numbered);
  std::vector<NumberedName> entries;
  entries.reserve(numbered.size());
  for (const NumberedRow& row : numbered) entries.push_back({row.number, name_in_row(row.name)});
  Names names = place_names(entries);
  // What was passed over as a header may be the row of a class that is missing.
  if (above > 0 && numbered.size() + (names.front().empty() ? 1 : 0) < names.size()) {
    fail(ErrorCode::invalid_input,
         "line {}, {}, has no class number, and some numbers are missing. If it is a header, call "
         "the columns `id` and `name`",
         rows[above - 1].line, quote(rows[above - 1].text.substr(0, 80)));
  }
  return names;
}

// Plain lists

/// One name a line. An empty line is a class without a name, except at the end.
Names listed_names(Lines lines) {
  const auto is_padded = [](std::string_view line) { return without_empty_cells(line) != line; };
  const auto used = std::ssize(lines) - std::ranges::count(lines, "");
  const bool from_spreadsheet = std::ranges::count_if(lines, is_padded) == used;
  Names names;
  for (const std::string_view line : lines) {
    names.push_back(from_spreadsheet ? name_in_row(without_empty_cells(line)) : unquoted(line));
  }
  while (!names.empty() && names.back().empty()) names.pop_back();
  if (names.empty()) fail(ErrorCode::invalid_input, "it holds no labels");
  const bool has_heading = names.size() > 2 && names[0].size() <= kLongestHeader &&
                           std::ranges::count(kNameHeadings, fold_name(names[0])) > 0;
  if (has_heading) names.erase(names.begin());
  return names;
}

}  // namespace

Names names_in_lines(Lines lines) {
  const std::vector<Row> rows = rows_of(lines);
  for (size_t above = 0; above < std::min(rows.size(), kMostRowsAbove); ++above) {
    for (const char delimiter : kDelimiters) {
      if (auto names = names_under_header(std::span(rows).subspan(above), delimiter)) {
        return *std::move(names);
      }
    }
  }
  for (const auto read : {with_number_first, with_number_last}) {
    if (auto names = numbered_names(rows, read)) return *std::move(names);
  }
  return listed_names(lines);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string unquoted(std::string_view cell) {
  if (cell.size() < 3 || cell.front() != '"' || cell.back() != '"') return std::string(cell);
  std::string content;
  for (size_t i = 1; i + 1 < cell.size(); ++i) {
    // Within the quotes, a quote is doubled.
    if (cell[i] == '"') {
      ++i;
      if (i + 1 == cell.size() || cell[i] != '"') return std::string(cell);
    }
    content += cell[i];
  }
  return std::string(trimmed(content));
}

std::string_view after_synset(std::string_view name) {
  const bool has_id = name.size() > kSynsetLength + 1 && name[0] == 'n' &&
                      name.find_first_not_of(kDigits, 1) == kSynsetLength &&
                      std::string_view("\t;,|: ").find(name[kSynsetLength]) != kNowhere;
  return has_id ? trimmed(name.substr(kSynsetLength + 1)) : name;
}

}  // namespace ferrule::processing
