#include "formats/onnx/operators.h"

#include <map>

namespace ferrule::onnx {
namespace {

std::map<std::string_view, const Translation*> index_tables() {
  std::map<std::string_view, const Translation*> index;
  for (const std::span<const Translation> table : {
           activation_operators(),
           arithmetic_operators(),
           control_operators(),
           generating_operators(),
           indexing_operators(),
           layer_operators(),
           movement_operators(),
           packing_operators(),
           reduction_operators(),
           search_operators(),
           shape_operators(),
       }) {
    for (const Translation& translation : table) index.emplace(translation.type, &translation);
  }
  return index;
}

}  // namespace

const Translation* find_translation(std::string_view type) {
  static const auto kIndex = index_tables();
  const auto found = kIndex.find(type);
  return found == kIndex.end() ? nullptr : found->second;
}

}  // namespace ferrule::onnx
