// The loop over time steps of an RNN, GRU or LSTM, in float32 and in one direction, with the gate
// options of ONNX and Paddle. A fully connected layer computes the products with the input
// beforehand. The usual LSTM becomes a RecurrentLayer instead, which is a whole layer. The two
// share their arithmetic (step_arithmetic.h) but not their cells, which add in different orders.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Each kind lists its gates in the order of the weights, which is that of ONNX.
enum class ScanCellKind : uint8_t {
  simple,  ///< One gate.
  gru,     ///< Update, reset, candidate.
  lstm,    ///< Input, output, forget, candidate.
};

constexpr int64_t gate_count(ScanCellKind kind) noexcept {
  return kind == ScanCellKind::simple ? 1 : (kind == ScanCellKind::gru ? 3 : 4);
}

enum class GateFunctionKind : uint8_t {
  affine,
  elu,
  hard_sigmoid,
  leaky_relu,
  logistic,
  relu,
  scaled_tanh,
  softplus,
  softsign,
  tanh,
  thresholded_relu,
};

struct GateFunction {
  GateFunctionKind kind = GateFunctionKind::tanh;
  float alpha = 0;
  float beta = 0;

  friend bool operator==(const GateFunction&, const GateFunction&) = default;
};

/// An LSTM's weights may be int8, with scales for all rows or for each. Each sequence's hidden
/// state is then quantized for the product, by the rule of InputRange::whole_tensor.
///
/// Outputs: every time step's hidden state [T, B, H], with zeros past a sequence's end; the last
/// hidden state [B, H]; and for an LSTM the last cell state.
struct RecurrentScan {
  static constexpr size_t kSums = 0;         ///< [T, B, gates * H], with the biases
  static constexpr size_t kWeights = 1;      ///< [gates * H, H]
  static constexpr size_t kHiddenState = 2;  ///< [B, H]
  static constexpr size_t kCellState = 3;    ///< [B, H], for an LSTM
  static constexpr size_t kLengths = 4;      ///< Integers [B], optional
  static constexpr size_t kPeepholes = 5;    ///< [3 * H], optional, for an LSTM
  /// [H], optional, for a GRU. With it the reset gate multiplies (state * candidate weights + this
  /// bias); without it the gate multiplies the state before that product.
  static constexpr size_t kResetBias = 6;

  ScanCellKind kind = ScanCellKind::lstm;
  bool reverses = false;
  /// Applied to the gates, to the candidate, and to an LSTM's cell state before the output gate.
  std::array<GateFunction, 3> functions = {{{GateFunctionKind::logistic}, {}, {}}};
  /// A limit on the magnitude of each gate's sum; 0 for none.
  float clip = 0;
  /// Whether the forget gate is 1 minus the input gate.
  bool couples_gates = false;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops
