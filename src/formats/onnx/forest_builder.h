// Makes an ops::Forest of the nodes that a file lists, and checks them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ops/classical/forest.h"

namespace ferrule::onnx {

/// In the order of the numbers that TreeEnsemble gives them.
enum class BranchMode : uint8_t { at_most, below, at_least, above, equal, not_equal, member, leaf };

struct TreeNode {
  BranchMode mode = BranchMode::leaf;
  int64_t feature = 0;
  /// The threshold, or the members.
  std::span<const double> values;
  /// Whether a NaN counts as passing the test.
  bool missing_is_true = false;
  /// Positions among all the nodes.
  size_t if_true = 0;
  size_t if_false = 0;
};

struct TreeVote {
  size_t node = 0;
  int64_t target = 0;
  double weight = 0;
};

struct TreeListing {
  std::vector<TreeNode> nodes;
  std::vector<size_t> roots;
  std::vector<TreeVote> votes;
  ops::Aggregate aggregate = ops::Aggregate::sum;
  /// One for each target.
  std::vector<double> bases;
};

/// For features of `dtype`, which is float32 or float64. Throws `invalid_model` for a number that
/// is out of range, and for a cycle.
std::shared_ptr<const ops::Forest> build_forest(const TreeListing& listing, DType dtype);

}  // namespace ferrule::onnx
