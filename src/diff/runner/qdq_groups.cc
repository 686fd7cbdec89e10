#include "diff/runner/qdq_groups.h"

#include <algorithm>
#include <string_view>

namespace ferrule::verify {
namespace {

/// Stands among a tensor's readers for the caller of the model.
constexpr int kCaller = -1;

}  // namespace

QdqGroups::QdqGroups(const OperatorView& view)
    : view_(view),
      readers_(view.graph().tensors.size()),
      inner_producers_(view.graph().tensors.size(), -1) {
  for (const TensorId id : view.graph().outputs) readers_[index_of(id)].push_back(kCaller);
  for (int op = 0; op < view.count(); ++op) {
    if (view.at(op).nodes.empty()) continue;
    for (const TensorId id : view.at(op).inputs) readers_[index_of(id)].push_back(op);
  }
  const auto keep_inside = [&](int op) {
    for (const TensorId id : view.at(op).outputs) {
      inner_producers_[index_of(id)] = op;
      inner_.push_back(id);
    }
  };
  std::vector<int> dequantizers;
  for (int op = 0; op < view.count(); ++op) {
    const OperatorView::Operator& own = view.at(op);
    if (own.nodes.empty() || hidden_.contains(op)) continue;
    if (is_type(op, "DequantizeLinear")) {
      dequantizers.push_back(op);
      keep_inside(op);
    } else if (can_be_principal(op)) {
      const auto is_quantized = [&](TensorId id) { return !quantizers_of(id).empty(); };
      if (own.outputs.size() == 1 && is_quantized(own.outputs[0])) {
        std::vector<int> inside = quantizers_of(own.outputs[0]);
        inside.back() = op;
        std::ranges::for_each(inside, keep_inside);
        hidden_.insert(inside.begin(), inside.end());
        principals_.insert(op);
      } else if (multiplies(op)) {
        principals_.insert(op);  // An integer kernel may give floats.
      }
    }
  }
  for (const int op : dequantizers) {
    const std::vector<int>& readers = readers_[index_of(view.at(op).outputs[0])];
    const auto is_principal = [&](int reader) { return principals_.contains(reader); };
    if (!readers.empty() && std::ranges::all_of(readers, is_principal)) hidden_.insert(op);
  }
}

bool QdqGroups::is_type(int op, std::string_view type) const {
  if (op == kCaller) return false;
  std::string_view own = view_.graph().operators[static_cast<size_t>(op)].type;
  constexpr std::string_view kDomain = "com.microsoft.";
  if (own.starts_with(kDomain)) own.remove_prefix(kDomain.size());
  return own == type;
}

bool QdqGroups::multiplies(int op) const {
  return is_type(op, "MatMul") || is_type(op, "Gemm") || is_type(op, "Conv");
}

bool QdqGroups::has_huge_bias(int op) const {
  const Graph& graph = view_.graph();
  const std::vector<TensorId>& inputs = graph.operators[static_cast<size_t>(op)].inputs;
  if (!multiplies(op) || inputs.size() < 3) return false;
  return std::ranges::any_of(graph.operators, [&](const SourceOperator& other) {
    if (other.outputs != std::vector{inputs[2]} || other.inputs.empty()) return false;
    const Tensor* stored = graph.tensor(other.inputs[0]).constant.get();
    return stored != nullptr && stored->dtype() == DType::int32 && peak(*stored) > 0x1p31 * 0.99;
  });
}

/// Whether all the floats that the operator reads are dequantized.
bool QdqGroups::can_be_principal(int op) const {
  const OperatorView::Operator& own = view_.at(op);
  const auto is_real = [&](TensorId id) { return is_float(view_.graph().info(id).dtype); };
  const auto is_dequantized = [&](TensorId id) {
    return is_type(inner_producers_[index_of(id)], "DequantizeLinear");
  };
  return own.subgraphs.empty() && !is_type(op, "QuantizeLinear") &&
         std::ranges::any_of(own.inputs, is_dequantized) &&
         std::ranges::all_of(own.inputs,
                             [&](TensorId id) { return is_dequantized(id) || !is_real(id); });
}

std::vector<int> QdqGroups::quantizers_of(TensorId id) const {
  std::vector<int> ops;
  for (;;) {
    const std::vector<int>& readers = readers_[index_of(id)];
    if (readers.size() != 1 || readers[0] == kCaller || view_.at(readers[0]).inputs.size() != 1) {
      return {};
    }
    ops.push_back(readers[0]);
    if (is_type(readers[0], "QuantizeLinear")) return ops;
    if (ops.size() > 1 || !(is_type(readers[0], "Relu") || is_type(readers[0], "Clip"))) return {};
    id = view_.at(readers[0]).outputs[0];
  }
}

std::vector<int> QdqGroups::members(int op) const {
  std::set<int> found = {op};
  // Producers have lower numbers than their readers, so going down meets each that is added.
  for (auto at = found.end(); at != found.begin();) {
    for (const TensorId id : view_.at(*--at).inputs) {
      if (inner_producers_[index_of(id)] >= 0) found.insert(inner_producers_[index_of(id)]);
    }
  }
  return {found.begin(), found.end()};
}

int QdqGroups::principal(int op) const {
  const std::vector<int> ops = members(op);
  const auto found = std::ranges::find_if(ops, [&](int at) { return principals_.contains(at); });
  return found == ops.end() ? op : *found;
}

}  // namespace ferrule::verify
