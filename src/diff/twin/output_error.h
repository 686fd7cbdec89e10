// Measures how far a quantized model's outputs are from the float model's.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "diff/core/parts.h"
#include "diff/per_operator/operator_view.h"
#include "ferrule/execution.h"

namespace ferrule::verify {

/// Scores that are stored in larger steps than this are lost, whether or not a sample shows it.
inline constexpr double kCoarsestScoreStep = 1.0 / 64;

/// The model's attention mask, [batch, tokens], if it has one among `inputs`. Results for the
/// tokens at which it is 0 are thrown away, and sound quantization can change them completely.
std::optional<Tensor> find_padding(const Graph& graph, std::span<const Tensor> inputs);

/// What a difference in one of the float model's results is measured against.
class OutputScale {
 public:
  /// `padding` is the result of find_padding().
  OutputScale(const Labels& labels, Tensor expected, std::optional<Tensor> padding);

  /// The figures of the part that is furthest off for its scale.
  struct Difference {
    /// `error` as a share of the part's scale.
    double share = 0;
    /// In the units in which the tensor is stored.
    double error = 0;
    double peak = 0;
  };

  /// `value` has the type of the expected value. Scores that all stay under kLeastScoreScale are
  /// held against that, unless `has_coarse_scores`.
  Difference measure(const Tensor& value, bool has_coarse_scores = false) const;
  /// The share by which a whole twin has drifted, given that the logits behind a softmax are
  /// checked too. Where two classes are close, sound noise moves their probabilities far, so those
  /// count as half of their plain difference.
  double drift(const Tensor& value) const;
  /// Allows each element `share` of its part's scale.
  Tolerance tolerance(double share) const;
  /// `value` with zeros at the padded positions, as expected() has them.
  Tensor without_padding(Tensor value) const;
  const Tensor& expected() const noexcept { return expected_; }
  bool has_several_parts() const noexcept { return parts_.count() > 1; }

 private:
  double scale_of(const Parts::Part& part, bool has_coarse_scores) const;

  std::optional<Tensor> padding_;
  Tensor expected_;
  Parts parts_;
  bool is_distribution_;
};

/// Runs the float model, and measures how far its outputs move when one tensor is changed.
///
/// The logits behind a final softmax count as an output too, since a confident softmax hides all
/// but the grossest error. Those behind a final argmax count in its place, since the difference of
/// two class numbers means nothing.
class Sensitivity {
 public:
  /// `view` is that of `program`. The inputs must outlive this.
  Sensitivity(const Program& program, const OperatorView& view, std::span<const Tensor> inputs);

  /// The tensors that count as outputs, and their values when nothing is changed.
  std::span<const TensorId> watched() const noexcept { return watched_; }
  const OutputScale& scale(size_t watched) const noexcept { return scales_[watched]; }

  /// The largest change in an output, as OutputScale measures it, when `id` is given `value`.
  double output_error(TensorId id, const Tensor& value, bool has_coarse_scores = false);

 private:
  void rewind();

  Program program_;
  std::span<const Tensor> inputs_;
  std::vector<TensorId> watched_;
  Execution execution_;
  std::vector<OutputScale> scales_;
};

/// The tensor of the file from which an argmax makes `output`, or TensorId::none.
TensorId logits_of_class(const Graph& graph, TensorId output);
/// Likewise for a softmax.
TensorId logits_of_distribution(const Graph& graph, TensorId output);

}  // namespace ferrule::verify
