#include "diff/runner/near_ties.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>
#include <utility>

#include "diff/core/drift.h"
#include "diff/core/parts.h"
#include "graph/calls.h"
#include "graph/run_node.h"
#include "tensor/convert.h"

namespace ferrule::verify {
namespace {

/// How near a tie a value must be, in steps. It covers a bias that the runtime rounds to an
/// integer, and a table in place of a function.
constexpr double kNearTie = 1.0 / 16;
/// A float32 sum adds this share of the largest value, which matters with 16-bit integers.
constexpr double kSumError = 0x1p-18;
/// Runs that tip different ties end with errors of a similar size, within this factor.
constexpr double kTieSpread = 3;

/// The result of `op` when each value of its input is moved by `shift`.
std::vector<double> shifted_result(const OperatorView& view, int op, const Tensor& input,
                                   double shift) {
  Tensor moved = convert(input, DType::float32);
  for (float& value : moved.mutable_values<float>()) value += static_cast<float>(shift);
  LiveTensors values(view.graph());
  values.put(view.at(op).inputs[0], convert(moved, input.dtype()));
  view.evaluate(op, values);
  return stored_values(values[view.at(op).outputs[0]]);
}

/// Whole numbers are left alone: most are exact, as a ReLU's zeros are.
Tensor with_noise(const Labels& labels, Tensor value, int direction, std::mt19937& random) {
  const Parts parts(labels, value);
  const std::span<float> values = value.mutable_values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    const int sign = (random() & 1U) == 0 ? direction : -direction;
    if (values[i] == std::floor(values[i])) continue;
    values[i] += static_cast<float>(sign * kUsualDrift * parts[parts.of(i)].peak);
  }
  return value;
}

/// The reference's values of `wanted` when noise tips near ties throughout the model. The noise of
/// a `direction` of 1 is the opposite of that of -1, so one of the two tips any given tie.
std::vector<Tensor> values_with_tipped_ties(const OperatorView& view,
                                            std::span<const Tensor> inputs,
                                            std::span<const TensorId> wanted, int direction) {
  const Graph& graph = view.graph();
  ReferenceHost host(view.compiler());
  LiveTensors live(graph, inputs, &host);
  live.hold(wanted);
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): a report must be repeatable.
  for (const Node& node : graph.nodes) {
    std::map<TensorId, Tensor> exact;
    if (rounds_floats(graph, node) || !called_graphs(node).empty()) {
      for (const TensorId id : node.inputs) {
        if (!is_computed(graph, id) || graph.info(id).dtype != DType::float32 ||
            !exact.emplace(id, live[id]).second) {
          continue;
        }
        live.put(id, with_noise(view.labels(id), live[id], direction, random));
      }
    }
    live.evaluate(node);
    for (auto& [id, value] : exact) live.put(id, std::move(value));
    live.retire(node);
  }
  return live.copy(wanted);
}

}  // namespace

CheckResult check_requantized(const OperatorView& view, int op, const LiveTensors& expected,
                              const Tensor& actual) {
  const Graph& graph = view.graph();
  const TensorId id = view.at(op).outputs[0];
  if (same_bytes(expected[id], actual)) return {};
  const Tensor& input = expected[view.at(op).inputs[0]];
  const double step = peak(expected[graph.operators[static_cast<size_t>(op)].inputs[1]]);
  const double margin = kNearTie * step + kSumError * std::min(peak(input), 0x1p16 * step);
  const std::vector<double> low = shifted_result(view, op, input, -margin);
  const std::vector<double> high = shifted_result(view, op, input, margin);
  const std::vector<double> got = stored_values(actual);
  Tolerance tolerance;
  for (size_t i = 0; i < std::min(got.size(), low.size()); ++i) {
    const auto [least, most] = std::minmax(low[i], high[i]);
    tolerance.per_element.push_back(least <= got[i] && got[i] <= most ? 1 : 0);
  }
  return check_tensor(graph.tensor(id), expected[id], actual, tolerance);
}

void TieEffects::measure(TensorId id) {
  std::set<TensorId> ids(view_.graph().outputs.begin(), view_.graph().outputs.end());
  std::erase_if(ids, [&](TensorId output) { return tipped_.contains(output); });
  ids.insert(id);
  const std::vector<TensorId> wanted(ids.begin(), ids.end());
  for (const int direction : {1, -1}) {
    try {
      std::vector<Tensor> values = values_with_tipped_ties(view_, inputs_, wanted, direction);
      for (size_t i = 0; i < wanted.size(); ++i) tipped_[wanted[i]].push_back(std::move(values[i]));
    } catch (const Error& error) {
      // The noise made an index invalid, so this run explains nothing.
      if (error.code() == ErrorCode::cancelled) throw;
    }
  }
}

bool TieEffects::explain(TensorId id, const Tensor& expected, const Tensor& actual,
                         const Tensor* checked) {
  const Parts parts(view_.labels(id), expected);
  const std::vector<double> errors = parts.errors(expected, actual);
  std::vector<bool> is_explained(parts.count());
  const auto completes = [&](const Tensor& tipped) {
    const std::vector<double> effects = parts.errors(expected, tipped);
    for (size_t part = 0; part < parts.count(); ++part) {
      const double allowed = kTieSpread * effects[part] + kDriftLimit * parts[part].peak;
      if (errors[part] <= allowed) is_explained[part] = true;
    }
    return std::ranges::count(is_explained, false) == 0;
  };
  if (checked != nullptr && completes(*checked)) return true;
  if (!tipped_.contains(id)) measure(id);
  return std::ranges::any_of(tipped_[id], completes);
}

}  // namespace ferrule::verify
