#include "diff/twin/twin_match.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "base/fail.h"
#include "graph/run_node.h"
#include "ops/quantization/convert.h"

namespace ferrule::verify {
namespace {

/// Whether the original's values can be given to the twin's tensor.
bool fits(const TensorDef& original, const TensorDef& twin) {
  return twin.dynamic || (!original.dynamic && original.info.shape == twin.info.shape);
}

std::optional<std::string> mismatch(const char* kind, const Graph& original,
                                    const std::vector<TensorId>& ours, const Graph& twin,
                                    const std::vector<TensorId>& theirs) {
  if (ours.size() != theirs.size()) {
    return fmt::format("it has {} {}s and the model has {}", theirs.size(), kind, ours.size());
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    const TensorDef& tensor = original.tensor(ours[i]);
    if (tensor.dynamic || fits(tensor, twin.tensor(theirs[i]))) continue;
    return fmt::format("its {} {} is {} and the model's is {}", kind, i,
                       to_string(twin.info(theirs[i])), to_string(tensor.info));
  }
  return std::nullopt;
}

bool has_same_op_type(const OperatorView::Operator& a, const OperatorView::Operator& b) {
  return a.principal && b.principal && a.principal->has_type_of(*b.principal);
}

/// The activations that ONNX's quantizers drop.
bool is_clamp(const OperatorView& view, int op) {
  const std::string& type = view.graph().operators[static_cast<size_t>(op)].type;
  return (type == "Relu" || type == "Clip") && view.at(op).inputs.size() == 1;
}

class Matcher {
 public:
  Matcher(const OperatorView& original, const OperatorView& twin)
      : original_(original),
        twin_(twin),
        implied_scales_(find_implied_scales(twin.graph())),
        matches_(twin.graph().tensors.size(), TensorId::none),
        producers_(original.graph().tensors.size(), -1),
        taken_(original.graph().tensors.size()) {
    for (int op = 0; op < original.count(); ++op) {
      if (original.at(op).nodes.empty()) continue;
      for (const TensorId id : original.at(op).outputs) {
        producers_[index_of(id)] = op;
        by_name_.emplace(original.graph().tensor(id).name, id);
      }
      by_sources_.emplace(sources(original, op), op);
      by_sources_.emplace(sources_past_clamps(op), op);
    }
  }

  std::vector<TensorId> match() {
    const Graph& ours = original_.graph();
    const Graph& theirs = twin_.graph();
    for (size_t i = 0; i < theirs.inputs.size(); ++i) {
      matches_[index_of(theirs.inputs[i])] = ours.inputs[i];
    }
    for (int op = 0; op < twin_.count(); ++op) {
      const std::vector<TensorId>& outputs = twin_.at(op).outputs;
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (twin_.at(op).nodes.empty() || theirs.tensor(outputs[i]).constant) continue;
        const TensorId found = find(op, i);
        if (found != TensorId::none && !is_comparable(found, outputs[i])) {
          if (changes_only_the_type(twin_, op)) without_scales_[outputs[i]] = found;
          continue;
        }
        matches_[index_of(outputs[i])] = found;
        if (found != TensorId::none) taken_[index_of(found)] = true;
      }
    }
    for (size_t i = 0; i < theirs.outputs.size(); ++i) {
      TensorId& match = matches_[index_of(theirs.outputs[i])];
      const bool can_match = fits(ours.tensor(ours.outputs[i]), theirs.tensor(theirs.outputs[i]));
      if (match == TensorId::none && can_match) match = ours.outputs[i];
    }
    return std::move(matches_);
  }

 private:
  using Sources = std::set<TensorId>;

  static Sources sources(const OperatorView& view, int op) {
    Sources ids;
    for (const TensorId id : view.graph().operators[static_cast<size_t>(op)].inputs) {
      if (is_computed(view.graph(), id)) ids.insert(id);
    }
    return ids;
  }

  Sources sources_past_clamps(int op) const {
    Sources ids;
    for (const TensorId id : sources(original_, op)) {
      const int producer = producers_[index_of(id)];
      ids.insert(producer >= 0 && is_clamp(original_, producer) ? original_.at(producer).inputs[0]
                                                                : id);
    }
    return ids;
  }

  /// A twin's integers can be compared with the original's floats only if they have a scale.
  bool is_comparable(TensorId original, TensorId twin) const {
    const TensorInfo& info = twin_.graph().info(twin);
    return !is_float(original_.graph().info(original).dtype) || is_float(info.dtype) ||
           info.is_quantized() || implied_scales_.contains(twin);
  }

  TensorId find(int op, size_t output) const {
    const TensorDef& tensor = twin_.graph().tensor(twin_.at(op).outputs[output]);
    Sources matched;
    for (const TensorId id : sources(twin_, op)) matched.insert(matches_[index_of(id)]);

    std::set<TensorId> candidates;
    for (auto [at, end] = by_sources_.equal_range(matched); at != end; ++at) {
      const std::vector<TensorId>& outputs = original_.at(at->second).outputs;
      if (output < outputs.size()) candidates.insert(outputs[output]);
    }
    const bool has_unique_name = !tensor.name.empty() && by_name_.count(tensor.name) == 1;
    if (has_unique_name) candidates.insert(by_name_.find(tensor.name)->second);

    const bool is_conversion = changes_only_the_type(twin_, op);
    TensorId best = TensorId::none;
    std::tuple<int, bool, ptrdiff_t> best_score;
    for (const TensorId id : candidates) {
      const TensorDef& other = original_.graph().tensor(id);
      if (taken_[index_of(id)] || other.constant || !fits(other, tensor)) continue;
      const int producer = producers_[index_of(id)];
      if (is_conversion != changes_only_the_type(original_, producer)) continue;
      // A match needs two of the signs below. Ties go to the same sources, then to the longest
      // common prefix, since converters keep the start of a name that they change.
      const bool same_name = has_unique_name && other.name == tensor.name;
      const bool same_sources =
          sources(original_, producer) == matched || sources_past_clamps(producer) == matched;
      const bool same_op_type = has_same_op_type(original_.at(producer), twin_.at(op));
      // After operators that only the twin has, the name is all that there is to go by.
      const bool rejoins = same_name && matched.contains(TensorId::none);
      const int signs = int{same_name} + int{rejoins} + int{same_sources} + int{same_op_type};
      const std::tuple score(
          signs, same_sources,
          std::ranges::mismatch(tensor.name, other.name).in1 - tensor.name.begin());
      if (signs < 2 || score <= best_score) continue;
      best = id;
      best_score = score;
    }
    if (best == TensorId::none && is_conversion) {
      const TensorId input = twin_.graph().operators[static_cast<size_t>(op)].inputs.front();
      return without_scales_.contains(input) ? without_scales_.at(input)
                                             : matches_[index_of(input)];
    }
    return best;
  }

  const OperatorView& original_;
  const OperatorView& twin_;
  std::map<TensorId, Quantization> implied_scales_;
  std::vector<TensorId> matches_;
  /// What quantized tensors stand for whose scales are not known, as with 16 bits or an infinite
  /// scale. They are matched again once they are dequantized.
  std::map<TensorId, TensorId> without_scales_;
  /// The remaining members describe the original.
  std::vector<int> producers_;
  std::vector<bool> taken_;
  std::multimap<std::string_view, TensorId> by_name_;
  std::multimap<Sources, int> by_sources_;
};

}  // namespace

bool changes_only_the_type(const OperatorView& view, int op) {
  constexpr std::array<std::string_view, 4> kTypes = {"QUANTIZE", "DEQUANTIZE", "QuantizeLinear",
                                                      "DequantizeLinear"};
  return std::ranges::count(kTypes, view.graph().operators[static_cast<size_t>(op)].type) > 0;
}

std::map<TensorId, Quantization> find_implied_scales(const Graph& graph) {
  std::map<TensorId, Quantization> scales;
  for (const Node& node : graph.nodes) {
    if (!node.op.is<ops::Convert>()) continue;
    const TensorInfo& from = graph.info(node.inputs[0]);
    const TensorInfo& to = graph.info(node.outputs[0]);
    if (from.dtype != to.dtype || from.is_quantized() == to.is_quantized()) continue;
    if (to.is_quantized()) scales.emplace(node.inputs[0], to.quantization);
    if (from.is_quantized()) scales.emplace(node.outputs[0], from.quantization);
  }
  return scales;
}

std::map<TensorId, int> find_dropped_activations(const OperatorView& original,
                                                 std::span<const TensorId> matches) {
  const std::set<TensorId> matched(matches.begin(), matches.end());
  std::multimap<TensorId, int> readers;
  for (int op = 0; op < original.count(); ++op) {
    for (const TensorId id : original.at(op).inputs) readers.emplace(id, op);
  }
  std::map<TensorId, int> dropped;
  for (const auto& [id, op] : readers) {
    if (is_clamp(original, op) && readers.count(id) == 1 &&
        !matched.contains(original.at(op).outputs[0])) {
      dropped.emplace(id, op);
    }
  }
  return dropped;
}

std::optional<std::string> port_mismatch(const Graph& original, const Graph& twin) {
  auto problem = mismatch("input", original, original.inputs, twin, twin.inputs);
  return problem ? problem : mismatch("output", original, original.outputs, twin, twin.outputs);
}

std::vector<TensorId> match_tensors(const OperatorView& original, const OperatorView& twin) {
  return Matcher(original, twin).match();
}

}  // namespace ferrule::verify
