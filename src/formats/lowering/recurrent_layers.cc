#include <array>
#include <optional>

#include "base/fail.h"
#include "formats/lowering/arithmetic.h"
#include "formats/lowering/builder.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "ops/sequence/recurrent_layer.h"

namespace ferrule::lowering {
namespace {

using ops::ScanCellKind;

/// `cell` in float32, with zeros for the biases and states that are left out.
RecurrentCell completed(RecurrentCell cell, Term x, int64_t width) {
  const Term zero = x.builder().scalar(0, DType::float32);
  const auto complete = [&](Term& term, const IntList& shape) {
    term = term ? widen(term) : fill(shape, zero);
  };
  if (!cell.input_product) cell.input_weights = widen(cell.input_weights);
  cell.recurrent_weights = widen(cell.recurrent_weights);
  if (cell.peepholes) cell.peepholes = widen(cell.peepholes);
  complete(cell.input_bias, {gate_count(cell.rule.kind) * width});
  complete(cell.recurrent_bias, {gate_count(cell.rule.kind) * width});
  complete(cell.hidden_state, {dimension(x, 1), width});
  if (cell.rule.kind == ScanCellKind::lstm) complete(cell.cell_state, {dimension(x, 1), width});
  return cell;
}

std::vector<PartialInfo> result_infos(Term x, ScanCellKind kind, int64_t width) {
  const int64_t batch = x.fixed_dimension(1).value_or(kFree);
  std::vector<PartialInfo> infos(kind == ScanCellKind::lstm ? 3 : 2,
                                 {x.dtype(), Index{batch, width}});
  infos[0].dimensions = Index{x.fixed_dimension(0).value_or(kFree), batch, width};
  return infos;
}

/// Whether `cell` is the kind of LSTM that `.tflite` has. Its op, ops::RecurrentLayer, also does
/// the products with the input.
bool is_standard_lstm(const RecurrentCell& cell) {
  const ops::RecurrentScan& rule = cell.rule;
  return rule.kind == ScanCellKind::lstm && rule.clip == 0 && !rule.couples_gates &&
         !cell.peepholes && !cell.input_product && rule.functions == ops::RecurrentScan{}.functions;
}

Terms standard_lstm_layer(Term x, const RecurrentCell& cell, int64_t width) {
  using ops::Gate;
  using ops::GatePart;
  using ops::RecurrentLayer;
  constexpr std::array kOrder = {Gate::input, Gate::output, Gate::forget, Gate::candidate};
  std::vector<Term> inputs(RecurrentLayer::kSlots);
  const auto split_by_gate = [&](Term whole, GatePart part) {
    const Terms parts = split(whole, 0, kOrder.size());
    for (size_t i = 0; i < kOrder.size(); ++i)
      inputs[RecurrentLayer::slot(kOrder[i], part)] = parts[i];
  };
  split_by_gate(cell.input_weights, GatePart::input_weights);
  split_by_gate(cell.recurrent_weights, GatePart::recurrent_weights);
  split_by_gate(cell.input_bias + cell.recurrent_bias, GatePart::bias);
  inputs[RecurrentLayer::kInput] = cell.rule.reverses ? reverse(x, {0}) : x;
  inputs[RecurrentLayer::kHiddenState] = cell.hidden_state;
  inputs[RecurrentLayer::kCellState] = cell.cell_state;

  const RecurrentLayer op{.layout = ops::SequenceLayout::time_major};
  Terms results = x.builder().add_several(op, inputs, result_infos(x, cell.rule.kind, width));
  if (cell.rule.reverses) results[0] = reverse(results[0], {0});
  return results;
}

Terms general_layer(Term x, Term lengths, const RecurrentCell& cell, int64_t width) {
  Term outer_bias = cell.recurrent_bias;
  Term reset_bias;
  if (cell.rule.kind == ScanCellKind::gru && cell.resets_product) {
    const Terms parts = split(outer_bias, 0, 2, {2 * width, width});
    outer_bias = pad(parts[0], {0, width});
    reset_bias = parts[1];
  }
  const Term bias = cell.input_bias + outer_bias;
  const Term sums = cell.input_product
                        ? cell.input_product(x, bias)
                        : matmul(x, cell.input_weights, {.transpose_right = true}, bias);
  return x.builder().add_several(cell.rule,
                                 {sums, cell.recurrent_weights, cell.hidden_state, cell.cell_state,
                                  lengths, cell.peepholes, reset_bias},
                                 result_infos(x, cell.rule.kind, width));
}

}  // namespace

RecurrentResults recurrent_layer(Term x, Term lengths, const RecurrentCell& cell) {
  if (x.rank() != 3 || cell.input_weights.rank() != 2 || cell.recurrent_weights.rank() != 2) {
    fail(ErrorCode::invalid_model, "its sequence must have 3 axes, and its weights be matrices");
  }
  const std::optional<int64_t> width = cell.recurrent_weights.fixed_dimension(1);
  if (!width) fail(ErrorCode::unsupported, "the shape of its recurrent weights is not fixed");
  const Term wide = widen(x);
  const RecurrentCell whole = completed(cell, wide, *width);
  const Terms results = !lengths && is_standard_lstm(cell)
                            ? standard_lstm_layer(wide, whole, *width)
                            : general_layer(wide, lengths, whole, *width);
  return {cast(results[0], x.dtype()), cast(results[1], x.dtype()),
          results.size() > 2 ? cast(results[2], x.dtype()) : Term()};
}

}  // namespace ferrule::lowering
