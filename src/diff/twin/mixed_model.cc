#include "diff/twin/mixed_model.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>
#include <utility>

#include "diff/twin/twin_match.h"
#include "ops/quantization/convert.h"

namespace ferrule::verify {
namespace {

/// The types that ONNX Runtime quantizes by default, in one form or another.
constexpr auto kQuantizedOnnxTypes =
    std::to_array<std::string_view>({"Add",
                                     "ArgMax",
                                     "AveragePool",
                                     "BatchNormalization",
                                     "Clip",
                                     "Concat",
                                     "Conv",
                                     "ConvTranspose",
                                     "CumSum",
                                     "Flatten",
                                     "Gather",
                                     "GatherElements",
                                     "Gemm",
                                     "GlobalAveragePool",
                                     "InstanceNormalization",
                                     "LSTM",
                                     "LayerNormalization",
                                     "LeakyRelu",
                                     "MatMul",
                                     "MaxPool",
                                     "Mul",
                                     "Pad",
                                     "Relu",
                                     "Reshape",
                                     "Resize",
                                     "Sigmoid",
                                     "Slice",
                                     "Softmax",
                                     "Split",
                                     "Squeeze",
                                     "TopK",
                                     "Transpose",
                                     "Unsqueeze",
                                     "Where",
                                     "com.microsoft.Attention",
                                     "com.microsoft.EmbedLayerNormalization"});

bool is_usually_quantized(const OperatorView& view, int op) {
  const std::string& type = view.graph().operators[static_cast<size_t>(op)].type;
  return view.module().format != "onnx" || std::ranges::count(kQuantizedOnnxTypes, type) > 0;
}

}  // namespace

/// Writes the mixed graph. Its tensors are the twin's, then the float model's, then new ones.
class Mixer::Splice {
 public:
  Splice(const Mixer& mixer, const std::set<int>& excluded)
      : mixer_(mixer),
        excluded_(excluded),
        original_(mixer.original_.graph()),
        twin_(mixer.twin_.source()),
        graph_{.tensors = twin_.tensors, .inputs = twin_.inputs} {
    for (TensorDef tensor : original_.tensors) {
      tensor.source_id = -1;
      graph_.tensors.push_back(std::move(tensor));
    }
    for (const TensorId id : twin_.inputs) {
      graph_.tensor(id).free_axes = 0;
      note_result(id);
    }
    std::multimap<int, int> replacements;
    for (const int op : excluded) {
      replacements.emplace(mixer.given_by_.at(mixer.original_.at(op).outputs[0]), op);
    }
    auto node = twin_.nodes.begin();
    for (int op = 0; op < mixer.twin_.count(); ++op) {
      for (; node != twin_.nodes.end() && node->source_op == op; ++node) add_twin_node(*node);
      const auto [first, last] = replacements.equal_range(op);
      for (auto at = first; at != last; ++at) add_in_float(at->second, op);
      for (const TensorId id : mixer.twin_.at(op).outputs) note_result(id);
    }
  }

  Mixed finish(std::span<const TensorId> watched) {
    std::vector<size_t> positions;
    for (size_t i = 0; i < watched.size(); ++i) {
      const auto port = std::ranges::find(original_.outputs, watched[i]);
      if (port != original_.outputs.end()) {
        const TensorId id = twin_.outputs[static_cast<size_t>(port - original_.outputs.begin())];
        graph_.outputs.push_back(current(id));
      } else if (mixer_.given_by_.contains(watched[i])) {
        graph_.outputs.push_back(real_value(watched[i]));
      } else {
        continue;
      }
      positions.push_back(i);
    }
    auto module = std::make_shared<Module>(mixer_.twin_.module());
    module->signatures.clear();
    module->graphs.front() = std::move(graph_);
    return {Model(std::move(module)), std::move(positions)};
  }

 private:
  TensorId copy_of(TensorId original) const {
    return static_cast<TensorId>(twin_.tensors.size() + index_of(original));
  }

  TensorId current(TensorId twin_id) const {
    return replaced_.contains(twin_id) ? replaced_.at(twin_id) : twin_id;
  }

  bool stays_rounded(TensorId id) const {
    const auto requests = mixer_.requests_.find(id);
    return requests != mixer_.requests_.end() &&
           !std::ranges::includes(excluded_, requests->second);
  }

  /// Each node is an operator of its own. Planning drops those that a replacement leaves unread.
  void add(Node node) {
    node.source_op = static_cast<int>(graph_.operators.size());
    graph_.operators.push_back({std::string(node.op.name()), node.inputs, node.outputs});
    graph_.nodes.push_back(std::move(node));
  }

  void add_twin_node(Node node) {
    for (TensorId& id : node.inputs) id = current(id);
    add(std::move(node));
  }

  TensorId convert(ops::Convert op, TensorId from, DType dtype, Quantization quantization = {}) {
    const auto id = static_cast<TensorId>(graph_.tensors.size());
    TensorDef result{.info = {dtype, graph_.info(from).shape, std::move(quantization)},
                     .dynamic = graph_.tensor(from).dynamic};
    graph_.tensors.push_back(std::move(result));
    add({op, {from}, {id}});
    return id;
  }

  /// Keeps track of the first float and the first rounded form of each matched tensor.
  void note_result(TensorId twin_id) {
    const TensorId match = mixer_.matches_[index_of(twin_id)];
    if (match == TensorId::none) return;
    if (mixer_.stored_info(twin_id).is_quantized()) {
      rounded_.emplace(match, twin_id);
      return;
    }
    if (mixer_.rounded_floats_.contains(twin_id)) rounded_.emplace(match, twin_id);
    const TensorId first = unrounded_.emplace(match, current(twin_id)).first->second;
    if (!stays_rounded(match) && graph_.info(first) == graph_.info(twin_id)) {
      replaced_[twin_id] = first;
    }
  }

  /// The value that a float operator reads for the float model's tensor `id`.
  TensorId real_value(TensorId id) {
    const DType dtype = original_.info(id).dtype;
    id = mixer_.as_matched(id);
    TensorId value = TensorId::none;
    if (unrounded_.contains(id) && !(stays_rounded(id) && rounded_.contains(id))) {
      value = unrounded_.at(id);
    } else {
      const TensorInfo info = mixer_.stored_info(rounded_.at(id));
      value = current(rounded_.at(id));
      if (info.is_quantized()) {
        if (graph_.info(value) != info) value = convert({}, value, info.dtype, info.quantization);
        value = convert({ops::ConvertKind::dequantize}, value, DType::float32);
      }
    }
    return graph_.info(value).dtype == dtype ? value : convert({}, value, dtype);
  }

  /// `value` in the form of the twin's tensor.
  TensorId stored_as(TensorId twin_id, TensorId value) {
    const TensorInfo info = mixer_.stored_info(twin_id);
    if (info.is_quantized()) {
      if (graph_.info(value).dtype != DType::float32) value = convert({}, value, DType::float32);
      value = convert({ops::ConvertKind::quantize, /*ties_to_even=*/true}, value, info.dtype,
                      info.quantization);
    }
    return graph_.info(value) == twin_.info(twin_id)
               ? value
               : convert({}, value, info.dtype, twin_.info(twin_id).quantization);
  }

  void add_original_nodes(int op, const std::map<TensorId, TensorId>& inputs) {
    const auto place = [&](TensorId& id) {
      if (id != TensorId::none) id = inputs.contains(id) ? inputs.at(id) : copy_of(id);
    };
    for (const NodeId id : mixer_.original_.at(op).nodes) {
      Node node = original_.node(id);
      std::ranges::for_each(node.inputs, place);
      std::ranges::for_each(node.outputs, place);
      add(std::move(node));
    }
  }

  void add_in_float(int op, int twin_op) {
    std::map<TensorId, TensorId> inputs;
    for (const TensorId id : mixer_.original_.at(op).inputs) inputs[id] = real_value(id);
    add_original_nodes(op, inputs);
    for (const TensorId twin_id : mixer_.twin_.at(twin_op).outputs) {
      const TensorId match = mixer_.matches_[index_of(twin_id)];
      if (std::ranges::count(mixer_.original_.at(op).outputs, match) == 0) continue;
      TensorId value = copy_of(match);
      if (const auto dropped = mixer_.dropped_.find(match); dropped != mixer_.dropped_.end()) {
        add_original_nodes(dropped->second, {});
        value = copy_of(mixer_.original_.at(dropped->second).outputs[0]);
      }
      unrounded_[match] = value;
      replaced_[twin_id] = stored_as(twin_id, value);
    }
  }

  const Mixer& mixer_;
  const std::set<int>& excluded_;
  const Graph& original_;
  const Graph& twin_;
  Graph graph_;
  /// By tensor of the twin, what its readers get in its place.
  std::map<TensorId, TensorId> replaced_;
  /// By tensor of the float model: a tensor of the mixed graph, and one of the twin.
  std::map<TensorId, TensorId> unrounded_;
  std::map<TensorId, TensorId> rounded_;
};

Mixer::Mixer(const OperatorView& original, const OperatorView& twin)
    : original_(original),
      twin_(twin),
      matches_(match_tensors(original, twin)),
      implied_scales_(find_implied_scales(twin.graph())),
      dropped_(find_dropped_activations(original, matches_)) {
  index_twin();
  std::erase_if(dropped_, [&](const auto& entry) { return !given_by_.contains(entry.first); });
  for (const auto& [id, op] : dropped_) before_dropped_[original.at(op).outputs[0]] = id;
  find_requests();
}

void Mixer::index_twin() {
  const auto is_unmatched = [&](TensorId id) { return matches_[index_of(id)] == TensorId::none; };
  const auto note = [&](TensorId id, int op) {
    const TensorId match = matches_[index_of(id)];
    if (match == TensorId::none) return;
    given_by_.emplace(match, op);
    if (op >= 0 && changes_only_the_type(twin_, op) && is_float(twin_.graph().info(id).dtype) &&
        std::ranges::any_of(twin_.at(op).inputs, is_unmatched)) {
      rounded_floats_.insert(id);
    }
    if (stored_info(id).is_quantized() || rounded_floats_.contains(id))
      rounded_tensors_.insert(match);
  };
  for (const TensorId id : twin_.graph().inputs) note(id, -1);
  for (int op = 0; op < twin_.count(); ++op) {
    for (const TensorId id : twin_.at(op).outputs) note(id, op);
  }
}

void Mixer::find_requests() {
  for (int op = 0; op < original_.count(); ++op) {
    const OperatorView::Operator& own = original_.at(op);
    if (own.nodes.empty() ||
        before_dropped_.contains(own.outputs.empty() ? TensorId::none : own.outputs[0])) {
      continue;
    }
    for (const std::vector<TensorId>* ids : {&own.inputs, &own.outputs}) {
      for (const TensorId id : *ids) {
        if (rounded_tensors_.contains(as_matched(id))) requests_[as_matched(id)].insert(op);
      }
    }
  }
  // A tensor that no operator of a usual type touches was rounded for one of another type.
  const auto is_usual = [&](int op) { return is_usually_quantized(original_, op); };
  for (const auto& [id, ops] : requests_) {
    if (std::ranges::none_of(ops, is_usual)) also_quantized_.insert(ops.begin(), ops.end());
  }
  for (auto& [id, ops] : requests_) {
    std::erase_if(ops, [&](int op) { return !is_usual(op) && !also_quantized_.contains(op); });
  }
}

TensorId Mixer::as_matched(TensorId id) const {
  return before_dropped_.contains(id) ? before_dropped_.at(id) : id;
}

TensorInfo Mixer::stored_info(TensorId twin_id) const {
  TensorInfo info = twin_.graph().info(twin_id);
  const TensorId match = matches_[index_of(twin_id)];
  if (implied_scales_.contains(twin_id) && is_float(original_.graph().info(match).dtype)) {
    info.quantization = implied_scales_.at(twin_id);
  }
  return info;
}

bool Mixer::can_exclude(int op) const {
  const OperatorView::Operator& own = original_.at(op);
  if (own.nodes.empty() || own.outputs.empty() || !own.state.is_empty() || !own.subgraphs.empty() ||
      !given_by_.contains(own.outputs[0])) {
    return false;
  }
  const auto is_plain = [&](TensorId id) { return !original_.graph().info(id).is_quantized(); };
  const auto is_at_hand = [&](TensorId id) {
    const auto given = given_by_.find(as_matched(id));
    return is_plain(id) && given != given_by_.end() && given->second < given_by_.at(own.outputs[0]);
  };
  return (is_usually_quantized(original_, op) || also_quantized_.contains(op)) &&
         std::ranges::all_of(own.inputs, is_at_hand) && std::ranges::all_of(own.outputs, is_plain);
}

std::set<int> Mixer::float_group(int op) const {
  std::set<int> group = {op};
  for (const TensorId id : original_.at(op).outputs) {
    if (requests_.contains(id)) group.insert(requests_.at(id).begin(), requests_.at(id).end());
  }
  std::erase_if(group, [&](int member) { return !can_exclude(member); });
  return group;
}

bool Mixer::has_weights(int op) const {
  const Graph& graph = original_.graph();
  return std::ranges::any_of(graph.operators[static_cast<size_t>(op)].inputs, [&](TensorId id) {
    return id != TensorId::none && graph.tensor(id).constant && is_float(graph.info(id).dtype) &&
           graph.info(id).shape.element_count() > 1;
  });
}

Mixer::Mixed Mixer::mix(const std::set<int>& excluded, std::span<const TensorId> watched) const {
  return Splice(*this, excluded).finish(watched);
}

}  // namespace ferrule::verify
