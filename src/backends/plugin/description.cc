#include "backends/plugin/description.h"

#include "tensor/c_tensor.h"

namespace ferrule::plugin {
namespace {

/// Makes a single number a list of one.
Attribute::Value as_text_or_list(const Attribute::Value& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return std::vector<int64_t>{*truth ? 1 : 0};
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::vector{*integer};
  if (const auto* real = std::get_if<double>(&value)) return std::vector{*real};
  return value;
}

}  // namespace

const ferrule_node* Description::node(const Node& node) {
  std::vector<const ferrule_attribute*>& list = attribute_lists_.emplace_back();
  for (const Attribute& each : node.op.attributes()) list.push_back(attribute(each));
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): an operator's name is a literal.
  const char* name = node.op.name().data();
  return &nodes_.emplace_back(ferrule_node{name, list.size(), list.data(), node.inputs.size(),
                                           tensors(node.inputs), node.outputs.size(),
                                           tensors(node.outputs)});
}

const ferrule_tensor* const* Description::tensors(std::span<const TensorId> ids) {
  std::vector<const ferrule_tensor*>& list = tensor_lists_.emplace_back();
  for (const TensorId id : ids) list.push_back(id == TensorId::none ? nullptr : tensor(id));
  return list.data();
}

const ferrule_tensor* Description::tensor(TensorId id) {
  const auto [entry, is_new] = tensors_.try_emplace(id);
  if (!is_new) return &entry->second;
  const TensorDef& def = graph_.tensor(id);
  const void* data = nullptr;
  if (def.constant) {
    data = constants_.emplace_back(def.constant.load())->bytes().data();
    // An empty constant must not look like a computed tensor.
    if (data == nullptr) data = &def;
  }
  entry->second = to_c_tensor(def.name.c_str(), def.info, data);
  return &entry->second;
}

const ferrule_attribute* Description::attribute(const Attribute& attribute) {
  const Attribute& held =
      values_.emplace_back(Attribute{attribute.name, as_text_or_list(attribute.value)});
  ferrule_attribute& result =
      attributes_.emplace_back(ferrule_attribute{.name = held.name.c_str()});
  if (const auto* text = std::get_if<std::string>(&held.value)) {
    result.text = text->c_str();
  } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&held.value)) {
    result.count = integers->size();
    result.integers = integers->data();
  } else if (const auto* reals = std::get_if<std::vector<double>>(&held.value)) {
    result.count = reals->size();
    result.reals = reals->data();
  }
  return &result;
}

}  // namespace ferrule::plugin
