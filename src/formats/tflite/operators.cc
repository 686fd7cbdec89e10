#include "formats/tflite/operators.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/fail.h"
#include "formats/tflite/builtin_names.h"
#include "formats/tflite/import.h"
#include "formats/tflite/source.h"

namespace ferrule::tflite {
namespace {

int32_t builtin_code(const fb::OperatorCode& code) {
  return std::max<int32_t>(code.short_code(), code.code());
}

const LoweringRule* find(std::span<const LoweringRule> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &LoweringRule::name);
  return found == table.end() ? nullptr : &*found;
}

std::array<std::span<const LoweringRule>, 6> builtin_tables() {
  return {arithmetic_operators(), control_operators(),   layer_operators(),
          movement_operators(),   recurrent_operators(), signal_operators()};
}

const LoweringRule& rule_for(const fb::OperatorCode& code) {
  if (is_custom(code)) {
    const LoweringRule* custom = find(custom_operators(), operator_type(code));
    if (custom == nullptr) fail(ErrorCode::unsupported, "it is a custom operator");
    return *custom;
  }
  const std::string_view name = builtin_name(builtin_code(code));
  if (name.empty()) {
    fail(ErrorCode::unsupported, "the builtin code {} is unknown, and may be newer than Ferrule",
         builtin_code(code));
  }
  for (const std::span<const LoweringRule> table : builtin_tables()) {
    if (const LoweringRule* builtin = find(table, name)) return *builtin;
  }
  fail(ErrorCode::unsupported, "it is not implemented");
}

}  // namespace

bool is_custom(const fb::OperatorCode& code) {
  return builtin_name(builtin_code(code)) == "CUSTOM";
}

bool changes_variables(const fb::OperatorCode& code) {
  return find(recurrent_operators(), builtin_name(builtin_code(code))) != nullptr;
}

std::string operator_type(const fb::OperatorCode& code) {
  if (is_custom(code) && size_of(code.custom_name()) > 0) {
    constexpr size_t kMaxLength = 100;
    return printable(code.custom_name()->string_view().substr(0, kMaxLength));
  }
  const std::string_view name = builtin_name(builtin_code(code));
  return name.empty() ? fmt::format("BUILTIN_{}", builtin_code(code)) : std::string(name);
}

void translate_operator(Reader& reader, const fb::OperatorCode& code, const fb::Operator& op,
                        const Graph& graph, Node& node) {
  const LoweringRule& rule = rule_for(code);
  if (code.version() > rule.max_version) {
    fail(ErrorCode::unsupported, "it has version {}, and the newest that Ferrule knows is {}",
         code.version(), rule.max_version);
  }
  node.op = rule.translate({reader, op, graph, node});
}

std::vector<std::string_view> importable_operators() {
  std::vector<std::string_view> names;
  const auto add = [&](std::span<const LoweringRule> table) {
    for (const LoweringRule& rule : table) names.push_back(rule.name);
  };
  std::ranges::for_each(builtin_tables(), add);
  add(custom_operators());
  std::ranges::sort(names);
  return names;
}

}  // namespace ferrule::tflite
