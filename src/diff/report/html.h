// Building blocks for the HTML reports of `diff` and `bench`. A report is one file that needs no
// network, and its only script sorts the tables.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::html {

/// Escapes `text` for use in an element or a quoted attribute. Untrusted text goes through quote()
/// first, which deals with control characters and invalid UTF-8.
std::string escape(std::string_view text);

// All text below is plain, and escaped here. A `tone` is "ok", "warn", "fail", "untested" or empty.

struct Cell {
  std::string text;
  /// What a numeric cell sorts by.
  std::optional<double> number;
  std::string_view tone;
};

/// A number to three significant digits, or a dash.
Cell number_cell(std::optional<double> number);

/// A click on a heading sorts by that column.
std::string table(std::string_view id, const std::vector<std::string_view>& headings,
                  std::span<const std::vector<Cell>> rows);

struct Bar {
  std::string label;
  std::string tooltip;
  double value = 0;
  std::string_view tone;
  /// Drawn as a dot.
  std::optional<double> marker;
};

enum class Scale : bool { linear, logarithmic };

std::string bar_chart(std::span<const Bar> bars, Scale scale);

/// A panel whose first line is its headline.
std::string banner(std::string_view lines, std::string_view tone);

/// `markup` is HTML.
std::string section(std::string_view heading, std::string_view caption, std::string_view markup);
std::string page(std::string_view title, std::string_view subtitle, std::string_view markup);

}  // namespace ferrule::html
