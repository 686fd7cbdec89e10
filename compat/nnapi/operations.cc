#include "nnapi/operations.h"

#include <algorithm>
#include <regex>
#include <string>

#include "base/fail.h"

namespace ferrule::compat::nnapi {
namespace {

/// RANK is the last of feature level 4.
constexpr int32_t kLastCode = 101;

const Rule* rule_for(int32_t code) {
  for (const std::span<const Rule> rules : {image_rules(), recurrent_rules(), tensor_rules()}) {
    if (const auto found = std::ranges::find(rules, code, &Rule::code); found != rules.end())
      return &*found;
  }
  return nullptr;
}

char letter_of(const Operand& operand, Kind first) {
  if (operand.is_tensor()) return operand.kind == first ? 'S' : 'T';
  if (operand.kind == Kind::float32 || operand.kind == Kind::float16) return 'F';
  if (operand.kind == Kind::boolean) return 'B';
  return operand.kind == Kind::int32 ? 'I' : '?';
}

}  // namespace

void check_signature(std::span<const Operand> operands, const Operation& operation) {
  expect(operation.code >= 0 && operation.code <= kLastCode,
         "feature level 4 has no operation with this code");
  // The matcher's stack grows with the text.
  constexpr size_t kMostOperands = 4096;
  expect(!operation.inputs.empty() && !operation.outputs.empty() &&
             operation.inputs.size() + operation.outputs.size() <= kMostOperands,
         "an operation needs inputs and outputs, and at most 4096 of them");
  const Rule* rule = rule_for(operation.code);
  if (rule == nullptr) return;
  const Kind first = operands[operation.inputs[0]].kind;
  std::string letters;
  for (const uint32_t index : operation.inputs) letters += letter_of(operands[index], first);
  letters += '>';
  for (const uint32_t index : operation.outputs) letters += letter_of(operands[index], first);
  std::string pattern;
  for (const char letter : std::string_view(rule->signature))
    pattern += letter == 'T' ? std::string("[ST]") : std::string{letter};
  if (!std::regex_match(letters, std::regex(pattern)))
    throw Failure(kBadData,
                  fmt::format("the operands of {} have the wrong number or types", rule->name));
}

void translate(int32_t code, Translator& op) {
  const Rule* rule = rule_for(code);
  if (rule == nullptr)
    fail(ErrorCode::unsupported, "the operation with code {} is not implemented", code);
  rule->translate(rule->name, op);
}

fb::Activation fused_activation(const Translator& op, size_t i) {
  // The two number these alike.
  const int32_t code = op.integer(i);
  if (code < 0 || code > static_cast<int32_t>(fb::Activation::relu6))
    fail(ErrorCode::invalid_model, "there is no fused activation with the code {}", code);
  return static_cast<fb::Activation>(code);
}

}  // namespace ferrule::compat::nnapi
