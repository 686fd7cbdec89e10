#include "formats/onnx/forest_builder.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/fail.h"

namespace ferrule::onnx {
namespace {

constexpr size_t kMostEntries = size_t{1} << 30;

template <typename Index>
uint32_t in_range(Index position, size_t count, const char* what) {
  if (std::cmp_less(position, 0) ||
      std::cmp_greater_equal(position, std::min(count, kMostEntries))) {
    fail(ErrorCode::invalid_model, "its trees have no {} {}", what, position);
  }
  return static_cast<uint32_t>(position);
}

/// Node i of the listing starts at branch i. A test for equality takes further branches.
template <typename T>
class BranchWriter {
 public:
  explicit BranchWriter(size_t nodes) : branches(nodes), nodes_(nodes) {}

  void write_leaf(uint32_t at, uint32_t leaf) { branches[at] = {kNever, 0, {at, leaf}}; }

  void write_test(uint32_t at, const TreeNode& node) {
    feature_ = in_range(node.feature, kMostEntries, "feature");
    const uint32_t yes = in_range(node.if_true, nodes_, "node");
    const uint32_t no = in_range(node.if_false, nodes_, "node");
    const double limit = node.values.empty() ? kNever : node.values[0];
    using enum BranchMode;
    ops::Branch<T> first;
    if (node.mode == at_most || node.mode == below) {
      first = split(limit, node.mode == at_most, yes, no, node.missing_is_true);
    } else if (node.mode == at_least || node.mode == above) {
      first = split(limit, node.mode == above, no, yes, !node.missing_is_true);
    } else if (node.mode == not_equal) {
      first = match(node.values, no, yes, false);
    } else {
      first = match(node.values, yes, no, node.missing_is_true);
    }
    if (first.next[0] == at) fail(ErrorCode::invalid_model, "its trees have a cycle");
    branches[at] = first;
  }

  std::vector<ops::Branch<T>> branches;

 private:
  static constexpr T kNever = std::numeric_limits<T>::quiet_NaN();
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  /// The t for which x <= t means x <= limit, or x < limit.
  static T threshold(double limit, bool is_inclusive) {
    constexpr double kLargest = std::numeric_limits<T>::max();
    const auto nearest =
        static_cast<T>(std::isinf(limit) ? limit : std::clamp(limit, -kLargest, kLargest));
    if (is_inclusive ? nearest <= limit : nearest < limit) return nearest;
    return nearest == -kInfinity ? kNever : std::nextafter(nearest, -kInfinity);
  }

  /// Values up to `limit` go to `low`, and the others to `high`.
  ops::Branch<T> split(double limit, bool is_inclusive, uint32_t low, uint32_t high,
                       bool missing_is_low) const {
    if (missing_is_low) return {threshold(-limit, !is_inclusive), 2 * feature_ + 1, {low, high}};
    return {threshold(limit, is_inclusive), 2 * feature_, {high, low}};
  }

  uint32_t append(const ops::Branch<T>& branch) {
    branches.push_back(branch);
    return in_range(branches.size() - 1, kMostEntries, "room for node");
  }

  /// A binary search for x among ascending `members`.
  uint32_t search(std::span<const double> members, uint32_t found, uint32_t missed) {
    if (members.empty()) return missed;
    const size_t middle = members.size() / 2;
    const uint32_t lower = search(members.first(middle), found, missed);
    const uint32_t higher = search(members.subspan(middle + 1), found, missed);
    const uint32_t not_higher = append(split(members[middle], false, lower, found, false));
    return append(split(members[middle], true, not_higher, higher, false));
  }

  ops::Branch<T> match(std::span<const double> values, uint32_t found, uint32_t missed,
                       bool missing_is_found) {
    std::vector<double> members(values.begin(), values.end());
    std::erase_if(members, [](double member) { return std::isnan(member); });
    std::ranges::sort(members);
    return split(kInfinity, true, search(members, found, missed), missing_is_found ? found : missed,
                 false);
  }

  size_t nodes_;
  uint32_t feature_ = 0;
};

/// The steps of the longest walk from each branch. Throws if a walk can go round.
template <typename T>
std::vector<uint32_t> walk_lengths(const std::vector<ops::Branch<T>>& branches) {
  constexpr uint32_t kOnPath = UINT32_MAX;
  std::vector<uint32_t> lengths(branches.size());
  std::vector<uint32_t> path;
  for (uint32_t start = 0; start < branches.size(); ++start) {
    if (lengths[start] == 0) path.push_back(start);
    while (!path.empty()) {
      const uint32_t at = path.back();
      const auto [failed, passed] = branches[at].next;
      lengths[at] = kOnPath;
      const uint32_t longer = failed == at ? 0 : std::max(lengths[failed], lengths[passed]);
      if (longer == kOnPath) fail(ErrorCode::invalid_model, "its trees have a cycle");
      if (failed != at && std::min(lengths[failed], lengths[passed]) == 0) {
        path.push_back(lengths[failed] == 0 ? failed : passed);
      } else {
        lengths[at] = longer + 1;
        path.pop_back();
      }
    }
  }
  return lengths;
}

/// Returns the number of each node that is a leaf.
template <typename T>
std::vector<uint32_t> add_branches(const TreeListing& listing, ops::Forest& forest) {
  BranchWriter<T> writer(listing.nodes.size());
  std::vector<uint32_t> leaves(listing.nodes.size());
  uint32_t leaf_count = 0;
  for (size_t i = 0; i < listing.nodes.size(); ++i) {
    const TreeNode& node = listing.nodes[i];
    const uint32_t at = in_range(i, kMostEntries, "room for node");
    if (node.mode == BranchMode::leaf) {
      writer.write_leaf(at, leaves[i] = leaf_count++);
    } else {
      writer.write_test(at, node);
      forest.features = std::max(forest.features, node.feature + 1);
    }
  }
  forest.leaf_starts.resize(leaf_count + 1);
  const std::vector<uint32_t> lengths = walk_lengths(writer.branches);
  for (const size_t root : listing.roots) {
    forest.steps +=
        lengths[forest.roots.emplace_back(in_range(root, listing.nodes.size(), "node"))];
  }
  forest.branches = std::move(writer.branches);
  return leaves;
}

/// Sorts the votes by their leaves. A vote for a node that is no leaf is never counted.
void add_votes(const TreeListing& listing, const std::vector<uint32_t>& leaves,
               ops::Forest& forest) {
  in_range(listing.votes.size(), kMostEntries, "room for vote");
  const auto counts = [&](const TreeVote& vote) {
    return listing.nodes[vote.node].mode == BranchMode::leaf;
  };
  std::vector<uint32_t>& starts = forest.leaf_starts;
  for (const TreeVote& vote : listing.votes) {
    if (counts(vote)) ++starts[leaves[vote.node] + 1];
  }
  forest.steps += std::ssize(forest.roots) * *std::ranges::max_element(starts);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  forest.votes.resize(starts.back());
  std::vector<uint32_t> next = starts;
  for (const TreeVote& vote : listing.votes) {
    if (counts(vote))
      forest.votes[next[leaves[vote.node]]++] = {
          vote.weight, in_range(vote.target, forest.bases.size(), "target")};
  }
}

}  // namespace

std::shared_ptr<const ops::Forest> build_forest(const TreeListing& listing, DType dtype) {
  if (listing.roots.empty() || listing.bases.empty())
    fail(ErrorCode::invalid_model, "it has no trees, or no targets");
  ops::Forest forest{.aggregate = listing.aggregate, .bases = listing.bases};
  add_votes(listing,
            dtype == DType::float64 ? add_branches<double>(listing, forest)
                                    : add_branches<float>(listing, forest),
            forest);
  return std::make_shared<const ops::Forest>(std::move(forest));
}

}  // namespace ferrule::onnx
