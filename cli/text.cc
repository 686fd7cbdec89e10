#include "text.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/fail.h"

namespace ferrule::cli {
namespace {

/// One long cell must not push every row of its column out of view.
constexpr size_t kMaxColumnWidth = 60;

void print_note(std::string_view kind, std::string_view message) {
  std::fflush(stdout);  // Keeps the order when both streams go to one place.
  std::fputs(fmt::format("{}: {}\n", kind, message).c_str(), stderr);
}

std::string with_unit(double value, double base, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; value >= base && unit + 1 < units.size(); ++unit) value /= base;
  return fmt::format("{:.{}f}{}", value, unit == 0 ? 0 : 1, units[unit]);
}

}  // namespace

void print_error(std::string_view message) { print_note("error", message); }
void print_warning(std::string_view message) { print_note("warning", message); }

std::string format_ms(double milliseconds) {
  return fmt::format("{:.{}f}", milliseconds, milliseconds < 0.1 ? 4 : milliseconds < 100 ? 3 : 1);
}

std::string format_bytes(size_t bytes) {
  static constexpr std::array<std::string_view, 4> kUnits = {" B", " KiB", " MiB", " GiB"};
  return with_unit(static_cast<double>(bytes), 1024, kUnits);
}

std::string format_count(double count) {
  static constexpr std::array<std::string_view, 4> kUnits = {"", " k", " M", " G"};
  return with_unit(count, 1000, kUnits);
}

std::string format_ranges(std::span<const int> numbers) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return join(ranges);
}

std::string format_type(const TensorInfo& info, const Index& dimensions) {
  std::string type = fmt::format("{}{}", to_string(info.dtype), to_string(dimensions));
  const Quantization& quantization = info.quantization;
  if (quantization.empty()) return type;
  if (quantization.is_per_channel()) {
    return fmt::format("{}, quantized along axis {}", type, quantization.axis);
  }
  return fmt::format("{}, scale {}, zero point {}", type, quantization.scale(),
                     quantization.zero_point());
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) text.append(i == 0 ? "" : separator).append(pieces[i]);
  return text;
}

void print_table(std::string_view alignment, const TextRows& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(row[i].size(), kMaxColumnWidth));
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += alignment[i] == '>' ? fmt::format("  {:>{}}", row[i], widths[i])
                                  : fmt::format("  {:<{}}", row[i], widths[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

void warn_of_renamed(std::span<const OutputFolder::Renamed> files) {
  for (const auto& [from, to] : files) {
    print_warning(fmt::format("{} was in the way, and is kept as {}", quote(from.string()),
                              quote(to.string())));
  }
}

std::string_view kind_of(const TensorSpec& spec) {
  constexpr std::array kNames = {"",       "sequence",    "optional_tensor", "optional_sequence",
                                 "labels", "class_scores"};
  return spec.type ? kNames[static_cast<size_t>(spec.type->kind)] : "";
}

}  // namespace ferrule::cli
