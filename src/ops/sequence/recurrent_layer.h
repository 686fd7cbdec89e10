// A whole LSTM or simple RNN layer, with LiteRT's operands: it includes the products with the
// input, runs one or both directions, and takes float, dynamic-range and integer types.
// RecurrentScan is only the loop over time steps, with the gate options of ONNX.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/core/context.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/sequence/nonlinearity.h"

namespace ferrule::ops {

/// A simple cell has only the candidate gate, which is its new hidden state.
enum class CellKind : uint8_t { simple, lstm };

enum class SequenceLayout : uint8_t {
  single_step,  ///< [batch, width]
  time_major,   ///< [steps, batch, width]
  batch_major,  ///< [batch, steps, width]
};

enum class Directions : uint8_t {
  forward,
  both_separate,  ///< One result for each.
  both_merged,    ///< One result, whose rows hold the forward values and then the backward ones.
};

enum class Gate : uint8_t { input, forget, candidate, output };
inline constexpr std::array kGates = {Gate::input, Gate::forget, Gate::candidate, Gate::output};

enum class GatePart : uint8_t {
  input_weights,      ///< [cells, input width]
  auxiliary_weights,  ///< [cells, auxiliary width], with an auxiliary input
  recurrent_weights,  ///< [cells, hidden width]
  peephole,           ///< [cells], optional: weights on the cell state
  norm_weights,       ///< [cells], optional: the sums are normalised and scaled before the bias
  bias,               ///< [cells]
};

/// The quantization of the values inside an integer LSTM.
struct InnerScales {
  /// The scale of each gate's sums before they are normalised; 0 where none is given.
  std::array<float, kGates.size()> gates{};
  /// The scale and zero point of the hidden values before the projection.
  float hidden = 1;
  int32_t hidden_zero_point = 0;
};

/// A recurrent layer: one cell for each direction, run over a sequence.
///
/// Each direction has kSlots inputs, of which it leaves out those that it does not use. An LSTM
/// without an input gate takes 1 minus the forget gate for it. The outputs are the results, and
/// then each direction's new hidden state and, for an LSTM, cell state.
///
/// Values are float32, with weights in float32 or, for dynamic-range quantization, in 8 bits. An
/// integer LSTM has int8 values and matrices, an int16 cell state and vectors, and int32 biases.
struct RecurrentLayer {
  static constexpr size_t kInput = 0;
  static constexpr size_t kAuxiliaryInput = 1;
  static constexpr size_t kProjection = 2;      ///< [hidden width, cells], optional
  static constexpr size_t kProjectionBias = 3;  ///< [hidden width], optional
  static constexpr size_t kHiddenState = 4;     ///< [batch, hidden width]
  static constexpr size_t kCellState = 5;       ///< [batch, cells]
  static constexpr size_t kFirstGate = 6;
  static constexpr size_t kGateParts = 6;
  static constexpr size_t kSlots = kFirstGate + kGates.size() * kGateParts;

  static constexpr size_t slot(Gate gate, GatePart part) noexcept {
    return kFirstGate + static_cast<size_t>(gate) * kGateParts + static_cast<size_t>(part);
  }

  CellKind cell = CellKind::lstm;
  SequenceLayout layout = SequenceLayout::batch_major;
  Directions directions = Directions::forward;
  /// Applied to the candidate gate, and to an LSTM's cell state before the output gate.
  Nonlinearity activation = Nonlinearity::tanh;
  InputRange input_range = InputRange::symmetric;
  /// Limits on the magnitudes of the cell state and of the projection's result; 0 for none.
  float cell_clip = 0;
  float projection_clip = 0;
  std::optional<InnerScales> inner_scales;

  size_t direction_count() const noexcept { return directions == Directions::forward ? 1 : 2; }
  size_t result_count() const noexcept { return directions == Directions::both_separate ? 2 : 1; }
  size_t states_per_direction() const noexcept { return cell == CellKind::lstm ? 2 : 1; }

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops
