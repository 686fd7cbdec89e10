// The RecurrentLayer cells whose values are floats.
#include <algorithm>
#include <span>
#include <vector>

#include "ops/sequence/recurrent_layer_pass.h"
#include "ops/sequence/step_arithmetic.h"

namespace ferrule::ops {
namespace {

/// How many values a FloatCell takes from its memory.
size_t value_count(const Pass& pass) noexcept {
  return static_cast<size_t>(pass.input_width + pass.auxiliary_width + pass.hidden_width +
                             5 * pass.cells);
}

/// The most terms in any sum. Besides its products, a gate has a bias and a peephole, and the
/// projection has a bias.
int64_t most_terms(const Pass& pass) noexcept {
  return std::max(pass.input_width + pass.auxiliary_width + pass.hidden_width + 2, pass.cells + 1);
}

template <typename Arithmetic>
class FloatCell {
 public:
  using Value = typename Arithmetic::Value;

  FloatCell(const RecurrentLayer& layer, const Pass& pass, const Operands& own,
            Arithmetic& arithmetic, Value* memory) noexcept
      : layer_(layer),
        pass_(pass),
        own_(own),
        math_(arithmetic),
        input_(take(memory, pass.input_width)),
        auxiliary_(take(memory, pass.auxiliary_width)),
        hidden_(take(memory, pass.hidden_width)),
        cell_(take(memory, pass.cells)),
        input_gate_(take(memory, pass.cells)),
        forget_gate_(take(memory, pass.cells)),
        candidate_(take(memory, pass.cells)),
        output_gate_(take(memory, pass.cells)) {}

  void load_state(int64_t batch) {
    load_row(math_, RecurrentLayer::kHiddenState, batch, hidden_);
    if (is_lstm()) load_row(math_, RecurrentLayer::kCellState, batch, cell_);
  }

  void store_state(int64_t batch) {
    store_from(math_, pass_.new_hidden_state, batch * pass_.hidden_width, hidden_);
    if (is_lstm()) store_from(math_, pass_.new_cell_state, batch * pass_.cells, cell_);
  }

  void step(int64_t row, int64_t result_at) {
    load_row(math_, RecurrentLayer::kInput, row, input_);
    load_row(math_, RecurrentLayer::kAuxiliaryInput, row, auxiliary_);
    compute_gate(Gate::candidate, layer_.activation, candidate_);
    if (is_lstm()) {
      update_cell();
      update_hidden();
    } else {
      std::ranges::copy(candidate_, hidden_.begin());
    }
    store_from(math_, pass_.result, result_at, hidden_);
  }

 private:
  bool is_lstm() const noexcept { return layer_.cell == CellKind::lstm; }

  Value element(size_t slot, size_t i) const { return math_.load(slot, static_cast<int64_t>(i)); }

  void start_sums(size_t bias, bool has_bias, std::span<Value> sums) const {
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = has_bias ? math_.term(element(bias, i)) : Value{};
    }
  }

  void compute_gate(Gate gate, Nonlinearity function, std::span<Value> sums) {
    const auto slot = [gate](GatePart part) { return RecurrentLayer::slot(gate, part); };
    const bool is_normalized = own_.has_input(slot(GatePart::norm_weights));
    start_sums(slot(GatePart::bias), !is_normalized, sums);
    math_.multiply_add(slot(GatePart::input_weights), input_, sums);
    if (!auxiliary_.empty())
      math_.multiply_add(slot(GatePart::auxiliary_weights), auxiliary_, sums);
    math_.multiply_add(slot(GatePart::recurrent_weights), hidden_, sums);
    if (own_.has_input(slot(GatePart::peephole))) {
      for (size_t i = 0; i < sums.size(); ++i) {
        sums[i] = sums[i] + math_.term(element(slot(GatePart::peephole), i) * cell_[i]);
      }
    }
    if (is_normalized) {
      math_.normalize(sums);
      for (size_t i = 0; i < sums.size(); ++i) {
        sums[i] =
            sums[i] * element(slot(GatePart::norm_weights), i) + element(slot(GatePart::bias), i);
      }
    }
    for (Value& sum : sums) sum = Arithmetic::activate(function, sum);
  }

  void update_cell() {
    compute_gate(Gate::forget, Nonlinearity::logistic, forget_gate_);
    if (own_.has_input(RecurrentLayer::slot(Gate::input, GatePart::input_weights))) {
      compute_gate(Gate::input, Nonlinearity::logistic, input_gate_);
    } else {
      std::ranges::transform(forget_gate_, input_gate_.begin(),
                             [](Value forget) { return Value{1} - forget; });
    }
    for (size_t i = 0; i < cell_.size(); ++i) {
      cell_[i] = Arithmetic::clip(forget_gate_[i] * cell_[i] + input_gate_[i] * candidate_[i],
                                  layer_.cell_clip);
    }
  }

  /// The output gate's peephole sees the new cell state.
  void update_hidden() {
    compute_gate(Gate::output, Nonlinearity::logistic, output_gate_);
    for (size_t i = 0; i < cell_.size(); ++i) {
      output_gate_[i] = output_gate_[i] * Arithmetic::activate(layer_.activation, cell_[i]);
    }
    if (!own_.has_input(RecurrentLayer::kProjection)) {
      std::ranges::copy(output_gate_, hidden_.begin());
      return;
    }
    start_sums(RecurrentLayer::kProjectionBias, own_.has_input(RecurrentLayer::kProjectionBias),
               hidden_);
    math_.multiply_add(RecurrentLayer::kProjection, output_gate_, hidden_);
    for (Value& value : hidden_) value = Arithmetic::clip(value, layer_.projection_clip);
  }

  const RecurrentLayer& layer_;
  const Pass& pass_;
  const Operands& own_;
  Arithmetic& math_;
  std::span<Value> input_;
  std::span<Value> auxiliary_;
  std::span<Value> hidden_;
  std::span<Value> cell_;
  std::span<Value> input_gate_;
  std::span<Value> forget_gate_;
  std::span<Value> candidate_;
  std::span<Value> output_gate_;
};

}  // namespace

size_t float_scratch_bytes(const Pass& pass) noexcept {
  return value_count(pass) * sizeof(float) + static_cast<size_t>(most_terms(pass));
}

void evaluate_float_pass(const RecurrentLayer& layer, const Pass& pass,
                         const EvalContext& own) noexcept {
  auto* memory = reinterpret_cast<float*>(own.scratch);
  FloatArithmetic arithmetic(own, layer.input_range,
                             reinterpret_cast<int8_t*>(memory + value_count(pass)));
  FloatCell<FloatArithmetic> cell(layer, pass, own, arithmetic, memory);
  pass.run(cell);
}

void bound_float_pass(const RecurrentLayer& layer, const Pass& pass, const BoundContext& own) {
  std::vector<Estimate> memory(value_count(pass));
  ErrorArithmetic arithmetic(own, layer.input_range, most_terms(pass));
  FloatCell<ErrorArithmetic> cell(layer, pass, own, arithmetic, memory.data());
  pass.run(cell);
}

}  // namespace ferrule::ops
