#include "diff/twin/quantization_loss.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "diff/core/compare.h"
#include "ops/movement/reshape.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/softmax.h"
#include "runtime/execution_impl.h"
#include "tensor/convert.h"

namespace ferrule::verify {
namespace {

/// The share of `expected` that lies more than a step outside what `actual` can hold. Values at the
/// ends of the range do not count, since half of a ReLU's results are correctly at the lower end.
double saturated_share(const std::vector<double>& expected, const Tensor& actual) {
  const double span = std::ldexp(1.0, 8 * static_cast<int>(dtype_size(actual.dtype())));
  const bool is_signed =
      visit_dtype(actual.dtype(), []<typename T>(T /*element*/) { return std::is_signed_v<T>; });
  const double lowest = is_signed ? -span / 2 : 0;
  const Quantization& quantization = actual.quantization();
  const auto clipped = std::ranges::count_if(expected, [&](double real) {
    const double level = real / quantization.scale() + quantization.zero_point();
    return level < lowest - 1 || level > lowest + span;
  });
  return static_cast<double>(clipped) / static_cast<double>(std::max<size_t>(expected.size(), 1));
}

std::vector<TensorId> outputs_and_logits(const Graph& graph) {
  std::vector<TensorId> watched = graph.outputs;
  std::vector<TensorId> final_values = graph.outputs;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (node.outputs.empty() || std::ranges::count(final_values, node.outputs[0]) == 0) continue;
    if (node.op.is<ops::Softmax>()) {
      if (graph.tensor(node.inputs[0]).source_id >= 0) watched.push_back(node.inputs[0]);
    } else if (node.op.is<ops::Reshape>() || node.op.is<ops::Convert>()) {
      final_values.push_back(node.inputs.front());
    }
  }
  return watched;
}

ExecutionOptions keeping(const Graph& graph, std::span<const TensorId> ids) {
  ExecutionOptions options;
  for (const TensorId id : ids) options.keep.emplace_back(make_spec(graph, id));
  return options;
}

}  // namespace

Tensor recast(const Tensor& tensor, const TensorInfo& info) {
  if (tensor.dtype() == info.dtype && tensor.quantization() == info.quantization) return tensor;
  if (info.is_quantized()) return quantize(dequantize(tensor), info.dtype, info.quantization);
  return convert(tensor.info().is_quantized() ? dequantize(tensor) : tensor, info.dtype);
}

QuantizationLoss measure_loss(const Tensor& expected, const Tensor& actual) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (expected.shape() != actual.shape()) return {.snr_db = -kInfinity};
  const std::vector<double> wanted = real_values(expected);
  const std::vector<double> got = real_values(actual);
  double signal = 0;
  double noise = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    signal += wanted[i] * wanted[i];
    noise += (got[i] - wanted[i]) * (got[i] - wanted[i]);
  }
  if (std::isnan(noise)) noise = kInfinity;
  QuantizationLoss loss{.snr_db = noise == 0 ? kInfinity : 10 * std::log10(signal / noise)};
  if (actual.info().is_quantized()) {
    loss.saturated = saturated_share(wanted, actual);
    loss.levels = static_cast<int>(std::unordered_set(got.begin(), got.end()).size());
  }
  return loss;
}

Sensitivity::Sensitivity(const Program& program, std::span<const Tensor> inputs)
    : program_(program),
      inputs_(inputs),
      watched_(outputs_and_logits(program.impl().source_graph())),
      execution_(program, keeping(program.impl().source_graph(), watched_)) {
  rewind();
  execution_.run();
  for (const TensorId id : watched_) unchanged_.push_back(execution_.impl().read(id));
}

void Sensitivity::rewind() {
  execution_.reset_variables();
  for (size_t i = 0; i < inputs_.size(); ++i) execution_.set_input(static_cast<int>(i), inputs_[i]);
}

double Sensitivity::output_error(TensorId id, const Tensor& value) {
  const int resume_at = program_.impl().producer(id) + 1;
  if (program_.impl().last_reader(id) < resume_at) return 0;
  rewind();
  execution_.run_to(resume_at);
  execution_.impl().feed(id, value);
  execution_.run_from(resume_at);
  double largest = 0;
  for (size_t i = 0; i < watched_.size(); ++i) {
    const double error = compare(unchanged_[i], execution_.impl().read(watched_[i])).error;
    if (error > 0) largest = std::max(largest, error / peak(unchanged_[i]));
  }
  return largest;
}

}  // namespace ferrule::verify
