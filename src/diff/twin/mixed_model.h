// Predicts what a quantizer makes when it is told to leave some operators in float.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "diff/per_operator/operator_view.h"

namespace ferrule::verify {

/// Mixes operators of a float model into its quantized twin. Operators are the float model's.
///
/// A quantizer works on tensors as much as on operators: an operator that it quantizes asks for its
/// inputs and its outputs to be rounded. So a tensor stays rounded, for all its readers, until its
/// producer and each of its readers is excluded.
class Mixer {
 public:
  /// The views must outlive this.
  Mixer(const OperatorView& original, const OperatorView& twin);

  /// Whether the quantizer takes operators of this one's type, and Mixer can put it back.
  bool can_exclude(int op) const;
  /// The operators to exclude so that neither the weights nor the results of `op` are rounded.
  std::set<int> float_group(int op) const;
  /// Whether it reads a constant of several floats, which a quantizer rounds too.
  bool has_weights(int op) const;

  struct Mixed {
    /// It takes the twin's inputs.
    Model model;
    /// For each of its outputs, the position in `watched` of the tensor that it stands for.
    std::vector<size_t> positions;
  };
  /// The twin with `excluded` in float. It returns those of the float model's tensors `watched`
  /// that the twin has.
  Mixed mix(const std::set<int>& excluded, std::span<const TensorId> watched) const;

 private:
  class Splice;

  void index_twin();
  void find_requests();
  /// The tensor under which the twin knows `id`: that before an activation that it has dropped.
  TensorId as_matched(TensorId id) const;
  /// The type of the twin's tensor, with any scales that the operators around it give it.
  TensorInfo stored_info(TensorId twin_id) const;

  const OperatorView& original_;
  const OperatorView& twin_;
  std::vector<TensorId> matches_;
  std::map<TensorId, Quantization> implied_scales_;
  std::map<TensorId, int> dropped_;
  std::map<TensorId, TensorId> before_dropped_;
  /// By tensor of the float model: the twin's first operator that gives it, or -1 for an input.
  std::map<TensorId, int> given_by_;
  /// The twin's floats that are dequantized from integers whose scales are not known.
  std::set<TensorId> rounded_floats_;
  /// The float model's tensors that the twin rounds, and by each the operators that ask for that.
  std::set<TensorId> rounded_tensors_;
  std::map<TensorId, std::set<int>> requests_;
  /// The operators of other types than the usual ones that the twin shows to be quantized.
  std::set<int> also_quantized_;
};

}  // namespace ferrule::verify
