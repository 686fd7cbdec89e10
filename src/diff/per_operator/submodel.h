// Extracts a range of operators as a model file that a candidate can run by itself.
#pragma once

#include <algorithm>
#include <functional>
#include <ranges>
#include <span>
#include <vector>

#include "diff/core/live_tensors.h"
#include "diff/per_operator/operator_view.h"
#include "formats/extract.h"

namespace ferrule::verify {

/// Operators [begin, end) as a model file that also returns `extra`. Its inputs have the shapes
/// that they have among `values`. It is not cut at `inner`: see select_operators().
Submodel extract_submodel(const OperatorView& view, int begin, int end,
                          std::span<const TensorId> extra, const LiveTensors& values,
                          std::span<const TensorId> inner);

/// A submodel with the reference's values of its inputs and outputs.
struct TestCase {
  Submodel submodel;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

/// `model_inputs` are those of the whole model.
TestCase make_test_case(const OperatorView& view, std::span<const Tensor> model_inputs, int begin,
                        int end, std::span<const TensorId> inner);

/// The first number in [low, high) from which `holds` is true, or `high`.
template <typename Predicate>
int bisect(int low, int high, const Predicate& holds) {
  const auto numbers = std::views::iota(low, high);
  const auto found = std::ranges::partition_point(numbers, std::not_fn(holds));
  return low + static_cast<int>(found - numbers.begin());
}

}  // namespace ferrule::verify
