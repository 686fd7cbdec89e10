#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/export.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule {

/// Another runtime. It runs the bytes of a model file, which is the whole model or a submodel
/// extracted from it, and returns the outputs in the file's order. An Error that it throws with the
/// code `io` is reported as its failure; any other exception ends the comparison.
using Runner = std::function<std::vector<Tensor>(std::span<const std::byte> model_file,
                                                 const std::vector<Tensor>& inputs)>;

struct DiffOptions {
  /// What is checked against the reference: this backend, unless one of the next two is set.
  std::string backend = "cpu";
  Runner runner;
  /// An edited or quantized version of the model.
  std::optional<Model> candidate;

  /// In the model's order. When there are none, each trial gets fresh random ones from `seed`.
  std::vector<Tensor> inputs;
  int trials = 1;
  uint64_t seed = 0;

  /// Either one replaces the derived error bounds by atol + rtol * |expected|.
  std::optional<double> atol;
  std::optional<double> rtol;

  /// Several sets of inputs, in place of `inputs`. Each is checked `trials` times, and may have its
  /// own dimensions on the axes that the file leaves free.
  std::vector<std::vector<Tensor>> samples;
};

enum class DiffCause : uint8_t {
  input,   ///< The input itself is suspect.
  op,      ///< An operator is wrong on its own.
  fusion,  ///< Operators are right one by one and wrong together.
  memory,  ///< A step depends on, or damages, memory that is not its own; or threads race.
  drift,   ///< Every step passes alone and the outputs still differ too much.
};

/// From the least to the most serious.
enum class DiffStatus : uint8_t { untested, ok, warn, fail };

/// The element that is furthest off, among those beyond their bound if there are any.
struct WorstElement {
  std::string tensor;
  Index index;
  double expected = 0;
  double actual = 0;
  double bound = 0;
};

/// What quantizing one operator costs.
struct QuantizationLoss {
  /// The largest change in the model's outputs when only it is quantized, relative to the peak of
  /// the part that changes: a detector's scores are not held against its boxes. The logits behind a
  /// final softmax count as an output.
  double output_error = 0;
  /// Of its own result: the signal-to-noise ratio of its worst part, the share of values that are
  /// clipped, and how many distinct values it takes. The last two are 0 for a float result.
  double snr_db = 0;
  double saturated = 0;
  int levels = 0;
};

/// An operator's worst results over all trials and samples. Operators that run as one step share
/// its figures.
///
/// Errors are largest absolute differences, in quantization steps for a quantized tensor, and are
/// infinite when a NaN or an infinity is out of place.
struct OperatorDiff {
  int index = 0;
  std::string type;
  DiffStatus status = DiffStatus::untested;
  /// When both sides are given the same inputs.
  std::optional<double> isolated_error;
  /// When each side runs from the model's inputs.
  std::optional<double> cumulative_error;
  /// Absent when no element differs.
  std::optional<WorstElement> worst;
  std::optional<QuantizationLoss> quantization;
  /// What ran it, or why it was not tested.
  std::string note;
  /// For an operator that calls subgraphs and fails: where in them the first fault is.
  std::optional<int> subgraph;
  std::optional<int> inner_op;
  /// The file's name for the node, as stored; empty if it has none.
  std::string name;
};

struct DiffReport {
  bool ok = true;
  /// Absent when `ok`, and when the runner failed.
  std::optional<DiffCause> cause;
  /// For a quantized twin, the failing operator that does the most harm.
  std::optional<int> first_bad_op;
  /// One for each of the file's operators.
  std::vector<OperatorDiff> ops;
  /// Why the runner gave no usable result, if it did not.
  std::optional<std::string> runner_error;
  /// A few lines for a person to act on.
  std::string verdict;
  /// When it fails in Precision::fp16: the operators whose results lie outside that type's range,
  /// to be added to CompileOptions::keep_fp32.
  std::vector<int> keep_fp32;
  /// When a quantized twin fails: what to tell the quantizer to leave in float, so that the outputs
  /// come back. These are the float model's node names for ONNX Runtime's `nodes_to_exclude`, or
  /// its tensor names for LiteRT's `denylisted_nodes`. If it is empty, `verdict` says why.
  std::vector<std::string> nodes_to_exclude;
  /// The position in DiffOptions::samples of the one that shows the fault.
  std::optional<int> failing_sample;
};

/// Checks a candidate against the reference backend, operator by operator.
FERRULE_API DiffReport diff(const Model& model, const DiffOptions& options = {});
/// Checks with the backend, threads, shapes and other options that `program` was compiled with.
FERRULE_API DiffReport diff(const Program& program, const DiffOptions& options = {});

}  // namespace ferrule
