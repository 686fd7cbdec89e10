#include "diff/twin/output_error.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <string>
#include <utility>

#include "ops/movement/reshape.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "runtime/execution_impl.h"
#include "tensor/convert.h"

namespace ferrule::verify {
namespace {

/// A part that is smaller than this share of its tensor may be mere rounding noise.
constexpr double kLeastPartShare = 1e-5;

/// The tensor of the file that an OpType reads, if `id` is that op's result in another shape or
/// type.
template <typename OpType>
TensorId operand_behind(const Graph& graph, TensorId id) {
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.outputs.empty() || node.outputs[0] != id) continue;
    if (node.op.is<OpType>() && graph.tensor(node.inputs[0]).source_id >= 0) return node.inputs[0];
    if (!node.op.is<ops::Reshape, ops::Squeeze, ops::ExpandDims, ops::Convert>()) break;
    id = node.inputs[0];
  }
  return TensorId::none;
}

std::vector<TensorId> outputs_and_logits(const Graph& graph) {
  std::vector<TensorId> watched;
  for (const TensorId output : graph.outputs) {
    const TensorId decided = logits_of_class(graph, output);
    watched.push_back(decided == TensorId::none ? output : decided);
    const TensorId logits = logits_of_distribution(graph, watched.back());
    if (logits != TensorId::none) watched.push_back(logits);
  }
  return watched;
}

ExecutionOptions keeping(const Graph& graph, std::span<const TensorId> ids) {
  ExecutionOptions options;
  for (const TensorId id : ids) options.keep.emplace_back(make_spec(graph, id));
  return options;
}

}  // namespace

TensorId logits_of_class(const Graph& graph, TensorId output) {
  return operand_behind<ops::ArgMax>(graph, output);
}

TensorId logits_of_distribution(const Graph& graph, TensorId output) {
  return operand_behind<ops::Softmax>(graph, output);
}

std::optional<Tensor> find_padding(const Graph& graph, std::span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = graph.tensor(graph.inputs[i]).name;
    const bool is_named = name.find("attention_mask") != std::string::npos ||
                          name.find("input_mask") != std::string::npos;
    // A mask of floats may be additive, with 0 for the tokens that count.
    if (is_named && inputs[i].shape().rank() == 2 && !is_float(inputs[i].dtype()) &&
        peak(inputs[i]) == 1) {
      return inputs[i];
    }
  }
  return std::nullopt;
}

OutputScale::OutputScale(const Labels& labels, Tensor expected, std::optional<Tensor> padding)
    : padding_(std::move(padding)),
      expected_(without_padding(std::move(expected))),
      parts_(labels, expected_),
      is_distribution_(labels.each.empty() && labels.all == Labels::kDistribution) {}

Tensor OutputScale::without_padding(Tensor value) const {
  const Shape shape = value.shape();
  if (!padding_ || !is_float(value.dtype()) || shape.rank() < 2 ||
      Shape{shape[0], shape[1]} != padding_->shape()) {
    return value;
  }
  const std::vector<double> mask = stored_values(*padding_);
  const std::span<std::byte> bytes = value.mutable_bytes();
  const size_t row = bytes.size() / mask.size();
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i] == 0) std::ranges::fill(bytes.subspan(i * row, row), std::byte{0});
  }
  return value;
}

double OutputScale::scale_of(const Parts::Part& part, bool has_coarse_scores) const {
  if (!part.holds_scores) return std::max(part.peak, kLeastPartShare * parts_.peak());
  return has_coarse_scores ? part.peak : std::max(part.peak, kLeastScoreScale);
}

OutputScale::Difference OutputScale::measure(const Tensor& value, bool has_coarse_scores) const {
  const Tensor actual = without_padding(value);
  const double largest = compare(expected_, actual).error;
  if (largest == 0 || std::isinf(largest)) return {largest, largest, peak(expected_)};
  struct Sums {
    double error = 0;
    double noise = 0;
    double signal = 0;
  };
  std::vector<Sums> sums(parts_.count());
  const std::vector<double> wanted = real_values(expected_);
  const std::vector<double> got = real_values(actual);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    Sums& own = sums[parts_.of(i)];
    const double error = std::abs(got[i] - wanted[i]);
    own = {std::max(own.error, error), own.noise + error * error,
           own.signal + wanted[i] * wanted[i]};
  }
  const double step = expected_.info().is_quantized() ? expected_.quantization().scale() : 1;
  Difference worst;
  for (size_t part = 0; part < sums.size(); ++part) {
    const auto& [error, noise, signal] = sums[part];
    if (error == 0) continue;
    const double scale = scale_of(parts_[part], has_coarse_scores);
    double share = error / scale;
    // Among many scores, such as a mask's, a few always lie on the steep part of the logistic
    // function, where sound quantization moves them far. So scores are judged as a whole too.
    if (parts_[part].holds_scores) {
      share = std::min(share, std::sqrt(noise) / std::max(std::sqrt(signal), scale));
    }
    if (share > worst.share) worst = {share, error / step, parts_[part].peak / step};
  }
  return worst;
}

double OutputScale::drift(const Tensor& value) const {
  const double share = measure(value).share;
  return is_distribution_ ? share * scale_of(parts_[0], false) / 2 : share;
}

Tolerance OutputScale::tolerance(double share) const {
  return parts_.tolerance([&](const Parts::Part& part) { return share * scale_of(part, false); });
}

Sensitivity::Sensitivity(const Program& program, const OperatorView& view,
                         std::span<const Tensor> inputs)
    : program_(program),
      inputs_(inputs),
      watched_(outputs_and_logits(view.source())),
      execution_(program, keeping(view.source(), watched_)) {
  execution_.impl().host().repeat_draws();
  rewind();
  execution_.run();
  for (const TensorId id : watched_) {
    scales_.emplace_back(view.labels(id), execution_.impl().read(id),
                         find_padding(view.source(), inputs));
  }
}

void Sensitivity::rewind() {
  execution_.reset_variables();
  for (size_t i = 0; i < inputs_.size(); ++i) execution_.set_input(static_cast<int>(i), inputs_[i]);
}

double Sensitivity::output_error(TensorId id, const Tensor& value, bool has_coarse_scores) {
  const int resume_at = program_.impl().producer(id) + 1;
  if (program_.impl().last_reader(id) < resume_at) return 0;
  rewind();
  execution_.run_to(resume_at);
  execution_.impl().feed(id, value);
  execution_.run_from(resume_at);
  double largest = 0;
  for (size_t i = 0; i < watched_.size(); ++i) {
    const Tensor& changed = execution_.impl().read(watched_[i]);
    largest = std::max(largest, scales_[i].measure(changed, has_coarse_scores).share);
  }
  return largest;
}

}  // namespace ferrule::verify
