// Ensembles of decision trees, as gradient boosting and random forests make them.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <variant>
#include <vector>

#include "ops/core/context.h"

namespace ferrule::ops {

/// A node of a tree. Every comparison, with either way for a missing value, can be written as
/// x <= threshold or -x <= threshold, which a NaN fails. So a walk has one kind of step, and no
/// jump to mispredict. A leaf fails the test and leads to itself.
template <typename T>
struct Branch {
  T threshold = 0;
  /// Twice the feature's number, plus 1 if it is negated.
  uint32_t operand = 0;
  /// Where to go if the test fails, and if it holds. For a leaf the second is its number.
  std::array<uint32_t, 2> next{};

  uint32_t step(const T* row) const noexcept {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const Bits sign = Bits{operand} << (8 * sizeof(T) - 1);
    return next[std::bit_cast<T>(std::bit_cast<Bits>(row[operand / 2]) ^ sign) <= threshold ? 1
                                                                                            : 0];
  }
};

enum class Aggregate : uint8_t { average, sum, min, max };

/// Whoever makes one keeps every number in range, and every walk finite.
struct Forest {
  struct Vote {
    double weight = 0;
    uint32_t target = 0;
  };

  /// In the type of the input.
  std::variant<std::vector<Branch<float>>, std::vector<Branch<double>>> branches;
  std::vector<uint32_t> roots;
  /// Where the votes of each leaf start, and where those of the last end.
  std::vector<uint32_t> leaf_starts;
  std::vector<Vote> votes;
  Aggregate aggregate = Aggregate::sum;
  /// For each target, what is added to its aggregate.
  std::vector<double> bases;
  int64_t features = 1;
  /// The most steps that the walks for one row take together.
  int64_t steps = 0;

  /// A row has a total for each target, which these three start, add to and finish.
  void start(double* totals) const noexcept;
  void count_leaf(uint32_t leaf, double* totals) const noexcept {
    for (uint32_t i = leaf_starts[leaf]; i < leaf_starts[leaf + 1]; ++i) {
      const auto [weight, target] = votes[i];
      double& total = totals[target];
      if (aggregate <= Aggregate::sum) {
        total += weight;
      } else if (!(aggregate == Aggregate::min ? total <= weight : total >= weight)) {
        total = weight;
      }
    }
  }
  /// Writes row `row` of an output of `dtype`.
  void finish(const double* totals, DType dtype, std::byte* output, size_t row) const noexcept;
};

/// From [N, features] to [N, targets], each in float32 or float64. Votes are added in float64, in
/// the order of the trees.
struct TreeEnsemble {
  std::shared_ptr<const Forest> forest;

  static std::string_view op_name() noexcept { return "tree_ensemble"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops
