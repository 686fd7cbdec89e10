#include "fallback_output.h"

#include <fmt/core.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "text.h"

namespace ferrule::cli {

Json fallbacks_json(std::span<const FallbackOperator> fallbacks) {
  Json::Array items;
  for (const FallbackOperator& op : fallbacks) {
    items.emplace_back(Json::Object{
        {"index", op.index}, {"type", op.type}, {"backend", op.backend}, {"reason", op.reason}});
  }
  return items;
}

void print_fallbacks(std::string_view owner, std::span<const FallbackOperator> fallbacks) {
  std::map<std::string, std::map<std::pair<std::string, std::string>, std::vector<int>>> groups;
  for (const FallbackOperator& op : fallbacks) {
    groups[op.backend][{op.type, op.reason}].push_back(op.index);
  }
  for (const auto& [backend, causes] : groups) {
    std::vector<int> all;
    for (const FallbackOperator& op : fallbacks) {
      if (op.backend == backend) all.push_back(op.index);
    }
    fmt::print("\n{} leaves operators {} to {}\n", owner, format_ranges(all),
               backend == "reference" ? "the reference" : backend);
    for (const auto& [cause, ops] : causes) {
      fmt::print("  {} ({}): {}\n", cause.first, format_ranges(ops), cause.second);
    }
  }
}

}  // namespace ferrule::cli
