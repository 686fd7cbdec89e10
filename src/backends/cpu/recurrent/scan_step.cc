// The step for a RecurrentScan node: the sequential half of GRUs, and of the other cells that have
// lengths, clips or peepholes. The time goes into the product with the state, so the gates are a
// few passes over short vectors.
#include "ops/sequence/recurrent_scan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/recurrent/gate_matrix.h"
#include "graph/node_operands.h"
#include "kernels/elementwise/unary.h"

namespace ferrule::cpu {
namespace {

using ops::GateFunctionKind;
using ops::RecurrentScan;
using ops::ScanCellKind;

bool has_kernel(const ops::GateFunction& function) {
  using enum GateFunctionKind;
  return function.kind == logistic || function.kind == tanh || function.kind == relu;
}

/// The elementwise arithmetic of each kind of cell, applied to the gate sums of one sequence.
class Gates {
 public:
  Gates(const kernels::UnaryKernels& unary, const RecurrentScan& op, size_t width)
      : clamp_(unary.clamp),
        logistic_(unary.find("logistic")->function),
        tanh_(unary.find("tanh")->function),
        op_(op),
        width_(width) {}

  void simple(float* sums, float* hidden) const noexcept {
    clip_and_activate(0, sums, width_);
    std::copy_n(sums, width_, hidden);
  }

  /// The output gate's peephole sees the new cell state.
  void lstm(float* sums, const float* peepholes, float* cell, float* hidden) const noexcept {
    const auto gate = [&](size_t which) {
      float* const own = sums + which * width_;
      if (peepholes != nullptr) add_products(peepholes + which * width_, cell, own);
      return clip_and_activate(0, own, width_);
    };
    const float* const input_gate = gate(0);
    const float* const forget_gate = gate(2);
    const float* const candidate = clip_and_activate(1, sums + 3 * width_, width_);
    for (size_t i = 0; i < width_; ++i) {
      cell[i] = (op_.couples_gates ? 1 - input_gate[i] : forget_gate[i]) * cell[i] +
                input_gate[i] * candidate[i];
    }
    const float* const output_gate = gate(1);
    activate(2, cell, hidden, width_);
    for (size_t i = 0; i < width_; ++i) hidden[i] *= output_gate[i];
  }

  /// Turns the sums of a GRU's update and reset gates into their values.
  void activate_gru_gates(float* sums) const noexcept { clip_and_activate(0, sums, 2 * width_); }

  void update_gru_state(const float* update, float* candidate, float* hidden) const noexcept {
    clip_and_activate(1, candidate, width_);
    for (size_t i = 0; i < width_; ++i) {
      hidden[i] = (1 - update[i]) * candidate[i] + update[i] * hidden[i];
    }
  }

 private:
  void add_products(const float* a, const float* b, float* sums) const noexcept {
    for (size_t i = 0; i < width_; ++i) sums[i] += a[i] * b[i];
  }

  void activate(size_t function, const float* from, float* to, size_t count) const noexcept {
    const GateFunctionKind kind = op_.functions[function].kind;
    const auto curve = kind == GateFunctionKind::tanh ? tanh_ : logistic_;
    (kind == GateFunctionKind::relu ? clamp_ : curve)(reinterpret_cast<const std::byte*>(from),
                                                      reinterpret_cast<std::byte*>(to), count,
                                                      {.min = 0, .max = INFINITY});
  }

  const float* clip_and_activate(size_t function, float* sums, size_t count) const noexcept {
    auto* const bytes = reinterpret_cast<std::byte*>(sums);
    if (op_.clip > 0) clamp_(bytes, bytes, count, {.min = -op_.clip, .max = op_.clip});
    activate(function, sums, sums, count);
    return sums;
  }

  kernels::UnaryFunction clamp_;
  kernels::UnaryFunction logistic_;
  kernels::UnaryFunction tanh_;
  RecurrentScan op_;
  size_t width_;
};

/// The packed weights of a scan, and the scratch that their products need.
struct PackedScan {
  PackedScan(StepBuilder& builder, const Node& node)
      : is_gru(node.op.get<RecurrentScan>().kind == ScanCellKind::gru),
        gates(pack(builder, node, 0, is_gru ? 2 : gate_count(node.op.get<RecurrentScan>().kind))) {
    if (is_gru) candidate.emplace(pack(builder, node, 2, 3));
  }

  /// The rows of gates [first, last).
  GateMatrix pack(StepBuilder& builder, const Node& node, int64_t first, int64_t last) {
    const Shape& result = builder.info(node.outputs[0]).shape;
    const IndexRange rows{static_cast<size_t>(first * result[2]),
                          static_cast<size_t>(last * result[2])};
    return {builder,
            node,
            {&node.inputs[RecurrentScan::kWeights], 1},
            ops::InputRange::whole_tensor,
            result[1] == 1,
            scratch,
            rows};
  }

  bool is_gru;
  ScratchLayout scratch;
  /// For a GRU, only the update and reset gates.
  GateMatrix gates;
  std::optional<GateMatrix> candidate;
};

/// The step's inputs are the node's. The state is kept in the outputs that hold it at the end.
class ScanKernel final : public Kernel {
 public:
  ScanKernel(const Target& target, const Shapes& shapes, const Node& node, const PackedScan& packed)
      : op_(node.op.get<RecurrentScan>()),
        operands_(shapes, node),
        steps_(dimension(0)),
        batches_(dimension(1)),
        width_(dimension(2)),
        row_length_(static_cast<size_t>(gate_count(op_.kind)) * width_),
        groups_(divide_up(batches_, GateMatrix::kMostSequences)),
        gates_(target.kernels<kernels::UnaryKernels>(), op_, width_),
        scratch_(packed.scratch),
        weights_(packed.gates),
        candidate_weights_(packed.candidate) {
    for (size_t* area : {&addends_at_, &sums_at_, &candidates_at_, &reset_state_at_}) {
      *area = scratch_.reserve(GateMatrix::kMostSequences * weights_.stride() * sizeof(float));
    }
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    for (size_t sequence = 0; sequence < batches_; ++sequence) {
      const int64_t length = length_of(context, sequence);
      if (length < 0 || std::cmp_greater(length, steps_)) {
        return {"a sequence's length is out of range", length};
      }
    }
    parallel_for(*context.scheduler, groups_, [&](size_t group, int worker) {
      run_sequences(context, part_of(batches_, groups_, group), context.scratch(worker));
    });
    return {};
  }

 private:
  /// The data of one sequence that has not ended, at one time step.
  struct ActiveSequence {
    const float* given = nullptr;
    float* hidden = nullptr;
    float* cell = nullptr;
    float* result = nullptr;
  };
  using Vectors = std::array<const std::byte*, GateMatrix::kMostSequences>;

  size_t dimension(int axis) const noexcept {
    return static_cast<size_t>(operands_.view().output().shape[axis]);
  }
  static float* floats(std::byte* bytes) noexcept { return reinterpret_cast<float*>(bytes); }
  /// Null for an optional input that is absent.
  const float* input(const StepContext& context, size_t i) const noexcept {
    if (!operands_.view().has_input(i)) return nullptr;
    return reinterpret_cast<const float*>(context.inputs[i]);
  }

  bool is_lstm() const noexcept { return op_.kind == ScanCellKind::lstm; }

  int64_t length_of(const StepContext& context, size_t sequence) const noexcept {
    const EvalContext values{operands_.view(), context.inputs};
    if (!values.has_input(RecurrentScan::kLengths)) return static_cast<int64_t>(steps_);
    return values.integer(RecurrentScan::kLengths, static_cast<int64_t>(sequence));
  }

  void run_sequences(const StepContext& context, IndexRange sequences,
                     std::byte* scratch) const noexcept {
    const size_t first = sequences.begin * width_;
    for (size_t state = 0; state < (is_lstm() ? 2 : 1); ++state) {
      std::copy_n(input(context, RecurrentScan::kHiddenState + state) + first,
                  sequences.size() * width_, floats(context.outputs[1 + state]) + first);
    }
    for (size_t step = 0; step < steps_; ++step) {
      std::array<ActiveSequence, GateMatrix::kMostSequences> active;
      size_t count = 0;
      for (size_t sequence = sequences.begin; sequence < sequences.end; ++sequence) {
        const auto length = static_cast<size_t>(length_of(context, sequence));
        const size_t time = op_.reverses && step < length ? length - 1 - step : step;
        const size_t row = time * batches_ + sequence;
        float* const result = floats(context.outputs[0]) + row * width_;
        if (step >= length) {
          std::fill_n(result, width_, 0.0F);
          continue;
        }
        active[count++] = {input(context, RecurrentScan::kSums) + row * row_length_,
                           floats(context.outputs[1]) + sequence * width_,
                           is_lstm() ? floats(context.outputs[2]) + sequence * width_ : nullptr,
                           result};
      }
      if (count > 0) run_time_step(context, {active.data(), count}, scratch);
    }
  }

  /// Workers divide the groups of sequences. If there is only one group, they share each matrix
  /// product instead.
  Scheduler* helpers(const StepContext& context) const noexcept {
    return groups_ == 1 ? context.scheduler : nullptr;
  }

  void run_time_step(const StepContext& context, std::span<const ActiveSequence> active,
                     std::byte* scratch) const noexcept {
    const size_t stride = weights_.stride();
    float* const addends = floats(scratch + addends_at_);
    float* const sums = floats(scratch + sums_at_);
    Vectors states;
    for (size_t i = 0; i < active.size(); ++i) {
      states[i] = reinterpret_cast<const std::byte*>(active[i].hidden);
      std::copy_n(active[i].given, weights_.columns(), addends + i * stride);
    }
    weights_.multiply_add({states.data(), active.size()}, addends, stride, sums, scratch,
                          helpers(context));
    if (candidate_weights_) finish_gru(context, *candidate_weights_, active, states, scratch);
    for (size_t i = 0; i < active.size(); ++i) {
      const ActiveSequence& sequence = active[i];
      if (op_.kind == ScanCellKind::simple) gates_.simple(sums + i * stride, sequence.hidden);
      if (is_lstm()) {
        gates_.lstm(sums + i * stride, input(context, RecurrentScan::kPeepholes), sequence.cell,
                    sequence.hidden);
      }
      std::copy_n(sequence.hidden, width_, sequence.result);
    }
  }

  /// The reset gate scales the candidate's product, with a bias, or else the state before it.
  void finish_gru(const StepContext& context, const GateMatrix& matrix,
                  std::span<const ActiveSequence> active, Vectors states,
                  std::byte* scratch) const noexcept {
    const float* const reset_bias = input(context, RecurrentScan::kResetBias);
    const size_t stride = matrix.stride();
    float* const addends = floats(scratch + addends_at_);
    float* const candidates = floats(scratch + candidates_at_);
    const auto update = [&](size_t i) {
      return floats(scratch + sums_at_) + i * weights_.stride();
    };
    for (size_t i = 0; i < active.size(); ++i) {
      gates_.activate_gru_gates(update(i));
      std::copy_n(reset_bias != nullptr ? reset_bias : active[i].given + 2 * width_, width_,
                  addends + i * stride);
      if (reset_bias != nullptr) continue;
      float* const state = floats(scratch + reset_state_at_) + i * width_;
      std::transform(active[i].hidden, active[i].hidden + width_, update(i) + width_, state,
                     std::multiplies());
      states[i] = reinterpret_cast<const std::byte*>(state);
    }
    matrix.multiply_add({states.data(), active.size()}, addends, stride, candidates, scratch,
                        helpers(context));
    for (size_t i = 0; i < active.size(); ++i) {
      float* const candidate = candidates + i * stride;
      const float* const reset = update(i) + width_;
      for (size_t c = 0; reset_bias != nullptr && c < width_; ++c) {
        candidate[c] = active[i].given[2 * width_ + c] + reset[c] * candidate[c];
      }
      gates_.update_gru_state(update(i), candidate, active[i].hidden);
    }
  }

  RecurrentScan op_;
  NodeOperands operands_;
  size_t steps_;
  size_t batches_;
  size_t width_;
  /// The length of a row of the input kSums.
  size_t row_length_;
  size_t groups_;
  Gates gates_;
  ScratchLayout scratch_;

  GateMatrix weights_;
  std::optional<GateMatrix> candidate_weights_;
  size_t addends_at_ = 0;
  size_t sums_at_ = 0;
  size_t candidates_at_ = 0;
  size_t reset_state_at_ = 0;
};

bool covers_scan(const Graph& /*graph*/, const Node& node) { return node.op.is<RecurrentScan>(); }

Refusal refuse_scan(const Graph& graph, const Node& node) {
  if (!graph.tensor(node.inputs[RecurrentScan::kWeights]).constant) {
    return "its weights are computed while the model runs";
  }
  if (!std::ranges::all_of(node.op.get<RecurrentScan>().functions, has_kernel)) {
    return "its recurrent cells have no activations but sigmoid, tanh and relu";
  }
  return {};
}

Step make_scan_step(StepBuilder& builder, NodeId id) {
  constexpr std::array kNames = {"rnn", "gru", "general lstm"};
  const Node& node = builder.node(id);
  Step step{.name = kNames[static_cast<size_t>(node.op.get<RecurrentScan>().kind)],
            .inputs = node.inputs,
            .outputs = node.outputs};
  step.inputs[RecurrentScan::kWeights] = TensorId::none;  // The kernel reads them packed.
  builder.claim(step, id);
  const PackedScan packed(builder, node);
  step.packed_bytes =
      packed.gates.packed_bytes() + (packed.candidate ? packed.candidate->packed_bytes() : 0);
  builder.finish<ScanKernel>(step, std::cref(node), packed);
  return step;
}

}  // namespace

extern const StepMaker scan_step = {
    .covers = covers_scan, .refuse = refuse_scan, .make = make_scan_step};

}  // namespace ferrule::cpu
