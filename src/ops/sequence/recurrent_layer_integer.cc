// The integer LSTM: int8 values, and gates and a cell state of 16 bits. A gate's sums are in Q3.12
// and its results in Q0.15.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "base/fail.h"
#include "ops/core/numeric_types.h"
#include "ops/quantization/inverse_sqrt.h"
#include "ops/quantization/requantize.h"
#include "ops/sequence/recurrent_layer_pass.h"
#include "ops/sequence/step_arithmetic.h"

namespace ferrule::ops {
namespace {

constexpr int kSumFractionBits = 12;

template <typename T>
T narrow(int64_t value) noexcept {
  using Limits = std::numeric_limits<T>;
  return static_cast<T>(std::clamp<int64_t>(value, Limits::min(), Limits::max()));
}

/// Accumulators have 32 bits, and wrap.
int32_t wrap(int64_t value) noexcept { return static_cast<int32_t>(value); }

float scale_of(const Operands& own, size_t slot) noexcept {
  return own.has_input(slot) ? own.input(slot).quantization.scale() : 1;
}

/// The cell state's scale is 2 to this power.
double log2_of_cell_scale(const Operands& own) noexcept {
  return std::log2(double{scale_of(own, RecurrentLayer::kCellState)});
}

/// The stored values that `clip` allows. As in LiteRT, the zero point is ignored, and a clip of
/// less than one quantization step sets no limit.
template <typename T>
Range<T> clip_range(float clip, float scale) noexcept {
  const T limit = saturate<T>(clip / scale);
  if (limit == 0) return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  return {static_cast<T>(-limit), limit};
}

/// Every scale is rounded to float32 on its way to a multiplier.
FixedMultiplier multiplier(double scale) noexcept {
  return FixedMultiplier::from(static_cast<float>(scale));
}

/// Normalises `sums` into Q3.12, by way of values with 10 fraction bits.
void normalize(std::span<int16_t> sums, const int16_t* weights, float weight_scale,
               const int32_t* bias) noexcept {
  constexpr int64_t kOne = 1 << 10;
  int64_t total = 0;
  int64_t squares = 0;
  for (const int64_t sum : sums) {
    total += sum;
    squares += sum * sum;
  }
  const int64_t mean = total * kOne / std::ssize(sums);
  // The reciprocal of the count is truncated, as in LiteRT, and is exact only for a power of two.
  int64_t variance = (squares * (kOne * kOne / std::ssize(sums)) - mean * mean) / (kOne * kOne);
  if (variance < 1) variance = saturate<int32_t>(10000 * weight_scale);
  const FixedMultiplier inverse_deviation = fixed_inverse_sqrt(variance);
  FixedMultiplier to_sum = multiplier(weight_scale);
  to_sum.shift = std::min(to_sum.shift + kSumFractionBits, 31);
  for (size_t i = 0; i < sums.size(); ++i) {
    const int64_t normalized = inverse_deviation.apply(wrap(sums[i] * kOne - mean));
    const int32_t scaled = wrap(normalized * weights[i] + bias[i]);
    sums[i] = narrow<int16_t>(to_sum.apply(wrap(divide_rounding(scaled, kOne))));
  }
}

class IntegerCell {
 public:
  IntegerCell(const RecurrentLayer& layer, const Pass& pass, const EvalContext& own,
              const GateProducts* products) noexcept
      : pass_(pass),
        own_(own),
        products_(products),
        input_zero_point_(own.input(RecurrentLayer::kInput).quantization.zero_point()),
        inner_(*layer.inner_scales),
        scales_(layer, own),
        hidden_zero_point_(own.input(RecurrentLayer::kHiddenState).quantization.zero_point()),
        to_hidden_(multiplier(scale_of(own, RecurrentLayer::kProjection) * inner_.hidden /
                              scale_of(own, RecurrentLayer::kHiddenState))),
        hidden_range_(
            clip_range<int8_t>(layer.projection_clip, own.output().quantization.scale())) {
    auto* words = reinterpret_cast<int16_t*>(own.scratch);
    cell_ = take(words, pass.cells);
    for (const Gate gate : kGates) {
      gates_[static_cast<size_t>(gate)] = take(words, pass.cells);
    }
    auto* bytes = reinterpret_cast<int8_t*>(words);
    emitted_ = take(bytes, pass.cells);
    hidden_ = take(bytes, pass.hidden_width);
  }

  void load_state(int64_t batch) noexcept {
    std::copy_n(own_.in<int8_t>(RecurrentLayer::kHiddenState) + batch * pass_.hidden_width,
                hidden_.size(), hidden_.begin());
    std::copy_n(own_.in<int16_t>(RecurrentLayer::kCellState) + batch * pass_.cells, cell_.size(),
                cell_.begin());
  }

  void store_state(int64_t batch) noexcept {
    std::ranges::copy(hidden_,
                      own_.out<int8_t>(pass_.new_hidden_state) + batch * pass_.hidden_width);
    std::ranges::copy(cell_, own_.out<int16_t>(pass_.new_cell_state) + batch * pass_.cells);
  }

  void step(int64_t row, int64_t result_at) noexcept {
    input_ = {own_.in<int8_t>(RecurrentLayer::kInput) + row * pass_.input_width,
              static_cast<size_t>(pass_.input_width)};
    if (products_ != nullptr) {
      input_sums_ = products_->multiply(GatePart::input_weights, input_.data(), input_zero_point_);
      hidden_sums_ =
          products_->multiply(GatePart::recurrent_weights, hidden_.data(), hidden_zero_point_);
    }
    update_cell();
    update_hidden();
    std::ranges::copy(hidden_, own_.out<int8_t>(pass_.result) + result_at);
  }

 private:
  bool has(Gate gate, GatePart part) const noexcept {
    return own_.has_input(RecurrentLayer::slot(gate, part));
  }

  /// One row of a matrix times `vector`.
  int64_t product(size_t matrix, size_t row, std::span<const int8_t> vector,
                  int32_t zero_point) const noexcept {
    return dot_product(vector, zero_point, own_.in<int8_t>(matrix) + row * vector.size());
  }

  /// product() for one row of a gate's input weights or recurrent weights.
  int64_t gate_product(Gate gate, GatePart part, size_t row) const noexcept {
    const bool is_input = part == GatePart::input_weights;
    if (products_ != nullptr) {
      return (is_input ? input_sums_
                       : hidden_sums_)[static_cast<size_t>(gate) * cell_.size() + row];
    }
    return is_input ? product(RecurrentLayer::slot(gate, part), row, input_, input_zero_point_)
                    : product(RecurrentLayer::slot(gate, part), row, hidden_, hidden_zero_point_);
  }

  std::span<const int16_t> compute_gate(Gate gate) noexcept {
    using enum GatePart;
    const auto slot = [gate](GatePart part) { return RecurrentLayer::slot(gate, part); };
    const std::span<int16_t> sums = gates_[static_cast<size_t>(gate)];
    const auto& scaling = scales_.gates[static_cast<size_t>(gate)];
    const auto* biases = own_.in<int32_t>(slot(bias));
    const bool biases_first = !has(gate, norm_weights);
    for (size_t i = 0; i < sums.size(); ++i) {
      // The sum saturates after each of its parts.
      const auto add = [&](int64_t part) { sums[i] = narrow<int16_t>(sums[i] + part); };
      sums[i] = 0;
      add(scaling.input.apply(
          wrap(gate_product(gate, input_weights, i) + (biases_first ? biases[i] : 0))));
      add(scaling.recurrent.apply(wrap(gate_product(gate, recurrent_weights, i))));
      if (has(gate, peephole)) {
        add(scaling.peephole.apply(own_.in<int16_t>(slot(peephole))[i] * cell_[i]));
      }
    }
    if (has(gate, norm_weights)) {
      normalize(sums, own_.in<int16_t>(slot(norm_weights)), scale_of(own_, slot(norm_weights)),
                biases);
    }
    for (int16_t& sum : sums) {
      sum = gate == Gate::candidate ? fixed_tanh(sum, IntegerCellScales::kSumIntegerBits)
                                    : fixed_logistic(sum);
    }
    return sums;
  }

  void update_cell() noexcept {
    const bool has_input_gate = has(Gate::input, GatePart::input_weights);
    const auto input_gate = has_input_gate ? compute_gate(Gate::input) : std::span<const int16_t>();
    const auto forget_gate = compute_gate(Gate::forget);
    const auto candidate = compute_gate(Gate::candidate);
    for (size_t i = 0; i < cell_.size(); ++i) {
      const int32_t share =
          has_input_gate ? input_gate[i] : std::numeric_limits<int16_t>::max() - forget_gate[i];
      const int32_t kept = rounding_shift_right(forget_gate[i] * cell_[i], 15);
      const int32_t admitted =
          rounding_shift_right(share * candidate[i], 30 + scales_.cell_exponent);
      cell_[i] = scales_.cell_range.clamp(narrow<int16_t>(kept + admitted));
    }
  }

  void update_hidden() noexcept {
    const auto output_gate = compute_gate(Gate::output);
    const bool is_projected = own_.has_input(RecurrentLayer::kProjection);
    // On the way to a projection LiteRT shifts by the opposite of the zero point, which decides
    // where the values saturate.
    const int32_t zero_point = is_projected ? -inner_.hidden_zero_point : inner_.hidden_zero_point;
    const std::span<int8_t> emitted = is_projected ? emitted_ : hidden_;
    for (size_t i = 0; i < cell_.size(); ++i) {
      const int64_t steps = scales_.to_emitted.apply(
          output_gate[i] * fixed_tanh(cell_[i], 15 + scales_.cell_exponent));
      emitted[i] = narrow<int8_t>(steps + zero_point);
    }
    if (!is_projected) return;
    const int32_t* bias = own_.has_input(RecurrentLayer::kProjectionBias)
                              ? own_.in<int32_t>(RecurrentLayer::kProjectionBias)
                              : nullptr;
    for (size_t i = 0; i < hidden_.size(); ++i) {
      const int64_t sum = product(RecurrentLayer::kProjection, i, emitted, zero_point);
      const int64_t steps = to_hidden_.apply(wrap(bias == nullptr ? sum : sum + bias[i]));
      hidden_[i] = hidden_range_.clamp(narrow<int8_t>(steps + hidden_zero_point_));
    }
  }

  const Pass& pass_;
  const EvalContext& own_;
  const GateProducts* products_;
  int32_t input_zero_point_;
  InnerScales inner_;
  IntegerCellScales scales_;
  int32_t hidden_zero_point_;
  FixedMultiplier to_hidden_;
  Range<int8_t> hidden_range_;

  std::span<const int8_t> input_;
  const int32_t* input_sums_ = nullptr;
  const int32_t* hidden_sums_ = nullptr;
  std::span<int16_t> cell_;
  std::array<std::span<int16_t>, kGates.size()> gates_;
  std::span<int8_t> emitted_;
  std::span<int8_t> hidden_;
};

void check_scales(const InnerScales& inner, const Operands& own) {
  const double exponent = std::round(log2_of_cell_scale(own));
  if (std::abs(log2_of_cell_scale(own) - exponent) >= 1e-3 || exponent < -15 || exponent > -9) {
    fail(ErrorCode::unsupported,
         "its cell state's scale is {}, and must be a power of two from 2^-15 to 2^-9",
         scale_of(own, RecurrentLayer::kCellState));
  }
  if (inner.hidden_zero_point != narrow<int8_t>(inner.hidden_zero_point)) {
    fail(ErrorCode::invalid_model, "its hidden values have the zero point {}, which is not an int8",
         inner.hidden_zero_point);
  }
  for (const Gate gate : kGates) {
    if (own.has_input(RecurrentLayer::slot(gate, GatePart::norm_weights)) &&
        inner.gates[static_cast<size_t>(gate)] == 0) {
      fail(ErrorCode::invalid_model, "it normalises gate {} and gives no scale for its sums",
           static_cast<int>(gate));
    }
  }
}

}  // namespace

IntegerCellScales::IntegerCellScales(const RecurrentLayer& layer, const Operands& own) noexcept
    : cell_exponent(static_cast<int>(std::round(log2_of_cell_scale(own)))),
      cell_range(clip_range<int16_t>(layer.cell_clip, scale_of(own, RecurrentLayer::kCellState))) {
  const InnerScales inner = layer.inner_scales.value_or(InnerScales{});
  to_emitted = multiplier(0x1p-30 / inner.hidden);
  for (const Gate gate : kGates) {
    const auto scale = [&](GatePart part) {
      return scale_of(own, RecurrentLayer::slot(gate, part));
    };
    const float sums = own.has_input(RecurrentLayer::slot(gate, GatePart::norm_weights))
                           ? inner.gates[static_cast<size_t>(gate)]
                           : std::ldexp(1.0F, -kSumFractionBits);
    gates[static_cast<size_t>(gate)] = {
        multiplier(scale(GatePart::input_weights) * scale_of(own, RecurrentLayer::kInput) / sums),
        multiplier(scale(GatePart::recurrent_weights) *
                   scale_of(own, RecurrentLayer::kHiddenState) / sums),
        multiplier(std::ldexp(double{scale(GatePart::peephole)}, cell_exponent) / sums)};
  }
}

void check_integer_pass(const RecurrentLayer& layer, const Pass& pass, const Operands& own) {
  if (layer.cell != CellKind::lstm || !layer.inner_scales || !own.output().is_quantized() ||
      own.has_input(RecurrentLayer::kAuxiliaryInput)) {
    refuse_types(own);
  }
  if (layer.activation != Nonlinearity::tanh) {
    fail(ErrorCode::unsupported,
         "an integer LSTM is implemented only with tanh for its activation");
  }
  // LiteRT then pairs the peepholes with the wrong cells, so there are no bits to agree with.
  if (own.has_input(RecurrentLayer::slot(Gate::forget, GatePart::peephole)) &&
      pass.hidden_width != pass.cells) {
    fail(ErrorCode::unsupported,
         "an integer LSTM with peepholes and a projection from {} cells to {} values is not "
         "implemented; convert the model to float32 or with dynamic-range quantization",
         pass.cells, pass.hidden_width);
  }
  check_scales(*layer.inner_scales, own);
}

size_t integer_scratch_bytes(const Pass& pass) noexcept {
  const auto cells = static_cast<size_t>(pass.cells);
  return (1 + kGates.size()) * cells * sizeof(int16_t) + cells +
         static_cast<size_t>(pass.hidden_width);
}

void evaluate_integer_pass(const RecurrentLayer& layer, const Pass& pass, const EvalContext& own,
                           const GateProducts* products) noexcept {
  IntegerCell cell(layer, pass, own, products);
  pass.run(cell);
}

}  // namespace ferrule::ops
