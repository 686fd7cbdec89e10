#include "formats/onnx/operators.h"

#include <map>

#include "formats/onnx/layers.h"

namespace ferrule::onnx {
namespace {

std::map<std::string_view, const LoweringRule*> index_tables() {
  std::map<std::string_view, const LoweringRule*> index;
  for (const std::span<const LoweringRule> table : {
           activation_operators(), arithmetic_operators(), attention_operators(),
           control_operators(),    feature_operators(),    fused_operators(),
           generating_operators(), indexing_operators(),   language_operators(),
           layer_operators(),      movement_operators(),   packing_operators(),
           predictor_operators(),  quantized_operators(),  random_operators(),
           recurrent_operators(),  reduction_operators(),  sampling_operators(),
           search_operators(),     sequence_operators(),   shape_operators(),
           signal_operators(),     tree_operators(),       window_operators(),
       }) {
    for (const LoweringRule& rule : table) index.emplace(rule.type, &rule);
  }
  return index;
}

}  // namespace

const LoweringRule* find_rule(std::string_view type) {
  static const auto kIndex = index_tables();
  const auto found = kIndex.find(type);
  return found == kIndex.end() ? nullptr : found->second;
}

}  // namespace ferrule::onnx
