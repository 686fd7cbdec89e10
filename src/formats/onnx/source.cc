#include "formats/onnx/source.h"

#include <algorithm>
#include <string>
#include <utility>

#include "formats/lowering/dimensions.h"
#include "formats/onnx/contents.h"
#include "formats/onnx/name_scope.h"
#include "formats/protobuf.h"

namespace ferrule::onnx {
namespace {

using protobuf::Field;
using protobuf::Fields;
using Type = Attribute::Type;

/// Calls `take` with each field that holds the value of `attribute`, which may be null.
template <typename Take>
void for_each_value(const Attribute* attribute, const Take& take) {
  if (attribute == nullptr) return;
  const uint32_t number =
      attribute->type == Type::sparse_tensor ? 22 : static_cast<uint32_t>(attribute->type) + 1;
  for (const Field& field : Fields(attribute->encoded)) {
    if (field.number() == number) take(field);
  }
}

/// A writer may leave out a value that is zero or empty.
template <typename T>
T single_value(const Attribute* attribute, std::optional<T> otherwise, T (Field::*read)() const) {
  T value = attribute == nullptr ? otherwise.value_or(T{}) : T{};
  for_each_value(attribute, [&](const Field& field) { value = (field.*read)(); });
  return value;
}

}  // namespace

Source::Source(NameScope& scope, const NodeMessage& node, std::vector<Term> inputs, int64_t opset)
    : scope_(scope),
      node_(node),
      inputs_(std::move(inputs)),
      opset_(opset),
      inputs_read_(inputs_.size()),
      attributes_read_(node.attributes.size()) {}

lowering::Builder& Source::builder() const noexcept { return scope_.builder(); }

Term Source::optional_input(size_t i) {
  if (i >= inputs_.size()) return {};
  inputs_read_[i] = true;
  return inputs_[i];
}

Term Source::input(size_t i) {
  const Term term = optional_input(i);
  if (!term) fail(ErrorCode::invalid_model, "input {} is missing", i);
  return term;
}

std::vector<Term> Source::inputs(size_t first) {
  std::vector<Term> terms;
  for (size_t i = first; i < inputs_.size(); ++i) terms.push_back(input(i));
  return terms;
}

size_t Source::output_count() const noexcept { return node_.outputs.size(); }

std::string_view Source::output_name() const noexcept {
  return node_.outputs.empty() ? std::string_view() : node_.outputs[0];
}

bool Source::wants(size_t output) const noexcept {
  return output < node_.outputs.size() && !node_.outputs[output].empty();
}

bool Source::has(std::string_view name) const noexcept {
  return std::ranges::count(node_.attributes, name, &Attribute::name) > 0;
}

void Source::ignore(std::string_view name) {
  for (size_t i = 0; i < attributes_read_.size(); ++i) {
    if (node_.attributes[i].name == name) attributes_read_[i] = true;
  }
}

const Attribute* Source::find(std::string_view name, int type, bool required) {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) {
    if (required) fail(ErrorCode::invalid_model, "its attribute {} is missing", name);
    return nullptr;
  }
  if (static_cast<int>(found->type) != type) {
    fail(ErrorCode::invalid_model, "its attribute {} has the wrong type", name);
  }
  attributes_read_[static_cast<size_t>(found - node_.attributes.begin())] = true;
  return &*found;
}

int64_t Source::integer(std::string_view name, std::optional<int64_t> otherwise) {
  return single_value(find(name, static_cast<int>(Type::integer), !otherwise), otherwise,
                      &Field::integer);
}

bool Source::flag(std::string_view name, bool otherwise) {
  return integer(name, otherwise ? 1 : 0) != 0;
}

float Source::real(std::string_view name, std::optional<float> otherwise) {
  return single_value(find(name, static_cast<int>(Type::real), !otherwise), otherwise,
                      &Field::float32);
}

std::string_view Source::text(std::string_view name, std::optional<std::string_view> otherwise) {
  return single_value(find(name, static_cast<int>(Type::text), !otherwise), otherwise,
                      &Field::bytes);
}

size_t Source::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view given = text(name, *choices.begin());
  const auto found = std::ranges::find(choices, given);
  if (found == choices.end()) {
    fail(ErrorCode::unsupported, "its {}, {}, is not implemented", name, quote(given));
  }
  return static_cast<size_t>(found - choices.begin());
}

DType Source::dtype(std::string_view name, std::optional<DType> otherwise) {
  if (otherwise && !has(name)) return *otherwise;
  const int64_t number = integer(name);
  const std::optional<DType> type = element_type(number);
  if (!type)
    fail(ErrorCode::unsupported, "its attribute {} {}", name, describe_missing_type(number));
  return *type;
}

std::vector<int64_t> Source::integers(std::string_view name, std::vector<int64_t> otherwise) {
  const Attribute* attribute = find(name, static_cast<int>(Type::integers), false);
  if (attribute == nullptr) return otherwise;
  std::vector<int64_t> values;
  for_each_value(attribute, [&](const Field& field) { field.append_to(values); });
  builder().charge(values.size());
  return values;
}

std::vector<float> Source::reals(std::string_view name) {
  std::vector<float> values;
  for_each_value(find(name, static_cast<int>(Type::reals), false),
                 [&](const Field& field) { field.append_to(values); });
  builder().charge(values.size() * sizeof(float));
  return values;
}

std::vector<std::string_view> Source::texts(std::string_view name) {
  std::vector<std::string_view> values;
  for_each_value(find(name, static_cast<int>(Type::texts), false),
                 [&](const Field& field) { values.push_back(field.bytes()); });
  return values;
}

Term Source::tensor(std::string_view name, bool may_have_contents) {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) return {};
  const bool is_sparse = found->type == Type::sparse_tensor;
  const Attribute* attribute =
      find(name, static_cast<int>(is_sparse ? found->type : Type::tensor), true);
  const auto encoded = single_value<std::string_view>(attribute, {}, &Field::bytes);
  builder().charge(encoded.size());  // A function may pass it on many times.
  Weights& weights = scope_.library().weights;
  Weight weight = is_sparse ? weights.read_sparse(encoded) : weights.read(encoded);
  if (weight.contents && !may_have_contents)
    weight.unsupported_reason = describe_contents(*weight.contents);
  if (!weight.unsupported_reason.empty())
    fail(ErrorCode::unsupported, "its {} {}", name, weight.unsupported_reason);
  return builder().constant(std::move(weight.value), std::move(weight.contents));
}

PartialInfo Source::type(std::string_view name) {
  const Attribute* attribute = find(name, static_cast<int>(Type::type_proto), true);
  const ValueInfo value = parse_type(single_value<std::string_view>(attribute, {}, &Field::bytes));
  if (!value.info) fail(ErrorCode::unsupported, "its {} {}", name, value.unsupported_reason);
  return *value.info;
}

std::string_view Source::graph(std::string_view name) {
  return graph_of(*find(name, static_cast<int>(Type::graph), true));
}

std::vector<std::string_view> Source::captured_names() const {
  return scope_.library().dependencies.captured_by(node_);
}

Term Source::list(std::string_view name, size_t i) {
  if (has(name)) return builder().integers(integers(name));
  const Term given = optional_input(i);
  return given ? lowering::join(builder(), {given}) : given;
}

void Source::expect_all_read() const {
  std::string unread;
  for (size_t i = 0; i < attributes_read_.size(); ++i) {
    if (attributes_read_[i]) continue;
    unread += fmt::format("{}the attribute {}", unread.empty() ? "" : ", ",
                          quote(node_.attributes[i].name));
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_read_[i] || !inputs_[i]) continue;
    unread += fmt::format("{}input {}", unread.empty() ? "" : ", ", i);
    break;
  }
  if (!unread.empty()) fail(ErrorCode::unsupported, "it is not implemented with {}", unread);
}

}  // namespace ferrule::onnx
