#include "verify/half_range.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "runtime/plan.h"
#include "verify/verdict.h"

namespace ferrule::verify {
namespace {

/// Inherited error can carry a result that is just within the range beyond it.
constexpr double kNearLargestHalf = 0.9 * kLargestHalf;

bool overflows(const Tensor& expected, const Tensor& actual) {
  if (expected.dtype() != DType::float32) return false;
  return !std::ranges::equal(
      expected.values<float>(), actual.values<float>(), [](float wanted, float got) {
        return !(std::isinf(got) && std::isfinite(wanted) && std::abs(wanted) > kNearLargestHalf);
      });
}

bool is_tiny(float value) { return value != 0 && std::abs(value) < kSmallestHalf; }

/// Whether the reference's results of `step` stop being finite when the tiny values of `input`
/// become zero, as when it divides by them.
bool needs_tiny_values(const Step& step, TensorId input, const LiveTensors& reference) {
  const Graph& graph = reference.graph();
  if (graph.info(input).dtype != DType::float32 ||
      std::ranges::none_of(reference[input].values<float>(), is_tiny)) {
    return false;
  }
  LiveTensors flushed(graph);
  for (const TensorId id : step.inputs) {
    if (id == TensorId::none || graph.tensor(id).constant) continue;
    Tensor value = reference[id];
    if (id == input) std::ranges::replace_if(value.mutable_values<float>(), is_tiny, 0.0F);
    flushed.put(id, std::move(value));
  }
  for (const NodeId id : step.nodes) flushed.evaluate(graph.node(id));
  return std::ranges::any_of(step.outputs, [&](TensorId id) {
    return is_finite(reference[id]) && !is_finite(flushed[id]);
  });
}

}  // namespace

bool HalfRangeWatch::blame_overflow(const Step& step, const LiveTensors& reference,
                                    std::span<const Tensor> actual) {
  if (!step.stores_halves) return false;
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tensor& expected = reference[step.outputs[i]];
    if (!overflows(expected, actual[i])) continue;
    // Of fused operators, the first with such large results is the one to look at.
    const NodeId culprit = *std::ranges::find_if(step.nodes, [&](NodeId id) {
      return std::ranges::any_of(graph_.node(id).outputs, [&](TensorId output) {
        return is_float(graph_.info(output).dtype) && peak(reference[output]) > kNearLargestHalf;
      });
    });
    const int op = graph_.node(culprit).source_op;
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

void HalfRangeWatch::follow(const Step& step, const LiveTensors& reference,
                            const LiveTensors& candidate) {
  const auto is_spoiled = [&](TensorId id) {
    return !is_finite(candidate[id]) && is_finite(reference[id]);
  };
  const auto is_half = [&](TensorId id) {
    return id != TensorId::none && stored_by_[index_of(id)] != nullptr;
  };
  if (std::ranges::any_of(step.inputs, is_half) && std::ranges::any_of(step.outputs, is_spoiled)) {
    blame_underflow(step, reference);
  }
  if (!step.stores_halves) return;
  for (const TensorId id : step.outputs) {
    if (graph_.info(id).dtype != DType::float32) continue;
    stored_by_[index_of(id)] = &step;
    const double largest = peak(reference[id]);
    if (largest == 0 || largest >= kSmallestHalf) continue;
    // No fault in itself, since nothing may come of it; but the first suspect if outputs drift.
    const std::vector<int> ops = source_operators(graph_, step);
    findings_.advise_fp32(ops);
    findings_.remark("underflow",
                     fmt::format("All results of {} are below {:.2g}, where fp16 loses "
                                 "its precision.",
                                 name_of(graph_, ops), kSmallestHalf));
  }
}

void HalfRangeWatch::blame_underflow(const Step& reader, const LiveTensors& reference) {
  for (const TensorId id : reader.inputs) {
    const Step* writer = id == TensorId::none ? nullptr : stored_by_[index_of(id)];
    if (writer == nullptr || !needs_tiny_values(reader, id, reference)) continue;
    const std::vector<int> ops = source_operators(graph_, *writer);
    findings_.blame({DiffCause::op, ops,
                     fmt::format("{} underflows fp16: it has results below {:.2g}, and {} cannot "
                                 "take zero in their place.",
                                 name_of(graph_, ops), kSmallestHalf,
                                 name_of(graph_, source_operators(graph_, reader)))});
    findings_.advise_fp32(ops);
  }
}

}  // namespace ferrule::verify
