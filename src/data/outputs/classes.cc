#include "data/outputs/classes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "compiler/program_impl.h"
#include "data/metadata.h"
#include "ferrule/execution.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

/// Operator types as .tflite, ONNX and Paddle files name them.
constexpr auto kProbabilityTypes =
    std::to_array<std::string_view>({"SOFTMAX", "LOGISTIC", "Softmax", "Sigmoid", "QLinearSoftmax",
                                     "QLinearSigmoid", "softmax", "sigmoid"});
constexpr auto kValueKeepingTypes = std::to_array<std::string_view>(
    {"RESHAPE", "SQUEEZE", "QUANTIZE", "DEQUANTIZE", "CAST", "Reshape", "Squeeze", "Flatten",
     "Identity", "QuantizeLinear", "DequantizeLinear", "Cast", "scale", "fetch"});

size_t checked_class_count(const Tensor& scores) {
  const size_t classes = class_count(scores.info());
  if (classes == 0) {
    fail(ErrorCode::invalid_input, "{} is not a score per class, such as [1, 1000]",
         to_string(scores.info()));
  }
  return classes;
}

bool ends_in_probabilities(const ProgramImpl& program, int output) {
  const Graph& graph = program.source_graph();
  int last = program.producer(graph.outputs[static_cast<size_t>(output)]);
  while (last >= 0) {
    const SourceOperator& op = graph.operators[static_cast<size_t>(last)];
    if (std::ranges::count(kValueKeepingTypes, op.type) == 0 || op.inputs.empty() ||
        op.inputs[0] == TensorId::none) {
      return std::ranges::count(kProbabilityTypes, op.type) > 0;
    }
    last = std::min(program.producer(op.inputs[0]), last - 1);
  }
  return false;
}

/// Finds a softmax that the model spells out in simpler operators.
bool rows_add_up_to_one(const Tensor& scores) {
  const std::vector<double> values = real_values(scores);
  const size_t classes = checked_class_count(scores);
  for (size_t first = 0; first < values.size(); first += classes) {
    const std::span<const double> row = std::span(values).subspan(first, classes);
    const double sum = std::accumulate(row.begin(), row.end(), 0.0);
    if (classes == 1 || std::ranges::min(row) < 0 || std::abs(sum - 1) > 1e-5) return false;
  }
  return true;
}

/// The softmax of each run of `length` logits, which for one logit is its sigmoid.
Tensor softmax_of_runs(const Tensor& logits, size_t length) {
  std::vector<double> values = real_values(logits);
  for (size_t first = 0; first < values.size(); first += length) {
    const std::span<double> row = std::span(values).subspan(first, length);
    if (length == 1) {
      row[0] = 1 / (1 + std::exp(-row[0]));
      continue;
    }
    const double highest = std::ranges::max(row);
    for (double& value : row) value = std::exp(value - highest);
    const double sum = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& value : row) value /= sum;
  }
  return convert(Tensor::from_values<double>(logits.shape(), values), DType::float32);
}

}  // namespace

size_t class_count(const TensorInfo& info) {
  if (info.dtype == DType::complex64) return 0;
  const Shape& shape = info.shape;
  const int first = shape.rank() > 1 ? 1 : 0;
  const int64_t classes = shape.product(first, shape.rank());
  const bool on_one_axis = std::find(shape.begin() + first, shape.end(), classes) != shape.end();
  return on_one_axis ? static_cast<size_t>(classes) : 0;
}

std::vector<RankedClass> top_classes(const Tensor& scores, size_t count,
                                     std::span<const std::string> labels) {
  const size_t classes = checked_class_count(scores);
  if (labels.size() == classes + 1 && labels.front().empty()) labels = labels.subspan(1);
  if (!labels.empty() && labels.size() != classes) {
    fail(ErrorCode::invalid_input,
         "there are {} labels for {} classes; give one per class, a background class included",
         labels.size(), classes);
  }
  const std::vector<double> values = real_values(scores);
  if (values.empty()) return {};
  std::vector<RankedClass> best;
  std::vector<size_t> order(classes);
  const std::span<size_t> kept(order.data(), std::min(count, classes));
  for (size_t row = 0; row < values.size() / classes; ++row) {
    const double* score = &values[row * classes];
    const auto ranks_higher = [score](size_t a, size_t b) {
      if (std::isnan(score[a]) != std::isnan(score[b])) return std::isnan(score[b]);
      return score[a] > score[b] || (!(score[a] < score[b]) && a < b);
    };
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + std::ssize(kept), order.end(), ranks_higher);
    for (const size_t i : kept) best.push_back({row, i, score[i], labels.empty() ? "" : labels[i]});
  }
  return best;
}

Tensor softmax(const Tensor& logits) {
  return softmax_of_runs(logits, checked_class_count(logits));
}

Tensor as_probabilities(const Program& program, int output, const Tensor& scores) {
  if (ends_in_probabilities(program.impl(), output) || rows_add_up_to_one(scores)) return scores;
  return Metadata(program).is_multi_label() ? softmax_of_runs(scores, 1) : softmax(scores);
}

void require_one_input(const Program& program, std::string_view function) {
  if (program.inputs().size() != 1) {
    fail(
        ErrorCode::invalid_argument,
        "{}() is for a model with one input, and this one has {}; prepare them and run it yourself",
        function, program.inputs().size());
  }
}

std::vector<RankedClass> classify(const Program& program, const Image& image, size_t count,
                                  const ImageOptions& options, const ClassOptions& classes) {
  require_one_input(program, "classify");
  if (program.outputs().size() != 1) {
    fail(ErrorCode::invalid_argument,
         "classify() is for a model with one output, and this one has {}; use prepare_image() and "
         "top_classes()",
         program.outputs().size());
  }
  Execution execution(program);
  execution.set_input(0, prepare_image(image, program, options).tensor);
  execution.run();
  const Tensor& scores = execution.peek_output(0);
  return top_classes(classes.probabilities ? as_probabilities(program, 0, scores) : scores, count,
                     classes.labels.empty() ? output_labels(program) : classes.labels);
}

}  // namespace ferrule::processing
