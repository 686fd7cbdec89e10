#include "formats/onnx/contents.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/fail.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/tensor_lists.h"

namespace ferrule::onnx {
namespace {

using ValueKind = ValueType::Kind;

bool is_among(std::string_view type, std::initializer_list<std::string_view> types) noexcept {
  return std::ranges::count(types, type) > 0;
}

bool takes(std::string_view type, size_t input, const Contents& contents) noexcept {
  if (type == "Identity" || (type == "Loop" && input >= 2)) return true;
  if (contents.type.is_list()) {
    return type == "SequenceMap" ||
           (input == 0 && is_among(type, {"ConcatFromSequence", "Optional", "OptionalGetElement",
                                          "OptionalHasElement", "SequenceAt", "SequenceErase",
                                          "SequenceInsert", "SequenceLength"}));
  }
  if (contents.type.kind == ValueKind::class_scores) return false;
  if (contents.narrow_type != 0 && contents.narrow_type != kBfloat16Type &&
      (type.ends_with("DequantizeLinear") || type == "com.microsoft.GatherBlockQuantized")) {
    return true;
  }
  return input == 0 &&
         (keeps_contents(type) || is_among(type, {"Cast", "CastLike", "Shape", "Size"}));
}

}  // namespace

std::shared_ptr<const Contents> label_contents(std::vector<std::string> labels) {
  return std::make_shared<const Contents>(
      Contents{{.kind = ValueKind::labels, .element = DType::int64, .labels = std::move(labels)}});
}

bool holds_labels(Term term) noexcept {
  return term.contents() != nullptr && term.contents()->type.kind == ValueKind::labels;
}

std::string describe_contents(const Contents& contents) {
  const ValueKind kind = contents.type.kind;
  if (kind == ValueKind::class_scores) return "is a sequence of maps";
  if (contents.type.is_list())
    return kind == ValueKind::sequence ? "is a sequence" : "is an optional";
  return describe_missing_type(kind == ValueKind::labels ? kStringType : contents.narrow_type);
}

void check_contents(std::string_view type, std::span<const Term> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Contents* contents = inputs[i] ? inputs[i].contents() : nullptr;
    if (contents == nullptr || takes(type, i, *contents)) continue;
    fail(ErrorCode::unsupported, "input {} {}", i, describe_contents(*contents));
  }
}

bool keeps_contents(std::string_view type) noexcept {
  return is_among(
      type, {"ai.onnx.ml.ArrayFeatureExtractor", "Expand", "Flatten", "Gather", "GatherElements",
             "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"});
}

PartialInfo common_value(const PartialInfo& a, const PartialInfo& b) {
  if (a.contents == b.contents) return common_info(a, b);
  if (a.contents && b.contents && a.contents->type.is_list() && b.contents->type.is_list()) {
    return list_info(common_contents(*a.contents, *b.contents));
  }
  fail(ErrorCode::unsupported, "on one way through it a value {}, and on another it differs",
       describe_contents(a.contents ? *a.contents : *b.contents));
}

}  // namespace ferrule::onnx
