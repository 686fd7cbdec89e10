#include "verify/twin_match.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "base/fail.h"
#include "ops/convert.h"

namespace ferrule::verify {
namespace {

void check_ports(const char* kind, const Graph& original, const std::vector<TensorId>& ours,
                 const Graph& twin, const std::vector<TensorId>& theirs) {
  if (ours.size() != theirs.size()) {
    fail(ErrorCode::invalid_argument,
         "the candidate is no twin: it has {} {}s and the model has {}", theirs.size(), kind,
         ours.size());
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    if (original.info(ours[i]).shape == twin.info(theirs[i]).shape) continue;
    fail(ErrorCode::invalid_argument,
         "the candidate is no twin: its {} {} is {} and the model's is {}", kind, i,
         to_string(twin.info(theirs[i])), to_string(original.info(ours[i])));
  }
}

bool is_variable(const Graph& graph, TensorId id) {
  return id != TensorId::none && !graph.tensor(id).constant;
}

class Matcher {
 public:
  Matcher(const Graph& original, const Graph& twin)
      : original_(original),
        twin_(twin),
        matches_(twin.tensors.size(), TensorId::none),
        producers_(original.tensors.size()),
        taken_(original.tensors.size()) {
    for (const Node& node : original.nodes) {
      for (const TensorId id : node.outputs) {
        producers_[index_of(id)] = &node;
        by_name_.emplace(original.tensor(id).name, id);
      }
      by_sources_.emplace(sources(original, node), &node);
    }
  }

  std::vector<TensorId> match() {
    for (size_t i = 0; i < twin_.inputs.size(); ++i) {
      matches_[index_of(twin_.inputs[i])] = original_.inputs[i];
    }
    for (const Node& node : twin_.nodes) {
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const TensorId found = find(node, i);
        matches_[index_of(node.outputs[i])] = found;
        if (found != TensorId::none) taken_[index_of(found)] = true;
      }
    }
    for (size_t i = 0; i < twin_.outputs.size(); ++i) {
      TensorId& match = matches_[index_of(twin_.outputs[i])];
      if (match == TensorId::none) match = original_.outputs[i];
    }
    return std::move(matches_);
  }

 private:
  using Sources = std::set<TensorId>;

  static Sources sources(const Graph& graph, const Node& node) {
    Sources ids;
    for (const TensorId id : node.inputs) {
      if (is_variable(graph, id)) ids.insert(id);
    }
    return ids;
  }

  TensorId find(const Node& node, size_t output) const {
    const TensorDef& tensor = twin_.tensor(node.outputs[output]);
    Sources matched;
    for (const TensorId id : sources(twin_, node)) matched.insert(matches_[index_of(id)]);

    std::set<TensorId> candidates;
    for (auto [at, end] = by_sources_.equal_range(matched); at != end; ++at) {
      if (output < at->second->outputs.size()) candidates.insert(at->second->outputs[output]);
    }
    const bool has_namesake = !tensor.name.empty() && by_name_.count(tensor.name) == 1;
    if (has_namesake) candidates.insert(by_name_.find(tensor.name)->second);

    TensorId best = TensorId::none;
    std::tuple<int, bool, ptrdiff_t> best_score;
    for (const TensorId id : candidates) {
      const TensorDef& other = original_.tensor(id);
      if (taken_[index_of(id)] || other.info.shape != tensor.info.shape) continue;
      const Node& producer = *producers_[index_of(id)];
      if (changes_only_the_type(node) != changes_only_the_type(producer)) continue;
      // It takes two of these three signs. Converters keep the start of a name that they change.
      const bool same_name = has_namesake && other.name == tensor.name;
      const bool same_sources = sources(original_, producer) == matched;
      const bool same_family = producer.op.has_family_of(node.op);
      const int signs = int{same_name} + int{same_sources} + int{same_family};
      const std::tuple score(
          signs, same_sources,
          std::ranges::mismatch(tensor.name, other.name).in1 - tensor.name.begin());
      if (signs < 2 || score <= best_score) continue;
      best = id;
      best_score = score;
    }
    if (best == TensorId::none && changes_only_the_type(node)) {
      return matches_[index_of(node.inputs.front())];
    }
    return best;
  }

  static bool changes_only_the_type(const Node& node) {
    const auto* convert = node.op.as<ops::Convert>();
    return convert != nullptr && convert->kind != ops::ConvertKind::cast;
  }

  const Graph& original_;
  const Graph& twin_;
  std::vector<TensorId> matches_;
  /// These describe the original.
  std::vector<const Node*> producers_;
  std::vector<bool> taken_;
  std::multimap<std::string_view, TensorId> by_name_;
  std::multimap<Sources, const Node*> by_sources_;
};

}  // namespace

std::vector<TensorId> match_tensors(const Graph& original, const Graph& twin) {
  check_ports("input", original, original.inputs, twin, twin.inputs);
  check_ports("output", original, original.outputs, twin, twin.outputs);
  return Matcher(original, twin).match();
}

}  // namespace ferrule::verify
