#include "formats/onnx/operators.h"

#include <map>

#include "formats/onnx/layers.h"

namespace ferrule::onnx {
namespace {

std::map<std::string_view, const Translation*> index_tables() {
  std::map<std::string_view, const Translation*> index;
  for (const std::span<const Translation> table : {
           activation_operators(),
           arithmetic_operators(),
           attention_operators(),
           control_operators(),
           fused_operators(),
           generating_operators(),
           indexing_operators(),
           layer_operators(),
           movement_operators(),
           packing_operators(),
           quantized_operators(),
           recurrent_operators(),
           reduction_operators(),
           sampling_operators(),
           search_operators(),
           shape_operators(),
           signal_operators(),
           window_operators(),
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
