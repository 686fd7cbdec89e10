// The tree ensembles of ai.onnx.ml.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <tuple>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/forest_builder.h"
#include "formats/onnx/scores.h"
#include "tensor/convert.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// A tensor attribute's values; none if it is missing.
std::vector<double> tensor_values(Source& node, std::string_view name) {
  const Term tensor = node.tensor(name);
  if (!tensor) return {};
  node.builder().charge(tensor.value()->element_count() * sizeof(double));
  return stored_values(*tensor.value());
}

/// A list of floats, which the attribute NAME_as_tensor may give in float64.
std::vector<double> real_values(Source& node, const std::string& name) {
  const std::vector<float> floats = node.reals(name);
  std::vector<double> doubles = tensor_values(node, name + "_as_tensor");
  if (doubles.empty()) doubles.assign(floats.begin(), floats.end());
  return doubles;
}

void expect_entries(size_t given, size_t count, std::string_view name) {
  if (given != count)
    fail(ErrorCode::invalid_model, "its {} has {} entries and must have {}", name, given, count);
}

std::vector<int64_t> integer_column(Source& node, const std::string& name, size_t count) {
  std::vector<int64_t> values = node.integers(name);
  expect_entries(values.size(), count, name);
  return values;
}

/// Sets what all versions list alike for each node. Hit rates are only hints for an optimiser.
void read_features(Source& node, std::span<TreeNode> nodes) {
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  const std::vector<int64_t> features = integer_column(node, "nodes_featureids", nodes.size());
  const std::vector<int64_t> missing = node.integers("nodes_missing_value_tracks_true");
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes[i].feature = features[i];
    nodes[i].missing_is_true = i < missing.size() && missing[i] != 0;
  }
}

std::vector<double> zero_bases(Source& node, int64_t targets) {
  node.builder().charge(
      static_cast<uint64_t>(std::clamp<int64_t>(targets, 0, Shape::kMaxElements)) * sizeof(double));
  return std::vector<double>(static_cast<size_t>(std::max<int64_t>(targets, 0)));
}

Term predict(Source& node, const TreeListing& listing, DType result) {
  const DType given = node.input(0).dtype();
  const bool is_wide =
      given == DType::float64 || (!is_float(given) && node.has("nodes_values_as_tensor"));
  const Term rows = sample_rows(node, is_wide ? DType::float64 : DType::float32);
  const Index dimensions{rows.fixed_dimension(0).value_or(kFree), std::ssize(listing.bases)};
  return node.builder().add(ops::TreeEnsemble{build_forest(listing, rows.dtype())}, {rows},
                            {result, dimensions});
}

BranchMode branch_mode(std::string_view name) {
  constexpr std::array<std::string_view, 8> kNames = {"BRANCH_LEQ",    "BRANCH_LT", "BRANCH_GTE",
                                                      "BRANCH_GT",     "BRANCH_EQ", "BRANCH_NEQ",
                                                      "BRANCH_MEMBER", "LEAF"};
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail(ErrorCode::invalid_model, "a node has the mode {}", quote(name));
  return static_cast<BranchMode>(found - kNames.begin());
}

/// Reads the older operators, which name a node by its tree and its number there.
class NumberedTrees {
 public:
  /// The attributes of the votes start with `role`.
  NumberedTrees(Source& node, const std::string& role)
      : thresholds_(real_values(node, "nodes_values")) {
    read_nodes(node);
    const std::vector<double> weights = real_values(node, role + "_weights");
    const std::vector<int64_t> trees = integer_column(node, role + "_treeids", weights.size());
    const std::vector<int64_t> numbers = integer_column(node, role + "_nodeids", weights.size());
    const std::vector<int64_t> targets = integer_column(node, role + "_ids", weights.size());
    listing.votes.reserve(weights.size());
    for (size_t i = 0; i < weights.size(); ++i)
      listing.votes.push_back({position_of(trees[i], numbers[i]), targets[i], weights[i]});
  }
  NumberedTrees(const NumberedTrees&) = delete;
  NumberedTrees& operator=(const NumberedTrees&) = delete;

  TreeListing listing;

 private:
  using Key = std::tuple<int64_t, int64_t, size_t>;

  void read_nodes(Source& node) {
    const size_t count = thresholds_.size();
    const std::vector<int64_t> trees = integer_column(node, "nodes_treeids", count);
    const std::vector<int64_t> numbers = integer_column(node, "nodes_nodeids", count);
    keys_.reserve(count);
    for (size_t i = 0; i < count; ++i) keys_.emplace_back(trees[i], numbers[i], i);
    if (!std::ranges::is_sorted(keys_)) std::ranges::sort(keys_);
    const std::vector<int64_t> if_true = integer_column(node, "nodes_truenodeids", count);
    const std::vector<int64_t> if_false = integer_column(node, "nodes_falsenodeids", count);
    const std::vector<std::string_view> modes = node.texts("nodes_modes");
    expect_entries(modes.size(), count, "nodes_modes");
    listing.nodes.resize(count);
    read_features(node, listing.nodes);
    std::set<int64_t> seen;
    for (size_t i = 0; i < count; ++i) {
      if ((i == 0 || trees[i] != trees[i - 1]) && seen.insert(trees[i]).second)
        listing.roots.push_back(i);
      TreeNode& own = listing.nodes[i];
      own.mode = branch_mode(modes[i]);
      if (own.mode == BranchMode::leaf) continue;
      own.values = {&thresholds_[i], 1};
      own.if_true = position_of(trees[i], if_true[i]);
      own.if_false = position_of(trees[i], if_false[i]);
    }
  }

  size_t position_of(int64_t tree, int64_t number) const {
    const auto found = std::ranges::lower_bound(keys_, Key{tree, number, 0});
    if (found == keys_.end() || std::get<0>(*found) != tree || std::get<1>(*found) != number) {
      fail(ErrorCode::invalid_model, "its tree {} has no node {}", tree, number);
    }
    return std::get<2>(*found);
  }

  std::vector<double> thresholds_;
  std::vector<Key> keys_;
};

std::vector<double> read_bases(Source& node, int64_t targets) {
  std::vector<double> bases = real_values(node, "base_values");
  if (bases.empty()) return zero_bases(node, targets);
  expect_entries(bases.size(), static_cast<size_t>(targets), "base_values");
  return bases;
}

Terms tree_regressor(Source& node) {
  NumberedTrees trees(node, "target");
  constexpr std::array kAggregates = {ops::Aggregate::sum, ops::Aggregate::average,
                                      ops::Aggregate::min, ops::Aggregate::max};
  trees.listing.aggregate =
      kAggregates[node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  trees.listing.bases = read_bases(node, node.integer("n_targets", 1));
  return regression_result(predict(node, trees.listing, DType::float32), read_post_transform(node));
}

/// Converters give two classes one score, that of the second. It is a probability, as in a random
/// forest, if no vote is negative, and otherwise a margin.
Terms classify_by_one_score(Source& node, TreeListing& listing, Term classes) {
  listing.bases = read_bases(node, 1);
  const PostTransform transform = read_post_transform(node);
  if (transform != PostTransform::none && transform != PostTransform::logistic) {
    fail(ErrorCode::unsupported,
         "it has one score for two classes, and a post_transform for several");
  }
  const Term score = predict(node, listing, DType::float32);
  const bool is_probability =
      transform == PostTransform::none &&
      std::ranges::none_of(listing.votes, [](const TreeVote& vote) { return vote.weight < 0; });
  const Term is_second = squeeze(score, {1}) > (is_probability ? 0.5 : 0);
  return {look_up(classes, cast(is_second, DType::int64)),
          transformed(concat({is_probability ? 1 - score : -score, score}, 1), transform)};
}

Terms tree_classifier(Source& node) {
  const Term classes = class_list(node, "classlabels_int64s");
  const int64_t count = classes.fixed_dimension(0).value_or(0);
  NumberedTrees trees(node, "class");
  const std::vector<TreeVote>& votes = trees.listing.votes;
  const auto is_for_first = [](const TreeVote& vote) { return vote.target == 0; };
  if (count == 2 && std::ranges::all_of(votes, is_for_first))
    return classify_by_one_score(node, trees.listing, classes);
  trees.listing.bases = read_bases(node, count);
  const Term scores = predict(node, trees.listing, DType::float32);
  return {look_up(classes, arg_max(scores, 1)), transformed(scores, read_post_transform(node))};
}

template <typename Enum>
Enum numbered_choice(double number, Enum last, std::string_view name) {
  if (!(number >= 0 && number <= static_cast<double>(last)))
    fail(ErrorCode::invalid_model, "it has no {} {}", name, number);
  return static_cast<Enum>(static_cast<int>(number));
}

/// Sets one side of each test. Leaves are numbered apart, and here follow the tests.
void read_children(Source& node, const std::string& side, size_t TreeNode::* child,
                   std::span<TreeNode> tests) {
  const std::vector<int64_t> numbers =
      integer_column(node, "nodes_" + side + "nodeids", tests.size());
  const std::vector<int64_t> is_leaf =
      integer_column(node, "nodes_" + side + "leafs", tests.size());
  for (size_t i = 0; i < tests.size(); ++i) {
    if (numbers[i] < 0 || (is_leaf[i] == 0 && numbers[i] >= std::ssize(tests))) {
      fail(ErrorCode::invalid_model, "its trees have no node {}", numbers[i]);
    }
    tests[i].*child = static_cast<size_t>(numbers[i]) + (is_leaf[i] != 0 ? tests.size() : 0);
  }
}

Terms tree_ensemble(Source& node) {
  const std::vector<double> splits = tensor_values(node, "nodes_splits");
  const std::vector<double> modes = tensor_values(node, "nodes_modes");
  const std::vector<double> members = tensor_values(node, "membership_values");
  const std::vector<double> weights = tensor_values(node, "leaf_weights");
  expect_entries(modes.size(), splits.size(), "nodes_modes");
  TreeListing listing{
      .nodes = std::vector<TreeNode>(splits.size() + weights.size()),
      .aggregate = numbered_choice(static_cast<double>(node.integer("aggregate_function", 1)),
                                   ops::Aggregate::max, "aggregate_function"),
      .bases = zero_bases(node, node.integer("n_targets"))};
  const std::span tests(listing.nodes.data(), splits.size());
  read_features(node, tests);
  read_children(node, "true", &TreeNode::if_true, tests);
  read_children(node, "false", &TreeNode::if_false, tests);
  auto next_member = members.begin();
  for (size_t i = 0; i < tests.size(); ++i) {
    tests[i].mode = numbered_choice(modes[i], BranchMode::member, "mode");
    tests[i].values = {&splits[i], 1};
    if (tests[i].mode != BranchMode::member) continue;
    const auto end =
        std::find_if(next_member, members.end(), [](double x) { return std::isnan(x); });
    tests[i].values = {next_member, end};
    next_member = end == members.end() ? end : end + 1;
  }
  for (const int64_t target : integer_column(node, "leaf_targetids", weights.size())) {
    listing.votes.push_back(
        {tests.size() + listing.votes.size(), target, weights[listing.votes.size()]});
  }
  for (const int64_t root : node.integers("tree_roots"))
    listing.roots.push_back(static_cast<size_t>(root));
  const DType dtype = node.input(0).dtype();
  const PostTransform transform =
      numbered_choice(static_cast<double>(node.integer("post_transform", 0)), PostTransform::probit,
                      "post_transform");
  return cast(
      regression_result(predict(node, listing, dtype == DType::float64 ? dtype : DType::float32),
                        transform),
      dtype);
}

constexpr std::array kTreeOperators = {
    LoweringRule{"ai.onnx.ml.TreeEnsemble", tree_ensemble},
    LoweringRule{"ai.onnx.ml.TreeEnsembleClassifier", tree_classifier},
    LoweringRule{"ai.onnx.ml.TreeEnsembleRegressor", tree_regressor},
};

}  // namespace

std::span<const LoweringRule> tree_operators() { return kTreeOperators; }

}  // namespace ferrule::onnx
