// The plain LSTM layer that Keras writes, as a dispatch for each time step.
#include <algorithm>
#include <cstring>

#include "backends/vulkan/steps/copy.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/node_operands.h"
#include "ops/sequence/recurrent_layer_pass.h"

namespace ferrule::vulkan {
namespace {

using ops::GatePart;
using Layer = ops::RecurrentLayer;

constexpr int kCellLanes = 16;
constexpr std::array kPackedParts = {GatePart::input_weights, GatePart::recurrent_weights,
                                     GatePart::bias};

/// Whether it has all four gates with constant weights, and none of the optional parts.
bool is_plain_lstm(const Candidate& candidate) {
  const auto& layer = candidate.node.op.get<Layer>();
  if (layer.cell != ops::CellKind::lstm || layer.directions != ops::Directions::forward ||
      layer.activation != ops::Nonlinearity::tanh) {
    return false;
  }
  size_t needed = 3;  // The input and the two states.
  for (const ops::Gate gate : ops::kGates) {
    for (const GatePart part : kPackedParts) {
      if (!constant_input(candidate.graph, candidate.node, Layer::slot(gate, part))) return false;
      ++needed;
    }
  }
  const std::vector<TensorId>& inputs = candidate.node.inputs;
  return inputs.size() - static_cast<size_t>(std::ranges::count(inputs, TensorId::none)) == needed;
}

Refusal refuse_lstm(const Candidate& candidate) {
  if (!is_plain_lstm(candidate)) return "no shader computes this kind of cell";
  const size_t weights = Layer::slot(ops::Gate::input, GatePart::input_weights);
  if (candidate.input(weights).dtype != candidate.input(0).dtype) return candidate.refuse_types();
  const int64_t cells = candidate.input(weights).shape[0];
  const int64_t terms = candidate.input(weights).shape[1] + cells;
  const Dim results = candidate.elements(candidate.node.outputs[0]);
  const Dim states = candidate.elements(candidate.node.inputs[Layer::kCellState]);
  if (terms > int64_t{kCellLanes} * kMostTurns || guard_less(states * kMostTurns, results) ||
      !candidate.can_bind((results + states) * 8) ||
      !candidate.can_bind((terms + 1) * cells * 16)) {
    return "it has too many cells or time steps";
  }
  return std::nullopt;
}

/// Appends the gates' matrices [cells, terms], or vectors, as [terms, cells, gates].
void interleave(std::span<const ConstantValue> gates, std::vector<std::byte>& bytes) {
  const size_t start = bytes.size();
  bytes.resize(start + gates.size() * gates[0].info().byte_size());
  for (size_t gate = 0; gate < gates.size(); ++gate) {
    const std::shared_ptr<const Tensor> values = gates[gate].load();
    const size_t size = dtype_size(values->dtype());
    const auto cells = static_cast<size_t>(values->shape()[0]);
    const size_t terms = values->bytes().size() / size / cells;
    for (size_t i = 0; i < cells * terms; ++i) {
      const size_t to = (i % terms * cells + i / terms) * gates.size() + gate;
      std::memcpy(&bytes[start + to * size], &values->bytes()[i * size], size);
    }
  }
}

Operand pack_gates(StepBuilder& builder, const Node& node, LstmParameters& p) {
  Tensors sources;
  for (const GatePart part : kPackedParts) {
    for (const ops::Gate gate : ops::kGates) {
      sources.push_back(constant_input(builder.graph(), node, Layer::slot(gate, part)));
    }
  }
  const DType dtype = sources[0].info().dtype;
  p.biases = divide_up((p.width + p.cells) * p.cells * static_cast<int>(dtype_size(dtype)), 4);
  return {.format = host_format(dtype).value_or(kWord),
          .constant = builder.constants().get(sources, "lstm", [&] {
            Packed packed;
            interleave(std::span(sources).first(4), packed.bytes);
            interleave(std::span(sources).subspan(4, 4), packed.bytes);
            packed.bytes.resize(size_t{16} * p.biases);
            interleave(std::span(sources).last(4), packed.bytes);
            return packed;
          })};
}

/// Input c of lstm.comp.
Operand function_tables(StepBuilder& builder, int cell_exponent) {
  const auto fill = [&] {
    constexpr int kValues = 1 << 16;
    std::vector<int16_t> results(size_t{3} * kValues);
    for (int bits = 0; bits < kValues; ++bits) {
      const auto x = static_cast<int16_t>(bits);
      results[bits] = ops::fixed_logistic(x);
      results[kValues + bits] = ops::fixed_tanh(x, ops::IntegerCellScales::kSumIntegerBits);
      results[2 * kValues + bits] = ops::fixed_tanh(x, 15 + cell_exponent);
    }
    return Packed{bytes_of(results)};
  };
  return {.format = kShort,
          .constant = builder.constants().get({}, fmt::format("lstm {}", cell_exponent), fill)};
}

void add_scales(const Layer& layer, const Operands& operands, LstmParameters& p) {
  const ops::IntegerCellScales scales(layer, operands);
  const auto of_gates = [&](ops::FixedMultiplier ops::IntegerCellScales::GateMultipliers::* part) {
    return GateMultipliers{
        multiplier_of(scales.gates[0].*part), multiplier_of(scales.gates[1].*part),
        multiplier_of(scales.gates[2].*part), multiplier_of(scales.gates[3].*part)};
  };
  p.of_input = of_gates(&ops::IntegerCellScales::GateMultipliers::input);
  p.of_hidden = of_gates(&ops::IntegerCellScales::GateMultipliers::recurrent);
  p.to_hidden = multiplier_of(scales.to_emitted);
  p.cell_limits = {.lowest = scales.cell_range.min, .highest = scales.cell_range.max};
  p.a_zero = operands.input(Layer::kInput).quantization.zero_point();
  p.hidden_zero = operands.input(Layer::kHiddenState).quantization.zero_point();
  p.result_zero = layer.inner_scales.value_or(ops::InnerScales{}).hidden_zero_point;
  p.cell_exponent = scales.cell_exponent;
}

/// Copies the layer's outputs from the states after each time step.
void copy_results(StepBuilder& builder, const Node& node, const ops::Pass& pass,
                  const Operand& history) {
  const int64_t states = pass.batches * pass.cells;
  const Loop steps{pass.steps, 2 * states};
  const Loop batches{pass.batches, pass.cells};
  const std::vector<Loop> nest = {
      pass.is_time_major ? steps : batches, pass.is_time_major ? batches : steps, {pass.cells, 1}};
  dispatch_copy(builder, builder.output(node.outputs[pass.result]), history,
                loops_of(with_row_major_output(nest), 2 * states));
  dispatch_copy(builder, builder.output(node.outputs[pass.new_hidden_state]), history,
                loops_of({{states, 1, 1}}, 2 * pass.steps * states));
  dispatch_copy(builder, builder.output(node.outputs[pass.new_cell_state]), history,
                loops_of({{states, 1, 1}}, (2 * pass.steps + 1) * states));
}

std::string make_lstm(StepBuilder& builder, const Node& node) {
  const auto& layer = node.op.get<Layer>();
  const NodeOperands operands(builder.graph(), node);
  const ops::Pass pass(layer, operands.view(), 0);
  const bool quantized = builder.info(node.inputs[0]).dtype != DType::float32;
  const float clip = layer.cell_clip > 0 ? layer.cell_clip : no_limits().high;
  LstmParameters p{.cell_limits = {-clip, clip},
                   .batches = narrow(pass.batches),
                   .cells = narrow(pass.cells),
                   .width = narrow(pass.input_width),
                   .lanes = kCellLanes,
                   .a_step = narrow(pass.input_width * (pass.is_time_major ? pass.batches : 1)),
                   .a_batch = narrow(pass.input_width * (pass.is_time_major ? 1 : pass.steps))};
  if (quantized) add_scales(layer, operands.view(), p);

  const int64_t states = pass.batches * pass.cells;
  const Operand history = builder.temporary(2 * (pass.steps + 1) * states);
  dispatch_copy(builder, history, builder.input(node.inputs[Layer::kHiddenState]),
                loops_of({{states, 1, 1}}));
  dispatch_copy(builder, history, builder.input(node.inputs[Layer::kCellState]),
                loops_of({{states, 1, 1}}, 0, states));
  Dispatch step{.shader = {"lstm", quantized},
                .operands = {history, builder.input(node.inputs[0]), pack_gates(builder, node, p),
                             quantized ? function_tables(builder, p.cell_exponent) : Operand{}},
                .groups = groups_for(states * kCellLanes),
                .turns = divide_up(p.width + p.cells, kCellLanes)};
  for (; p.step < pass.steps; ++p.step) {
    step.parameters = parameter_bytes(p);
    builder.dispatch(step);
  }
  copy_results(builder, node, pass, history);
  return "lstm";
}

}  // namespace

const StepMaker kRecurrentLayers = {[](const Op& op) { return op.is<Layer>(); }, refuse_lstm,
                                    make_lstm};

}  // namespace ferrule::vulkan
