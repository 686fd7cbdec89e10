#include "diff/report/html.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"

namespace ferrule::html {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1c2330; --soft: #636e7f;
  --line: #e1e5eb; --ok: #2b7bba; --warn: #b7791f; --fail: #d1383d; --untested: #8b94a3; }
@media (prefers-color-scheme: dark) { :root { --page: #14171c; --card: #1d2128; --ink: #e4e8ee;
  --soft: #9aa4b2; --line: #313742; --ok: #5aa7e4; --warn: #e0a94a; --fail: #f26a6e; } }
body { margin: 0 auto; padding: 20px 24px; max-width: 1000px; background: var(--page);
  color: var(--ink); font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 20px; }
h2 { margin: 0; font-size: 15px; }
p { margin: 0; }
.caption { margin-bottom: 8px; color: var(--soft); font-size: 13px; }
section { margin-top: 12px; padding: 12px 16px; background: var(--card); overflow-x: auto;
  border: 1px solid var(--line); border-radius: 8px; }
.ok { --tone: var(--ok); } .warn { --tone: var(--warn); }
.fail { --tone: var(--fail); } .untested { --tone: var(--untested); }
#banner { border-left: 5px solid var(--tone); white-space: pre-line; }
#banner h2 { color: var(--tone); font-size: 16px; }
svg { display: block; }
svg text { fill: var(--soft); font-size: 11px; }
svg line { stroke: var(--line); }
svg rect { fill: var(--tone, var(--ok)); }
svg circle { fill: var(--ink); }
.chart g:hover { opacity: .65; }
.maps { display: flex; gap: 24px; align-items: start; }
.maps figure { margin: 0; min-width: 140px; }
.maps figure:not(:last-child) { width: 140px; }
.maps figure:last-child { flex: 1; }
.maps svg { background: var(--line); shape-rendering: crispEdges; }
table { width: 100%; border-collapse: collapse; font-size: 13px;
  font-variant-numeric: tabular-nums; }
th, td { padding: 3px 8px; border-bottom: 1px solid var(--line); text-align: left;
  white-space: nowrap; }
td:last-child:not(.number) { white-space: normal; min-width: 12em; }
th button { all: unset; cursor: pointer; color: var(--soft); }
th button:focus-visible { outline: 2px solid var(--ok); }
th[aria-sort=descending] button::after { content: " \2193"; }
th[aria-sort=ascending] button::after { content: " \2191"; }
.number { text-align: right; }
td.ok, td.warn, td.fail, td.untested { color: var(--tone); font-weight: 600; }
)";

constexpr std::string_view kScript = R"(
for (const heading of document.querySelectorAll("th")) heading.onclick = () => {
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = row => {
    const cell = row.cells[heading.cellIndex];
    return "sort" in cell.dataset ? Number(cell.dataset.sort) : cell.textContent;
  };
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows].sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
  for (const row of rows) body.append(row);
};
)";

// A chart's plot area, in the units of its view box.
constexpr double kLeft = 48;
constexpr double kWidth = 912;
constexpr double kTop = 10;
constexpr double kHeight = 120;
constexpr size_t kMaxLabels = 32;

/// A vertical axis with round ends that holds every finite value.
class ValueAxis {
 public:
  ValueAxis(std::span<const Bar> bars, Scale scale) : logarithmic_(scale == Scale::logarithmic) {
    double least = std::numeric_limits<double>::max();
    double most = 0;
    for (const Bar& bar : bars) {
      for (const double value : {bar.value, bar.marker.value_or(0)}) {
        if (!std::isfinite(value) || value <= 0) continue;
        least = std::min(least, value);
        most = std::max(most, value);
      }
    }
    if (most == 0) least = most = 1;
    if (logarithmic_) {
      low_ = std::ceil(std::log10(least)) - 1;
      step_ = std::ceil((std::ceil(std::log10(most)) - low_) / 6);
      ticks_ = static_cast<int>(std::ceil((std::log10(most) - low_) / step_));
    } else {
      step_ = std::pow(10.0, std::floor(std::log10(most)));
      if (most < 3 * step_) step_ /= 2;
      ticks_ = static_cast<int>(std::ceil(most / step_));
    }
  }

  double y(double value) const {
    const double position = logarithmic_ ? std::log10(value) : value;
    const double share = value > 0 ? (position - low_) / (step_ * ticks_) : 0;
    return kTop + kHeight * (1 - std::clamp(share, 0.0, 1.0));
  }

  std::string grid() const {
    std::string markup;
    for (int tick = 0; tick <= ticks_; ++tick) {
      const double position = low_ + tick * step_;
      const double value = logarithmic_ ? std::pow(10.0, position) : position;
      markup +=
          fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
                      R"(<text x="{0}" y="{2:.1f}" dx="-6" dy="4" text-anchor="end">{3:g}</text>)",
                      kLeft, kLeft + kWidth, y(value), tick == 0 ? 0 : value);
    }
    return markup;
  }

 private:
  bool logarithmic_;
  double low_ = 0;
  double step_ = 1;
  int ticks_ = 1;
};

std::string table_cell(const Cell& cell) {
  if (!cell.number) return fmt::format(R"(<td class="{}">{}</td>)", cell.tone, escape(cell.text));
  constexpr double kLargest = std::numeric_limits<double>::max();
  return fmt::format(R"(<td class="number {}" data-sort="{}">{}</td>)", cell.tone,
                     std::clamp(*cell.number, -kLargest, kLargest), escape(cell.text));
}

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    escaped += is_special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

Cell number_cell(std::optional<double> number) {
  if (!number) return {"-", -std::numeric_limits<double>::infinity()};
  return {fmt::format("{:.3g}", *number), number};
}

std::string table(std::string_view id, const std::vector<std::string_view>& headings,
                  std::span<const std::vector<Cell>> rows) {
  std::string markup = fmt::format(R"(<table id="{}"><thead><tr>)", escape(id));
  for (size_t i = 0; i < headings.size(); ++i) {
    const bool is_numeric = !rows.empty() && rows.front()[i].number;
    markup += fmt::format(R"(<th class="{}"><button>{}</button></th>)", is_numeric ? "number" : "",
                          escape(headings[i]));
  }
  markup += "</tr></thead><tbody>\n";
  for (const std::vector<Cell>& row : rows) {
    markup += "<tr>";
    for (const Cell& cell : row) markup += table_cell(cell);
    markup += "</tr>\n";
  }
  return markup + "</tbody></table>";
}

std::string bar_chart(std::span<const Bar> bars, Scale scale) {
  const ValueAxis axis(bars, scale);
  const double slot = kWidth / static_cast<double>(std::max<size_t>(bars.size(), 1));
  const double width = std::min(0.7 * slot, 40.0);
  std::string markup = fmt::format(R"(<svg class="chart" viewBox="0 0 {} {}">{})", kLeft + kWidth,
                                   kTop + kHeight + 20, axis.grid());
  for (size_t i = 0; i < bars.size(); ++i) {
    const Bar& bar = bars[i];
    const double x = kLeft + slot * (static_cast<double>(i) + 0.5);
    // A bar has a minimum height, so that a zero still shows its colour.
    const double top = std::min(axis.y(bar.value), kTop + kHeight - 2);
    markup +=
        fmt::format(R"(<g class="{}"><title>{}</title>)"
                    R"(<rect x="{:.2f}" y="{:.1f}" width="{:.2f}" height="{:.1f}"/>)",
                    bar.tone, escape(bar.tooltip), x - width / 2, top, width, kTop + kHeight - top);
    if (bar.marker.value_or(0) > 0) {
      markup += fmt::format(R"(<circle cx="{:.2f}" cy="{:.1f}" r="{:.1f}"/>)", x,
                            axis.y(*bar.marker), std::clamp(width / 2, 1.5, 3.0));
    }
    if (i % divide_up(bars.size(), kMaxLabels) == 0) {
      markup += fmt::format(R"(<text x="{:.2f}" y="{}" text-anchor="middle">{}</text>)", x,
                            kTop + kHeight + 15, escape(bar.label));
    }
    markup += "</g>\n";
  }
  return markup + "</svg>";
}

std::string banner(std::string_view lines, std::string_view tone) {
  const size_t end = std::min(lines.find('\n'), lines.size());
  return fmt::format(R"(<section id="banner" class="{}"><h2>{}</h2><p>{}</p></section>)", tone,
                     escape(lines.substr(0, end)),
                     escape(lines.substr(std::min(end + 1, lines.size()))));
}

std::string section(std::string_view heading, std::string_view caption, std::string_view markup) {
  return fmt::format("\n<section><h2>{}</h2><p class=\"caption\">{}</p>\n{}</section>",
                     escape(heading), escape(caption), markup);
}

std::string page(std::string_view title, std::string_view subtitle, std::string_view markup) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1><p class="caption">{2}</p>
{3}
<script>{4}</script></body></html>
)",
                     escape(title), kStyle, escape(subtitle), markup, kScript);
}

}  // namespace ferrule::html
