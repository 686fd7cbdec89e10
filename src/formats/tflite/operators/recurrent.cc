// RNN, LSTM and SVDF.
#include <array>
#include <initializer_list>
#include <utility>
#include <vector>

#include "formats/tflite/source.h"
#include "ops/sequence/recurrent_layer.h"
#include "ops/sequence/svdf.h"

namespace ferrule::tflite {
namespace {

using ops::Gate;
using ops::GatePart;
using ops::RecurrentLayer;

ops::Nonlinearity nonlinearity(fb::Activation stored) {
  // clang-format off
  switch (stored) {
    case fb::Activation::none:         return ops::Nonlinearity::none;
    case fb::Activation::relu:         return ops::Nonlinearity::relu;
    case fb::Activation::relu6:        return ops::Nonlinearity::relu6;
    case fb::Activation::relu_n1_to_1: return ops::Nonlinearity::relu_n1_to_1;
    case fb::Activation::tanh:         return ops::Nonlinearity::tanh;
    default: break;
  }
  // clang-format on
  fail(ErrorCode::unsupported, "its activation, number {}, is neither tanh nor a kind of ReLU",
       static_cast<int>(stored));
}

bool is_integer(const Source& source) {
  return source.input(0) != nullptr && source.input(0)->dtype == DType::int8;
}

/// Throws unless there are `count` inputs, of which `states`, and no others, are variables.
///
/// An operator that is described for another runtime, which holds the state itself, has no
/// variables. It lists the new states after its results, which is the form that the node has
/// anyway.
void expect_inputs(const Source& source, size_t count, std::initializer_list<size_t> states) {
  if (source.node.inputs.size() != count) {
    fail(ErrorCode::invalid_model, "it has {} inputs and takes {}", source.node.inputs.size(),
         count);
  }
  const size_t results = size_of(source.op.outputs());
  if (results > states.size() && source.node.outputs.size() == results) return;
  const std::vector<int32_t> stored = source.reader.copy(source.op.inputs());
  for (const size_t state : states) {
    // A variable is the only input that the node does not take as the file has it.
    if (source.input(state) == nullptr || source.node.inputs[state] == TensorId{stored[state]}) {
      fail(ErrorCode::invalid_model, "input {} holds its state and must be a variable", state);
    }
  }
  if (source.node.outputs.size() != results + states.size()) {
    fail(ErrorCode::unsupported, "it has a variable among the inputs that are not its state");
  }
}

/// Moves the file's inputs into the slots of one direction after another.
class Slots {
 public:
  explicit Slots(const Source& source)
      : given_(std::exchange(source.node.inputs, {})), slots_(source.node.inputs) {}

  bool has(size_t input) const { return given_[input] != TensorId::none; }

  void start_direction(size_t sequence) {
    slots_.resize(slots_.size() + RecurrentLayer::kSlots, TensorId::none);
    fill(RecurrentLayer::kInput, sequence);
  }

  /// For a bidirectional layer. An auxiliary input that has no weights is the backward direction's
  /// input.
  void start_direction(bool is_backward, size_t auxiliary, bool has_auxiliary_weights) {
    start_direction(is_backward && has(auxiliary) && !has_auxiliary_weights ? auxiliary : 0);
    if (has_auxiliary_weights) fill(RecurrentLayer::kAuxiliaryInput, auxiliary);
  }

  void fill(size_t slot, size_t input) {
    slots_[slots_.size() - RecurrentLayer::kSlots + slot] = given_[input];
  }

  /// One part of every gate that can have it, from consecutive inputs.
  void fill_gates(GatePart part, size_t first) {
    for (const Gate gate : ops::kGates) {
      if (part != GatePart::peephole || gate != Gate::candidate) {
        fill(RecurrentLayer::slot(gate, part), first++);
      }
    }
  }

  void fill_simple_cell(size_t first) {
    fill(RecurrentLayer::slot(Gate::candidate, GatePart::input_weights), first);
    fill(RecurrentLayer::slot(Gate::candidate, GatePart::recurrent_weights), first + 1);
    fill(RecurrentLayer::slot(Gate::candidate, GatePart::bias), first + 2);
    fill(RecurrentLayer::kHiddenState, first + 3);
  }

  void fill_lstm_cell(size_t first, size_t first_state) {
    fill_gates(GatePart::input_weights, first);
    fill_gates(GatePart::recurrent_weights, first + 4);
    fill_gates(GatePart::peephole, first + 8);
    fill_gates(GatePart::bias, first + 11);
    fill(RecurrentLayer::kProjection, first + 15);
    fill(RecurrentLayer::kProjectionBias, first + 16);
    fill(RecurrentLayer::kHiddenState, first_state);
    fill(RecurrentLayer::kCellState, first_state + 1);
  }

 private:
  std::vector<TensorId> given_;
  std::vector<TensorId>& slots_;
};

/// The attributes that follow from whichever options the table has.
template <typename Options>
RecurrentLayer layer_of(ops::CellKind cell, const Options& options) {
  RecurrentLayer layer;
  layer.cell = cell;
  layer.layout = ops::SequenceLayout::single_step;
  layer.activation = nonlinearity(options.activation);
  layer.input_range = input_range(options.asymmetric_inputs);
  if constexpr (requires { options.time_major; }) {
    layer.layout =
        options.time_major ? ops::SequenceLayout::time_major : ops::SequenceLayout::batch_major;
  }
  if constexpr (requires { options.merge_outputs; }) {
    layer.directions =
        options.merge_outputs ? ops::Directions::both_merged : ops::Directions::both_separate;
  }
  if constexpr (requires { options.cell_clip; }) {
    layer.cell_clip = options.cell_clip;
    layer.projection_clip = options.projection_clip;
  }
  return layer;
}

template <typename Options>
Op rnn(const Source& source) {
  const RecurrentLayer layer = layer_of(ops::CellKind::simple, source.options<Options>());
  expect_inputs(source, 5, {4});
  Slots slots(source);
  slots.start_direction(0);
  slots.fill_simple_cell(1);
  return layer;
}

Op two_way_rnn(const Source& source) {
  const RecurrentLayer layer = layer_of(ops::CellKind::simple, source.options<fb::TwoWayRnn>());
  expect_inputs(source, 12, {4, 8});
  Slots slots(source);
  for (size_t direction = 0; direction < 2; ++direction) {
    slots.start_direction(direction == 1, 9, slots.has(10));
    slots.fill_simple_cell(1 + 4 * direction);
    slots.fill(RecurrentLayer::slot(Gate::candidate, GatePart::auxiliary_weights), 10 + direction);
  }
  return layer;
}

ops::InnerScales inner_scales(const Source& source) {
  const std::vector<TensorInfo> inner = source.intermediates();
  if (inner.size() == 12) {
    fail(ErrorCode::unsupported,
         "the integer LSTM with 8-bit gates is not implemented; convert the model again, which "
         "gives it 16-bit ones");
  }
  if (inner.size() != 5 || !inner.back().is_quantized()) {
    fail(ErrorCode::invalid_model,
         "an integer LSTM needs 5 intermediate tensors, the last with a scale, and it has {}",
         inner.size());
  }
  ops::InnerScales scales{.hidden = inner.back().quantization.scale(),
                          .hidden_zero_point = inner.back().quantization.zero_point()};
  for (size_t gate = 0; gate < scales.gates.size(); ++gate) {
    if (inner[gate].is_quantized()) scales.gates[gate] = inner[gate].quantization.scale();
  }
  return scales;
}

Op one_way_lstm(const Source& source, RecurrentLayer layer) {
  // Files from before layer normalisation lack its four inputs.
  const bool may_normalize = source.node.inputs.size() != 20;
  expect_inputs(source, may_normalize ? 24 : 20, {18, 19});
  if (is_integer(source)) layer.inner_scales = inner_scales(source);
  Slots slots(source);
  slots.start_direction(0);
  slots.fill_lstm_cell(1, 18);
  if (may_normalize) slots.fill_gates(GatePart::norm_weights, 20);
  return layer;
}

Op lstm(const Source& source) {
  const auto options = source.options<fb::Lstm>();
  if (options.is_basic != 0) {
    fail(
        ErrorCode::unsupported,
        "the BASIC kernel of LSTM is not implemented; convert the model again to get the FULL one");
  }
  return one_way_lstm(source, layer_of(ops::CellKind::lstm, options));
}

Op sequence_lstm(const Source& source) {
  const auto options = source.options<fb::SequenceLstm>();
  const TensorInfo* recurrent_weights = source.input(7);
  if (options.diagonal_recurrence ||
      (recurrent_weights != nullptr && recurrent_weights->shape.rank() == 1)) {
    fail(ErrorCode::unsupported,
         "diagonal recurrent weights are not implemented; store them as full matrices");
  }
  return one_way_lstm(source, layer_of(ops::CellKind::lstm, options));
}

Op two_way_lstm(const Source& source) {
  const RecurrentLayer layer = layer_of(ops::CellKind::lstm, source.options<fb::TwoWayLstm>());
  expect_inputs(source, 48, {35, 36, 37, 38});
  Slots slots(source);
  for (size_t direction = 0; direction < 2; ++direction) {
    slots.start_direction(direction == 1, 39, slots.has(41));
    slots.fill_lstm_cell(1 + 17 * direction, 35 + 2 * direction);
    slots.fill_gates(GatePart::auxiliary_weights, 40 + 4 * direction);
  }
  return layer;
}

Op svdf(const Source& source) {
  const auto options = source.options<fb::Svdf>();
  expect_inputs(source, 5, {ops::Svdf::kState});
  ops::Svdf layer{options.rank, nonlinearity(options.activation),
                  input_range(options.asymmetric_inputs)};
  // For integers LiteRT demands RELU but does not apply it, relying on the output's range, which a
  // converter starts at 0.
  if (is_integer(source) && layer.activation == ops::Nonlinearity::relu) {
    layer.activation = ops::Nonlinearity::none;
  }
  return layer;
}

constexpr std::array kRecurrentOperators = {
    LoweringRule{"BIDIRECTIONAL_SEQUENCE_LSTM", 3, two_way_lstm},
    LoweringRule{"BIDIRECTIONAL_SEQUENCE_RNN", 3, two_way_rnn},
    LoweringRule{"LSTM", 4, lstm},
    LoweringRule{"RNN", 3, rnn<fb::Rnn>},
    LoweringRule{"SVDF", 4, svdf},
    LoweringRule{"UNIDIRECTIONAL_SEQUENCE_LSTM", 4, sequence_lstm},
    LoweringRule{"UNIDIRECTIONAL_SEQUENCE_RNN", 3, rnn<fb::SequenceRnn>},
};

}  // namespace

std::span<const LoweringRule> recurrent_operators() { return kRecurrentOperators; }

}  // namespace ferrule::tflite
