// Network layers, except convolutions and pools (lowering/windows.h). They take float32, and
// float16, which they compute in float32. Layers made of plain arithmetic take float64 too.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "formats/lowering/term.h"
#include "ops/sequence/recurrent_scan.h"
#include "ops/spatial/resize_axis.h"

namespace ferrule::lowering {

// Products

struct Product {
  /// Each swaps the last two axes of its operand, unless that is a vector.
  bool transpose_left = false;
  bool transpose_right = false;
};

/// As NumPy's matmul(), plus a `bias` that broadcasts. A constant matrix on the right makes it a
/// fully connected layer. Two int16 operands give their int32 sums.
Term matmul(Term left, Term right, Product product = {}, Term bias = {});
/// As NumPy's einsum().
Term einsum(std::string_view equation, const std::vector<Term>& operands);

// Normalisations. A scale or a bias may be null.

Term softmax(Term x, int64_t axis);
Term log_softmax(Term x, int64_t axis);

/// Each term has one value per channel.
struct BatchStatistics {
  Term scale;
  Term bias;
  Term mean;
  Term variance;
};

/// One multiplication and one addition, which a pass folds into a convolution before them.
Term batch_norm(Term x, const BatchStatistics& statistics, double epsilon,
                int64_t channel_axis = 1);

struct Standardized {
  Term values;
  /// These two keep the normalised axes, with a dimension of 1. They are never float16.
  Term mean;
  Term inverse_deviation;
};

/// Over the axes from `first_axis` on. The scale and the bias broadcast against `x`.
Standardized layer_norm(Term x, Term scale, Term bias, int64_t first_axis, double epsilon);
/// As layer_norm(), without subtracting the mean.
Term rms_norm(Term x, Term scale, int64_t first_axis, double epsilon);
/// For [N, C, ...], with a scale and a bias per channel.
Term instance_norm(Term x, Term scale, Term bias, double epsilon);
Term group_norm(Term x, Term scale, Term bias, int64_t groups, double epsilon);

// Resizing

/// The new size of one axis. With only a scale it is floor(dimension * scale), and with only a
/// dimension the scale is output / input.
struct NewSize {
  int64_t axis = 0;
  /// An integer scalar.
  Term dimension;
  /// A float32 scalar.
  Term scale;
  /// For a crop: float32 [2].
  Term region;
};

/// List only the axes that may change. The last two of four, or the middle two, go to the fast
/// kernels when the method is nearest or linear and any scales are constants.
Term resize(Term x, const std::vector<NewSize>& sizes, const ops::ResizeMethod& method);

// Recurrent layers

/// One direction of a layer of H cells, with the gates in the order of ops::ScanCellKind.
struct RecurrentCell {
  /// The cell's kind, activation functions and direction.
  ops::RecurrentScan rule;
  Term input_weights;      ///< [gates * H, input width]
  Term recurrent_weights;  ///< [gates * H, H]
  /// These may be null.
  Term input_bias;      ///< [gates * H]
  Term recurrent_bias;  ///< [gates * H]
  Term peepholes;       ///< [3 * H]
  Term hidden_state;    ///< [B, H]
  Term cell_state;      ///< [B, H]
  /// For a GRU: whether the reset gate applies after the candidate's product and bias, as in
  /// PyTorch and Paddle.
  bool resets_product = false;
  /// Null, or in place of `input_weights`: gives their product with the sequence, plus a bias.
  std::function<Term(Term x, Term bias)> input_product;
};

struct RecurrentResults {
  Term sequence;      ///< [T, B, H]
  Term hidden_state;  ///< [B, H]
  Term cell_state;    ///< Null except for an LSTM.
};

/// `x` is [T, B, input width], and `lengths` integers [B] or null.
RecurrentResults recurrent_layer(Term x, Term lengths, const RecurrentCell& cell);

}  // namespace ferrule::lowering
