#include "ops/sequence/recurrent_scan.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/common.h"
#include "ops/sequence/step_arithmetic.h"

namespace ferrule::ops {
namespace {

double gate_value(const GateFunction& function, double x) noexcept {
  const auto [kind, alpha, beta] = function;
  switch (kind) {
    case GateFunctionKind::affine:
      return alpha * x + beta;
    case GateFunctionKind::elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case GateFunctionKind::hard_sigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case GateFunctionKind::leaky_relu:
      return x < 0 ? alpha * x : x;
    case GateFunctionKind::logistic:
      return apply(Nonlinearity::logistic, x);
    case GateFunctionKind::relu:
      return apply(Nonlinearity::relu, x);
    case GateFunctionKind::scaled_tanh:
      return alpha * std::tanh(beta * x);
    case GateFunctionKind::softplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case GateFunctionKind::softsign:
      return x / (1 + std::abs(x));
    case GateFunctionKind::thresholded_relu:
      return x <= alpha ? 0 : x;
    case GateFunctionKind::tanh:
      break;
  }
  return apply(Nonlinearity::tanh, x);
}

float activate(const GateFunction& function, float x) noexcept {
  return static_cast<float>(gate_value(function, x));
}

/// Approximations of the bounded functions are accurate relative to 1, and those of the unbounded
/// ones relative to the result. Unlike ErrorArithmetic::activate(), this allows for both.
Estimate activate(const GateFunction& function, Estimate x) noexcept {
  const double result = gate_value(function, x.value);
  const double moved = largest_change(x, [&](double value) { return gate_value(function, value); });
  return {static_cast<float>(result),
          rounded_bound(result, moved + kPolynomialError, kPolynomialError)};
}

/// How many vectors of H values a Cell takes from its memory.
constexpr int64_t kVectors = 4;

template <typename Arithmetic>
class Cell {
 public:
  using Value = typename Arithmetic::Value;

  Cell(const RecurrentScan& op, const EvalContext& context, const Arithmetic& math,
       Value* memory) noexcept
      : op_(op),
        context_(context),
        math_(math),
        width_(context.input(RecurrentScan::kWeights).shape[1]),
        hidden_(take(memory, width_)),
        next_(take(memory, width_)),
        cell_(take(memory, width_)),
        reset_(take(memory, width_)) {}

  Status run() noexcept {
    const int64_t steps = context_.output().shape[0];
    const int64_t batches = context_.output().shape[1];
    const bool is_lstm = op_.kind == ScanCellKind::lstm;
    for (int64_t batch = 0; batch < batches; ++batch) {
      const bool has_lengths = context_.has_input(RecurrentScan::kLengths);
      const int64_t length = has_lengths ? context_.integer(RecurrentScan::kLengths, batch) : steps;
      if (length < 0 || length > steps) return {"a sequence's length is out of range", length};
      load_row(math_, RecurrentScan::kHiddenState, batch, hidden_);
      if (is_lstm) load_row(math_, RecurrentScan::kCellState, batch, cell_);
      for (int64_t i = 0; i < length; ++i) {
        row_ = (op_.reverses ? length - 1 - i : i) * batches + batch;
        step();
        store_from(math_, 0, row_ * width_, hidden_);
      }
      store_from(math_, 1, batch * width_, hidden_);
      if (is_lstm) store_from(math_, 2, batch * width_, cell_);
      std::ranges::fill(next_, Value{});
      for (int64_t i = length; i < steps; ++i) {
        store_from(math_, 0, (i * batches + batch) * width_, next_);
      }
    }
    return {};
  }

 private:
  Value input_sum(int64_t gate, int64_t i) const noexcept {
    const int64_t at = (row_ * gate_count(op_.kind) + gate) * width_ + i;
    return math_.term(math_.load(RecurrentScan::kSums, at));
  }
  Value product(int64_t gate, int64_t i, std::span<const Value> state) const noexcept {
    return math_.dot(RecurrentScan::kWeights, (gate * width_ + i) * width_, state);
  }
  Value sum(int64_t gate, int64_t i) const noexcept {
    return input_sum(gate, i) + product(gate, i, hidden_);
  }
  Value clip_and_activate(size_t function, Value total) const noexcept {
    return activate(op_.functions[function], Arithmetic::clip(total, op_.clip));
  }

  Value gru(int64_t i) const noexcept {
    const auto at = static_cast<size_t>(i);
    const Value update = clip_and_activate(0, sum(0, i));
    const Value recalled =
        context_.has_input(RecurrentScan::kResetBias)
            ? reset_[at] * (product(2, i, hidden_) + math_.load(RecurrentScan::kResetBias, i))
            : product(2, i, reset_);
    return (Value{1} - update) * clip_and_activate(1, input_sum(2, i) + recalled) +
           update * hidden_[at];
  }

  /// The output gate's peephole sees the new cell state.
  Value lstm(int64_t i) noexcept {
    Value& cell = cell_[static_cast<size_t>(i)];
    const auto gate = [&](int64_t which) {
      const Value total = sum(which, i);
      if (!context_.has_input(RecurrentScan::kPeepholes)) return clip_and_activate(0, total);
      return clip_and_activate(
          0, total + math_.load(RecurrentScan::kPeepholes, which * width_ + i) * cell);
    };
    const Value input_gate = gate(0);
    const Value forget_gate = op_.couples_gates ? Value{1} - input_gate : gate(2);
    cell = forget_gate * cell + input_gate * clip_and_activate(1, sum(3, i));
    return gate(1) * activate(op_.functions[2], cell);
  }

  void step() noexcept {
    const bool is_gru = op_.kind == ScanCellKind::gru;
    if (context_.input(RecurrentScan::kWeights).dtype == DType::int8) math_.round_to_steps(hidden_);
    for (size_t i = 0; is_gru && i < reset_.size(); ++i) {
      reset_[i] = clip_and_activate(0, sum(1, static_cast<int64_t>(i)));
      if (!context_.has_input(RecurrentScan::kResetBias)) reset_[i] = reset_[i] * hidden_[i];
    }
    int64_t i = 0;
    for (Value& value : next_) {
      value = op_.kind == ScanCellKind::simple ? clip_and_activate(0, sum(0, i))
              : is_gru                         ? gru(i)
                                               : lstm(i);
      ++i;
    }
    std::swap(hidden_, next_);
  }

  const RecurrentScan& op_;
  const EvalContext& context_;
  const Arithmetic& math_;
  int64_t width_;
  std::span<Value> hidden_;
  std::span<Value> next_;
  std::span<Value> cell_;
  std::span<Value> reset_;
  /// The current position among the [T, B] rows.
  int64_t row_ = 0;
};

void expect_shape(const Operands& operands, size_t i, std::string_view role, const Shape& shape) {
  if (!operands.has_input(i)) return;
  if (operands.input(i).dtype != DType::float32 && i != RecurrentScan::kWeights)
    refuse_types(operands);
  if (operands.input(i).shape != shape) {
    fail(ErrorCode::invalid_model, "the shape of its {} is {} and must be {}", role,
         to_string(operands.input(i).shape), to_string(shape));
  }
}

std::string_view enumerator_name(GateFunctionKind value) noexcept {
  // clang-format off
  switch (value) {
    case GateFunctionKind::affine:           return "affine";
    case GateFunctionKind::elu:              return "elu";
    case GateFunctionKind::hard_sigmoid:     return "hard_sigmoid";
    case GateFunctionKind::leaky_relu:       return "leaky_relu";
    case GateFunctionKind::logistic:         return "logistic";
    case GateFunctionKind::relu:             return "relu";
    case GateFunctionKind::scaled_tanh:      return "scaled_tanh";
    case GateFunctionKind::softplus:         return "softplus";
    case GateFunctionKind::softsign:         return "softsign";
    case GateFunctionKind::tanh:             return "tanh";
    case GateFunctionKind::thresholded_relu: return "thresholded_relu";
  }
  // clang-format on
  return {};
}

}  // namespace

std::string_view RecurrentScan::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case ScanCellKind::simple: return "rnn_scan";
    case ScanCellKind::gru:    return "gru_scan";
    case ScanCellKind::lstm:   return "lstm_scan";
  }
  // clang-format on
  return {};
}

void RecurrentScan::list_attributes(Attributes& list) const {
  list.add("reverses", reverses);
  const auto add_function = [&](const std::string& role, const GateFunction& function) {
    list.add(role + "_function", enumerator_name(function.kind));
    list.add(role + "_alpha", function.alpha);
    list.add(role + "_beta", function.beta);
  };
  add_function("gate", functions[0]);
  add_function("candidate", functions[1]);
  add_function("cell", functions[2]);
  list.add("clip", clip);
  list.add("couples_gates", couples_gates);
}

void RecurrentScan::infer(InferContext& context) const {
  const bool is_lstm = kind == ScanCellKind::lstm;
  context.expect_operands(is_lstm ? 4 : 3, is_lstm ? 3 : 4, is_lstm ? 3 : 2);
  expect_one_type(context, 1, {DType::float32});
  const TensorInfo& matrix = context.input(kWeights);
  const bool is_quantized = is_lstm && matrix.dtype == DType::int8 && matrix.is_quantized() &&
                            matrix.quantization.axis == 0;
  if (matrix.dtype != DType::float32 && !is_quantized) refuse_types(context);
  const Shape& sums = context.input(kSums).shape;
  const Shape& weights = matrix.shape;
  if (sums.rank() != 3 || weights.rank() != 2 || weights[1] == 0) {
    fail(ErrorCode::invalid_model, "its sequence must have 3 axes, and its weights 2 with values");
  }
  const int64_t width = weights[1];
  const Shape state{sums[1], width};
  expect_shape(context, kWeights, "recurrent weights", {gate_count(kind) * width, width});
  expect_shape(context, kSums, "gates", {sums[0], sums[1], weights[0]});
  expect_shape(context, kHiddenState, "hidden state", state);
  expect_shape(context, kCellState, "cell state", state);
  expect_shape(context, kPeepholes, "peepholes", {3 * width});
  expect_shape(context, kResetBias, "candidate's bias", {width});
  if (context.has_input(kLengths)) movement::expect_integers(context, kLengths, sums[1]);
  std::ranges::fill(context.output_shapes, state);
  context.output_shapes[0] = {sums[0], sums[1], width};
}

Status RecurrentScan::evaluate(const EvalContext& context) const noexcept {
  const FloatArithmetic math(context, InputRange::whole_tensor, nullptr);
  return Cell(*this, context, math, reinterpret_cast<float*>(context.scratch)).run();
}

void RecurrentScan::bound(const BoundContext& context) const {
  const int64_t width = context.input(kWeights).shape[1];
  const ErrorArithmetic math(context, InputRange::whole_tensor, width + 2);
  std::vector<Estimate> memory(static_cast<size_t>(kVectors * width));
  static_cast<void>(Cell(*this, context, math, memory.data()).run());
}

int64_t RecurrentScan::macs(const Operands& operands) const {
  return checked_multiply(operands.input(kSums).shape.element_count(),
                          operands.input(kWeights).shape[1])
      .value_or(std::numeric_limits<int64_t>::max());
}

size_t RecurrentScan::scratch_bytes(const Operands& operands) const {
  return static_cast<size_t>(kVectors * operands.input(kWeights).shape[1]) * sizeof(float);
}

}  // namespace ferrule::ops
