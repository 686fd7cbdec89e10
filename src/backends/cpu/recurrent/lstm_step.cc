// The LSTM. All four gates take one product with the input, and one with the hidden state.
#include "ops/sequence/recurrent_layer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/recurrent/gate_matrix.h"
#include "graph/node_operands.h"
#include "kernels/recurrent/lstm_cell.h"
#include "ops/sequence/recurrent_layer_pass.h"

namespace ferrule::cpu {
namespace {

using ops::GatePart;
using ops::kGates;
using ops::RecurrentLayer;

constexpr size_t kMostSequences = GateMatrix::kMostSequences;

std::array<TensorId, kGates.size()> parts_of(const Node& node, size_t direction, GatePart part) {
  std::array<TensorId, kGates.size()> ids;
  std::ranges::transform(kGates, ids.begin(), [&](ops::Gate gate) {
    return node.inputs[direction * RecurrentLayer::kSlots + RecurrentLayer::slot(gate, part)];
  });
  return ids;
}

struct Direction {
  ops::Pass pass;
  GateMatrix from_input;
  GateMatrix from_hidden;
};

/// The packed weights of a layer, and the scratch that their products need.
struct PackedLayer {
  std::vector<Direction> directions;
  ScratchLayout scratch;

  std::vector<Direction> bound(const Shapes& shapes, const Node& node) const {
    const NodeOperands operands(shapes, node);
    std::vector<Direction> result = directions;
    for (size_t i = 0; i < result.size(); ++i) {
      result[i].pass = {node.op.get<RecurrentLayer>(), ops::inputs_of_direction(operands.view(), i),
                        i};
    }
    return result;
  }
};

PackedLayer pack_layer(StepBuilder& builder, const Node& node) {
  const auto& layer = node.op.get<RecurrentLayer>();
  const NodeOperands operands(builder.graph(), node);
  const bool steps_alone = builder.info(node.inputs[RecurrentLayer::kInput]).dtype == DType::int8;
  PackedLayer packed;
  for (size_t i = 0; i < layer.direction_count(); ++i) {
    const ops::Pass pass(layer, ops::inputs_of_direction(operands.view(), i), i);
    const auto pack = [&](GatePart part, bool one_row) {
      return GateMatrix(builder, node, parts_of(node, i, part), layer.input_range,
                        steps_alone || one_row, packed.scratch);
    };
    const auto rows = static_cast<size_t>(pass.batches * pass.steps);
    packed.directions.push_back({pass,
                                 pack(GatePart::input_weights, builder.packs_for_one_row(rows)),
                                 pack(GatePart::recurrent_weights, pass.batches == 1)});
  }
  return packed;
}

/// Float values, with weights in float32 or 8 bits. The step's inputs are the node's.
class FloatLstmKernel final : public Kernel {
 public:
  FloatLstmKernel(const Target& target, const Shapes& shapes, const Node& node,
                  const PackedLayer& packed)
      : cell_(target.kernels<kernels::LstmKernels>().cell),
        clip_(node.op.get<RecurrentLayer>().cell_clip),
        scratch_(packed.scratch),
        directions_(packed.bound(shapes, node)) {
    if (clip_ == 0) clip_ = std::numeric_limits<float>::infinity();
    size_t row_bytes = 0;
    for (const Direction& direction : directions_) {
      row_bytes = std::max(row_bytes, direction.from_input.stride() * sizeof(float));
    }
    biases_at_ = scratch_.reserve(row_bytes);
    input_sums_at_ = scratch_.reserve(GateMatrix::kMostRows * row_bytes);
    gates_at_ = scratch_.reserve(kMostSequences * row_bytes);
    groups_ = divide_up(static_cast<size_t>(directions_.front().pass.batches), kMostSequences);
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    const size_t tasks = directions_.size() * groups_;
    // Workers divide the directions and the groups of sequences. If that makes only one task, they
    // share each matrix product instead.
    Scheduler* const helpers = tasks == 1 ? context.scheduler : nullptr;
    parallel_for(*context.scheduler, tasks, [&](size_t task, int worker) {
      const Direction& direction = directions_[task / groups_];
      run_sequences(direction, context.inputs.subspan(task / groups_ * RecurrentLayer::kSlots),
                    context.outputs,
                    part_of(static_cast<size_t>(direction.pass.batches), groups_, task % groups_),
                    context.scratch(worker), helpers);
    });
    return {};
  }

 private:
  /// The position of a sequence's `count`-th time step among the rows of the input and of the
  /// result.
  static size_t row_of(const ops::Pass& pass, size_t sequence, size_t count) noexcept {
    const auto steps = static_cast<size_t>(pass.steps);
    const size_t step = pass.is_backward ? steps - 1 - count : count;
    return pass.is_time_major ? step * static_cast<size_t>(pass.batches) + sequence
                              : sequence * steps + step;
  }

  /// The state is kept in the outputs that will hold it at the end.
  void run_sequences(const Direction& direction, std::span<const std::byte* const> inputs,
                     std::span<std::byte* const> outputs, IndexRange sequences, std::byte* scratch,
                     Scheduler* helpers) const noexcept {
    const ops::Pass& pass = direction.pass;
    const size_t state_bytes = static_cast<size_t>(pass.cells) * sizeof(float);
    const size_t first = sequences.begin * state_bytes;
    std::memcpy(outputs[pass.new_hidden_state] + first,
                inputs[RecurrentLayer::kHiddenState] + first, sequences.size() * state_bytes);
    std::memcpy(outputs[pass.new_cell_state] + first, inputs[RecurrentLayer::kCellState] + first,
                sequences.size() * state_bytes);
    for (const ops::Gate gate : kGates) {
      std::memcpy(scratch + biases_at_ + static_cast<size_t>(gate) * state_bytes,
                  inputs[RecurrentLayer::slot(gate, GatePart::bias)], state_bytes);
    }

    // The products with the input do not wait for the state, so one product covers many time steps.
    auto* const input_sums = reinterpret_cast<float*>(scratch + input_sums_at_);
    const auto steps = static_cast<size_t>(pass.steps);
    const size_t stretch = GateMatrix::kMostRows / sequences.size();
    for (size_t done = 0; done < steps; done += stretch) {
      const size_t row_count = std::min(stretch, steps - done) * sequences.size();
      std::array<const std::byte*, GateMatrix::kMostRows> rows;
      for (size_t r = 0; r < row_count; ++r) {
        const size_t row =
            row_of(pass, sequences.begin + r % sequences.size(), done + r / sequences.size());
        rows[r] = inputs[RecurrentLayer::kInput] +
                  row * static_cast<size_t>(pass.input_width) * sizeof(float);
      }
      direction.from_input.multiply_add({rows.data(), row_count},
                                        reinterpret_cast<float*>(scratch + biases_at_), 0,
                                        input_sums, scratch, helpers);
      for (size_t r = 0; r < row_count; r += sequences.size()) {
        run_time_step(direction, outputs, sequences, done + r / sequences.size(),
                      input_sums + r * direction.from_input.stride(), scratch, helpers);
      }
    }
  }

  void run_time_step(const Direction& direction, std::span<std::byte* const> outputs,
                     IndexRange sequences, size_t count, const float* input_sums,
                     std::byte* scratch, Scheduler* helpers) const noexcept {
    const ops::Pass& pass = direction.pass;
    const auto cells = static_cast<size_t>(pass.cells);
    const auto output = [&](size_t i) { return reinterpret_cast<float*>(outputs[i]); };
    float* const hidden = output(pass.new_hidden_state) + sequences.begin * cells;
    float* const cell = output(pass.new_cell_state) + sequences.begin * cells;
    auto* const gates = reinterpret_cast<float*>(scratch + gates_at_);
    const size_t stride = direction.from_hidden.stride();
    std::array<const std::byte*, kMostSequences> rows;
    for (size_t i = 0; i < sequences.size(); ++i) {
      rows[i] = reinterpret_cast<const std::byte*>(hidden + i * cells);
    }
    direction.from_hidden.multiply_add({rows.data(), sequences.size()}, input_sums, stride, gates,
                                       scratch, helpers);
    for (size_t i = 0; i < sequences.size(); ++i) {
      cell_({gates + i * stride, cells, cell + i * cells, hidden + i * cells, clip_});
      const size_t row = row_of(pass, sequences.begin + i, count);
      std::copy_n(
          hidden + i * cells, cells,
          output(pass.result) + row * static_cast<size_t>(pass.result_width) + pass.result_offset);
    }
  }

  void (*cell_)(const kernels::LstmCellArgs& args) noexcept;
  float clip_;
  ScratchLayout scratch_;
  std::vector<Direction> directions_;
  size_t biases_at_ = 0;
  size_t input_sums_at_ = 0;
  size_t gates_at_ = 0;
  size_t groups_ = 1;
};

/// An int8 LSTM. It uses the reference backend's cell, whose many roundings define the result, and
/// SIMD kernels for the matrix products.
class IntegerLstmKernel final : public Kernel {
 public:
  IntegerLstmKernel(const Target& /*target*/, const Shapes& shapes, const Node& node,
                    const PackedLayer& packed)
      : layer_(node.op.get<RecurrentLayer>()),
        operands_(shapes, node),
        scratch_(packed.scratch),
        direction_(packed.bound(shapes, node).front()),
        sums_at_(scratch_.reserve(2 * direction_.from_input.stride() * sizeof(int32_t))),
        cell_at_(scratch_.reserve(ops::integer_scratch_bytes(direction_.pass))) {}

  ScratchSize scratch() const noexcept override { return {.shared = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    const Products products(*this, context.shared_scratch);
    ops::evaluate_integer_pass(
        layer_, direction_.pass,
        {operands_.view(), context.inputs, context.outputs, context.shared_scratch + cell_at_},
        &products);
    return {};
  }

 private:
  class Products final : public ops::GateProducts {
   public:
    Products(const IntegerLstmKernel& kernel, std::byte* scratch)
        : kernel_(kernel), scratch_(scratch) {}

    const int32_t* multiply(GatePart matrices, const int8_t* vector,
                            int32_t zero_point) const noexcept override {
      const Direction& direction = kernel_.direction_;
      const bool is_input = matrices == GatePart::input_weights;
      int32_t* const sums = reinterpret_cast<int32_t*>(scratch_ + kernel_.sums_at_) +
                            (is_input ? 0 : direction.from_input.stride());
      (is_input ? direction.from_input : direction.from_hidden)
          .multiply(vector, zero_point, sums, scratch_);
      return sums;
    }

   private:
    const IntegerLstmKernel& kernel_;
    std::byte* scratch_;
  };

  const RecurrentLayer& layer_;
  NodeOperands operands_;
  ScratchLayout scratch_;
  Direction direction_;
  size_t sums_at_;
  size_t cell_at_;
};

bool is_integer(const Graph& graph, const Node& node) {
  return graph.info(node.inputs[RecurrentLayer::kInput]).dtype == DType::int8;
}

bool covers_lstm(const Graph& /*graph*/, const Node& node) { return node.op.is<RecurrentLayer>(); }

Refusal refuse_lstm(const Graph& graph, const Node& node) {
  const auto& layer = node.op.get<RecurrentLayer>();
  const bool is_plain = layer.cell == ops::CellKind::lstm &&
                        layer.activation == ops::Nonlinearity::tanh &&
                        (!is_integer(graph, node) || layer.direction_count() == 1);
  if (!is_plain)
    return "its only recurrent layer is the LSTM with tanh, in one direction if it is int8";
  const auto is_given = [](TensorId id) { return id != TensorId::none; };
  const auto is_constant = [&](TensorId id) { return is_given(id) && graph.tensor(id).constant; };
  for (size_t i = 0; i < layer.direction_count(); ++i) {
    if (!std::ranges::all_of(parts_of(node, i, GatePart::input_weights), is_constant) ||
        !std::ranges::all_of(parts_of(node, i, GatePart::recurrent_weights), is_constant)) {
      return "its LSTM needs constant weights for all four gates";
    }
    if (is_integer(graph, node)) continue;
    if (is_given(node.inputs[i * RecurrentLayer::kSlots + RecurrentLayer::kAuxiliaryInput]) ||
        is_given(node.inputs[i * RecurrentLayer::kSlots + RecurrentLayer::kProjection]) ||
        std::ranges::any_of(parts_of(node, i, GatePart::peephole), is_given) ||
        std::ranges::any_of(parts_of(node, i, GatePart::norm_weights), is_given)) {
      return "its float LSTM has no peepholes, projection, layer norm or auxiliary input";
    }
  }
  return {};
}

Step make_lstm_step(StepBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Step step{.name = "lstm", .inputs = node.inputs, .outputs = node.outputs};
  builder.claim(step, id);
  const PackedLayer packed = pack_layer(builder, node);
  for (const Direction& direction : packed.directions) {
    step.packed_bytes += direction.from_input.packed_bytes() + direction.from_hidden.packed_bytes();
  }
  if (is_integer(builder.graph(), node)) {
    builder.finish<IntegerLstmKernel>(step, std::cref(node), packed);
  } else {
    builder.finish<FloatLstmKernel>(step, std::cref(node), packed);
  }
  // The kernels read the matrices in their packed form.
  for (size_t i = 0; i < node.op.get<RecurrentLayer>().direction_count(); ++i) {
    for (const ops::Gate gate : kGates) {
      for (const GatePart part : {GatePart::input_weights, GatePart::recurrent_weights}) {
        step.inputs[i * RecurrentLayer::kSlots + RecurrentLayer::slot(gate, part)] = TensorId::none;
      }
    }
  }
  return step;
}

}  // namespace

extern const StepMaker lstm_step = {
    .covers = covers_lstm, .refuse = refuse_lstm, .make = make_lstm_step};

}  // namespace ferrule::cpu
