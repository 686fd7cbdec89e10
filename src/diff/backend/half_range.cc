#include "diff/backend/half_range.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "compiler/plan.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"

namespace ferrule::verify {
namespace {

/// A result this close to the largest float16 can overflow through the error of its inputs.
constexpr double kNearLargestHalf = 0.9 * kLargestHalf;

bool overflows(const Tensor& expected, const Tensor& actual) {
  if (expected.dtype() != DType::float32) return false;
  return !std::ranges::equal(
      expected.values<float>(), actual.values<float>(), [](float wanted, float got) {
        return !(std::isinf(got) && std::isfinite(wanted) && std::abs(wanted) > kNearLargestHalf);
      });
}

bool is_tiny(float value) { return value != 0 && std::abs(value) < kSmallestHalf; }

bool has_flushed_value(const Tensor& expected, const Tensor& actual) {
  return !std::ranges::equal(expected.values<float>(), actual.values<float>(),
                             [](float wanted, float got) { return got != 0 || wanted == 0; });
}

/// Whether the reference's results of `step` stop being finite when `input` has the candidate's
/// zeros, as when it divides by them.
bool fails_on_zeros(const Step& step, TensorId input, const LiveTensors& reference,
                    const LiveTensors& candidate) {
  const Graph& graph = reference.graph();
  LiveTensors flushed(graph);
  for (const TensorId id : step.inputs) {
    if (is_computed(graph, id)) flushed.put(id, reference[id]);
  }
  const std::span<float> values = flushed.values().at(input).mutable_values<float>();
  std::ranges::transform(values, candidate[input].values<float>(), values.begin(),
                         [](float wanted, float got) { return got == 0 ? got : wanted; });
  for (const NodeId id : step.nodes) flushed.evaluate(graph.node(id));
  return std::ranges::any_of(step.outputs, [&](TensorId id) {
    return is_finite(reference[id]) && !is_finite(flushed[id]);
  });
}

}  // namespace

bool HalfRangeCheck::blame_overflow(const Step& step, const LiveTensors& reference,
                                    std::span<const Tensor> actual) {
  if (!step.stores_halves) return false;
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tensor& expected = reference[step.outputs[i]];
    if (!overflows(expected, actual[i])) continue;
    // Of fused operators, the first with such large results is the one to look at.
    const NodeId first_large = *std::ranges::find_if(step.nodes, [&](NodeId id) {
      return std::ranges::any_of(graph_.node(id).outputs, [&](TensorId output) {
        return is_float(graph_.info(output).dtype) && peak(reference[output]) > kNearLargestHalf;
      });
    });
    const int op = graph_.node(first_large).source_op;
    findings_.blame(
        {DiffCause::op,
         {op},
         fmt::format("{} overflows fp16: its results reach {:.6g}, and fp16 ends at {}.",
                     describe_operator(graph_, op), peak(expected), kLargestHalf)});
    findings_.advise_fp32(source_operators(graph_, step));
    return true;
  }
  return false;
}

void HalfRangeCheck::record_step(const Step& step, const LiveTensors& reference,
                                 const LiveTensors& candidate) {
  if (!step.stores_halves && lost_by_.empty()) return;
  blame_underflow(step, reference, candidate);
  const std::vector<int> ops = source_operators(graph_, step);
  for (const TensorId id : step.outputs) {
    if (graph_.info(id).dtype != DType::float32) continue;
    if (has_flushed_value(reference[id], candidate[id])) {
      std::set<int> losses = inherited_losses(step);
      if (step.stores_halves && std::ranges::any_of(reference[id].values<float>(), is_tiny)) {
        losses.insert(ops.begin(), ops.end());
      }
      if (!losses.empty()) lost_by_[id] = std::move(losses);
    }
    const double largest = peak(reference[id]);
    if (!step.stores_halves || largest == 0 || largest >= kSmallestHalf) continue;
    // Tiny results may be harmless, so this is no fault, but the step is the first suspect if
    // outputs drift.
    findings_.advise_fp32(ops);
    findings_.remark("underflow",
                     fmt::format("All results of {} are below {:.2g}, where fp16 loses "
                                 "its precision.",
                                 name_of(graph_, ops), kSmallestHalf));
  }
}

/// The operators to blame for flushed zeros that reach the step's results from its inputs. A zero
/// passes through a square root or a reshape, but not through a long sum.
std::set<int> HalfRangeCheck::inherited_losses(const Step& step) const {
  std::set<int> losses;
  const auto sums = [&](NodeId id) {
    return macs(graph_.node(id).op, NodeOperands(graph_, graph_.node(id)).view()) > 0;
  };
  if (std::ranges::any_of(step.nodes, sums)) return losses;
  for (const TensorId id : step.inputs) {
    const auto found = lost_by_.find(id);
    if (found != lost_by_.end()) losses.insert(found->second.begin(), found->second.end());
  }
  return losses;
}

void HalfRangeCheck::blame_underflow(const Step& reader, const LiveTensors& reference,
                                     const LiveTensors& candidate) {
  const auto is_newly_non_finite = [&](TensorId id) {
    return !is_finite(candidate[id]) && is_finite(reference[id]);
  };
  if (std::ranges::none_of(reader.outputs, is_newly_non_finite)) return;
  for (const TensorId id : reader.inputs) {
    const auto found = lost_by_.find(id);
    if (found == lost_by_.end() || !fails_on_zeros(reader, id, reference, candidate)) continue;
    const std::vector<int> ops(found->second.begin(), found->second.end());
    findings_.blame({DiffCause::op, ops,
                     fmt::format("{} underflows fp16: it has results below {:.2g}, and {} cannot "
                                 "take zero in their place.",
                                 describe_operator(graph_, ops.front()), kSmallestHalf,
                                 name_of(graph_, source_operators(graph_, reader)))});
    findings_.advise_fp32(ops);
  }
}

}  // namespace ferrule::verify
