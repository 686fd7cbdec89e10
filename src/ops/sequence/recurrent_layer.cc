#include "ops/sequence/recurrent_layer.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <string_view>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/sequence/recurrent_layer_pass.h"
#include "ops/sequence/step_arithmetic.h"

namespace ferrule::ops {
namespace {

constexpr size_t kCandidateInput = RecurrentLayer::slot(Gate::candidate, GatePart::input_weights);
constexpr size_t kCandidateRecurrent =
    RecurrentLayer::slot(Gate::candidate, GatePart::recurrent_weights);

/// Checks one direction's inputs, and names them by their roles.
class SlotChecker {
 public:
  SlotChecker(const Operands& own, size_t direction) : own_(own), direction_(direction) {}

  void expect_presence(size_t slot, bool is_wanted) const {
    if (own_.has_input(slot) == is_wanted) return;
    fail(ErrorCode::invalid_model, "it {} the {}, which its other inputs {}",
         is_wanted ? "lacks" : "has", name(slot), is_wanted ? "call for" : "rule out");
  }

  /// The input is there, with no empty axis from `first_filled` on.
  void expect_rank(size_t slot, int rank, int first_filled) const {
    expect_presence(slot, true);
    const Shape& shape = own_.input(slot).shape;
    if (shape.rank() != rank) {
      fail(ErrorCode::invalid_model, "the shape of its {} is {} and must have {} axes", name(slot),
           to_string(shape), rank);
    }
    if (shape.product(first_filled, rank) == 0) {
      fail(ErrorCode::invalid_model, "the shape of its {} is {}, which leaves it without values",
           name(slot), to_string(shape));
    }
  }

  void expect(size_t slot, bool is_wanted, const Shape& shape) const {
    expect_presence(slot, is_wanted);
    if (is_wanted && own_.input(slot).shape != shape) refuse_shape(slot, shape);
  }

  /// Any shape with as many elements will do.
  void expect_state(size_t slot, bool is_wanted, const Shape& shape) const {
    expect_presence(slot, is_wanted);
    if (is_wanted && own_.input(slot).shape.element_count() != shape.element_count()) {
      refuse_shape(slot, shape);
    }
  }

 private:
  [[noreturn]] void refuse_shape(size_t slot, const Shape& wanted) const {
    fail(ErrorCode::invalid_model, "the shape of its {} is {} and must be {} for the input {}",
         name(slot), to_string(own_.input(slot).shape), to_string(wanted),
         to_string(own_.input(RecurrentLayer::kInput).shape));
  }

  std::string name(size_t slot) const {
    static constexpr std::array<std::string_view, RecurrentLayer::kFirstGate> kOthers = {
        "input", "auxiliary input", "projection", "projection bias", "hidden state", "cell state"};
    static constexpr std::array<std::string_view, kGates.size()> kGateNames = {"input", "forget",
                                                                               "cell", "output"};
    static constexpr std::array<std::string_view, RecurrentLayer::kGateParts> kParts = {
        "input weights", "auxiliary weights", "recurrent weights",
        "peephole",      "norm weights",      "bias"};
    const std::string_view side = direction_ == 0 ? "" : "backward ";
    if (slot < RecurrentLayer::kFirstGate) return fmt::format("{}{}", side, kOthers[slot]);
    const size_t at = slot - RecurrentLayer::kFirstGate;
    return fmt::format("{}{} gate's {}", side, kGateNames[at / kParts.size()],
                       kParts[at % kParts.size()]);
  }

  const Operands& own_;
  size_t direction_;
};

/// The shape of `sequence`, with rows of another width.
Shape with_width(const Shape& sequence, int64_t width) {
  Index dimensions = sequence.extents();
  dimensions[sequence.rank() - 1] = width;
  return Shape(dimensions);
}

void check_gates(bool is_lstm, const Pass& pass, const Operands& own, const SlotChecker& check) {
  using enum GatePart;
  const auto has = [&](Gate gate, GatePart part) {
    return own.has_input(RecurrentLayer::slot(gate, part));
  };
  for (const Gate gate : kGates) {
    const bool is_used =
        gate == Gate::candidate || (is_lstm && (gate != Gate::input || has(gate, input_weights)));
    const auto expect = [&](GatePart part, bool is_wanted, const Shape& shape) {
      check.expect(RecurrentLayer::slot(gate, part), is_used && is_wanted, shape);
    };
    expect(input_weights, true, {pass.cells, pass.input_width});
    expect(auxiliary_weights, own.has_input(RecurrentLayer::kAuxiliaryInput),
           {pass.cells, pass.auxiliary_width});
    expect(recurrent_weights, true, {pass.cells, pass.hidden_width});
    expect(peephole, gate != Gate::candidate && has(Gate::forget, peephole), {pass.cells});
    expect(norm_weights, has(Gate::forget, norm_weights), {pass.cells});
    expect(bias, true, {pass.cells});
  }
}

/// `sequence` is the forward input.
Pass check_shapes(const RecurrentLayer& layer, const Operands& own, size_t direction,
                  const Shape& sequence) {
  const SlotChecker check(own, direction);
  const int rank = layer.layout == SequenceLayout::single_step ? 2 : 3;
  check.expect_rank(RecurrentLayer::kInput, rank, rank - 1);
  check.expect_rank(kCandidateInput, 2, 0);
  check.expect_rank(kCandidateRecurrent, 2, 0);
  const Pass pass(layer, own, direction);
  const bool is_lstm = layer.cell == CellKind::lstm;

  check.expect(RecurrentLayer::kInput, true, with_width(sequence, pass.input_width));
  check.expect(RecurrentLayer::kAuxiliaryInput, own.has_input(RecurrentLayer::kAuxiliaryInput),
               with_width(sequence, pass.auxiliary_width));
  check_gates(is_lstm, pass, own, check);
  const bool is_projected = is_lstm && own.has_input(RecurrentLayer::kProjection);
  check.expect(RecurrentLayer::kProjection, is_projected, {pass.hidden_width, pass.cells});
  check.expect(RecurrentLayer::kProjectionBias,
               is_projected && own.has_input(RecurrentLayer::kProjectionBias), {pass.hidden_width});
  if (!is_projected) check.expect(kCandidateRecurrent, true, {pass.cells, pass.cells});
  check.expect_state(RecurrentLayer::kHiddenState, true, {pass.batches, pass.hidden_width});
  check.expect_state(RecurrentLayer::kCellState, is_lstm, {pass.batches, pass.cells});
  return pass;
}

/// The type of each kind of input.
struct Types {
  DType values;
  DType cell_state;
  DType matrices;
  DType peepholes;
  DType norm_weights;
  DType biases;
};

void check_layer_types(const Operands& own) {
  using enum DType;
  const DType weights = own.input(kCandidateInput).dtype;
  if (weights != float32 && !is_8_bit(weights)) refuse_types(own);
  const Types types = own.input(RecurrentLayer::kInput).dtype == int8
                          ? Types{int8, int16, int8, int16, int16, int32}
                          : Types{float32, float32, weights, weights, float32, float32};
  for (const size_t slot :
       {RecurrentLayer::kInput, RecurrentLayer::kAuxiliaryInput, RecurrentLayer::kHiddenState}) {
    expect_type(own, slot, types.values, /*may_be_shifted=*/true);
  }
  expect_type(own, RecurrentLayer::kCellState, types.cell_state);
  expect_type(own, RecurrentLayer::kProjection, types.matrices);
  expect_type(own, RecurrentLayer::kProjectionBias, types.biases);
  for (const Gate gate : kGates) {
    const auto expect = [&](GatePart part, DType dtype) {
      expect_type(own, RecurrentLayer::slot(gate, part), dtype);
    };
    expect(GatePart::input_weights, types.matrices);
    expect(GatePart::auxiliary_weights, types.matrices);
    expect(GatePart::recurrent_weights, types.matrices);
    expect(GatePart::peephole, types.peepholes);
    expect(GatePart::norm_weights, types.norm_weights);
    expect(GatePart::bias, types.biases);
  }
}

bool is_integer(const Operands& own) noexcept {
  return own.input(RecurrentLayer::kInput).dtype == DType::int8;
}

/// Calls `visit(pass, own)` for each direction, with the context of that direction.
template <typename Context, typename Visitor>
void for_each_pass(const RecurrentLayer& layer, const Context& context, const Visitor& visit) {
  for (size_t direction = 0; direction < layer.direction_count(); ++direction) {
    const Context own = inputs_of_direction(context, direction);
    visit(Pass(layer, own, direction), own);
  }
}

std::string_view enumerator_name(SequenceLayout value) noexcept {
  // clang-format off
  switch (value) {
    case SequenceLayout::single_step: return "single_step";
    case SequenceLayout::time_major:  return "time_major";
    case SequenceLayout::batch_major: return "batch_major";
  }
  // clang-format on
  return {};
}

std::string_view enumerator_name(Directions value) noexcept {
  // clang-format off
  switch (value) {
    case Directions::forward:       return "forward";
    case Directions::both_separate: return "both_separate";
    case Directions::both_merged:   return "both_merged";
  }
  // clang-format on
  return {};
}

}  // namespace

Pass::Pass(const RecurrentLayer& layer, const Operands& own, size_t direction) noexcept {
  const Shape& sequence = own.input(RecurrentLayer::kInput).shape;
  is_backward = direction == 1;
  is_time_major = layer.layout == SequenceLayout::time_major;
  batches = sequence[is_time_major ? 1 : 0];
  steps = layer.layout == SequenceLayout::single_step ? 1 : sequence[is_time_major ? 0 : 1];

  input_width = sequence.back();
  auxiliary_width = own.has_input(RecurrentLayer::kAuxiliaryInput)
                        ? own.input(RecurrentLayer::kAuxiliaryInput).shape.back()
                        : 0;
  cells = own.input(kCandidateInput).shape[0];
  hidden_width = own.input(kCandidateRecurrent).shape[1];

  result = layer.directions == Directions::both_separate ? direction : 0;
  new_hidden_state = layer.result_count() + direction * layer.states_per_direction();
  new_cell_state = new_hidden_state + 1;
  result_width = own.output(result).shape.back();
  result_offset = is_backward ? result_width - hidden_width : 0;
}

std::string_view RecurrentLayer::op_name() const noexcept {
  // clang-format off
  switch (cell) {
    case CellKind::simple: return "rnn_layer";
    case CellKind::lstm:   return "lstm_layer";
  }
  // clang-format on
  return {};
}

void RecurrentLayer::list_attributes(Attributes& list) const {
  list.add("layout", enumerator_name(layout));
  list.add("directions", enumerator_name(directions));
  list.add("activation", enumerator_name(activation));
  list.add("input_range", enumerator_name(input_range));
  list.add("cell_clip", cell_clip);
  list.add("projection_clip", projection_clip);
  if (inner_scales) {
    list.add("gate_scales", inner_scales->gates);
    list.add("hidden_scale", inner_scales->hidden);
    list.add("hidden_zero_point", inner_scales->hidden_zero_point);
  }
}

void RecurrentLayer::infer(InferContext& context) const {
  const size_t slots = direction_count() * kSlots;
  context.expect_operands(1, slots - 1,
                          result_count() + direction_count() * states_per_direction());
  if (context.input_count() != slots) {
    fail(ErrorCode::invalid_model, "it has {} inputs and takes {}", context.input_count(), slots);
  }
  if (!(cell_clip >= 0 && projection_clip >= 0)) {
    fail(ErrorCode::invalid_model, "its clips are {} and {}, and neither may be negative",
         cell_clip, projection_clip);
  }
  const Shape& sequence = context.input(kInput).shape;
  std::array<int64_t, 2> result_widths{};
  for (size_t direction = 0; direction < direction_count(); ++direction) {
    const auto own = inputs_of_direction<Operands>(context, direction);
    const Pass pass = check_shapes(*this, own, direction, sequence);
    check_layer_types(own);
    if (is_integer(own)) check_integer_pass(*this, pass, own);

    const auto set_output = [&](size_t output, size_t typed_like, const Shape& shape) {
      if (own.output(output).dtype != own.input(typed_like).dtype) refuse_types(own);
      context.output_shapes[output] = shape;
    };
    result_widths[pass.result] += pass.hidden_width;
    set_output(pass.result, kInput, with_width(sequence, result_widths[pass.result]));
    set_output(pass.new_hidden_state, kHiddenState, own.input(kHiddenState).shape);
    if (cell == CellKind::lstm) {
      set_output(pass.new_cell_state, kCellState, own.input(kCellState).shape);
    }
  }
}

size_t RecurrentLayer::scratch_bytes(const Operands& operands) const {
  size_t bytes = 0;
  for_each_pass(*this, operands, [&](const Pass& pass, const Operands& own) {
    bytes =
        std::max(bytes, is_integer(own) ? integer_scratch_bytes(pass) : float_scratch_bytes(pass));
  });
  return bytes;
}

Status RecurrentLayer::evaluate(const EvalContext& context) const noexcept {
  for_each_pass(*this, context, [this](const Pass& pass, const EvalContext& own) {
    if (is_integer(own)) return evaluate_integer_pass(*this, pass, own);
    evaluate_float_pass(*this, pass, own);
  });
  return {};
}

void RecurrentLayer::bound(const BoundContext& context) const {
  for_each_pass(*this, context, [this](const Pass& pass, const BoundContext& own) {
    bound_float_pass(*this, pass, own);
  });
}

int64_t RecurrentLayer::macs(const Operands& operands) const {
  int64_t per_row = 0;
  for_each_pass(*this, operands, [&](const Pass& pass, const Operands& own) {
    if (own.has_input(kProjection)) per_row += pass.hidden_width * pass.cells;
    for (const Gate gate : kGates) {
      if (!own.has_input(slot(gate, GatePart::input_weights))) continue;
      per_row += pass.cells * (pass.input_width + pass.auxiliary_width + pass.hidden_width);
    }
  });
  const Shape& sequence = operands.input(kInput).shape;
  return checked_multiply(sequence.product(0, sequence.rank() - 1), per_row)
      .value_or(std::numeric_limits<int64_t>::max());
}

}  // namespace ferrule::ops
