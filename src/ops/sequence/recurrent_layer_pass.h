// What the source files of RecurrentLayer share. A pass is the run of one direction.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/quantization/requantize.h"
#include "ops/sequence/recurrent_layer.h"

namespace ferrule::ops {

/// The context with only the inputs of one direction, so that they are found by their slots.
template <typename Context>
Context inputs_of_direction(Context context, size_t direction) noexcept {
  const auto narrow = [direction](auto& all) {
    all = all.subspan(direction * RecurrentLayer::kSlots, RecurrentLayer::kSlots);
  };
  narrow(context.inputs);
  if constexpr (requires { context.input_data; }) narrow(context.input_data);
  if constexpr (requires { context.input_errors; }) narrow(context.input_errors);
  return context;
}

/// The sizes of one direction's run over the sequence, and where its results go.
struct Pass {
  /// `own` has that direction's inputs. The ranks of the sequence and of the candidate gate's
  /// matrices must have been checked.
  Pass(const RecurrentLayer& layer, const Operands& own, size_t direction) noexcept;

  /// Runs `cell` over each sequence of the batch.
  template <typename Cell>
  void run(Cell& cell) const {
    for (int64_t batch = 0; batch < batches; ++batch) {
      cell.load_state(batch);
      for (int64_t count = 0; count < steps; ++count) {
        const int64_t step = is_backward ? steps - 1 - count : count;
        const int64_t row = is_time_major ? step * batches + batch : batch * steps + step;
        cell.step(row, row * result_width + result_offset);
      }
      cell.store_state(batch);
    }
  }

  bool is_backward;
  bool is_time_major;
  int64_t batches;
  int64_t steps;

  int64_t input_width;
  int64_t auxiliary_width;
  int64_t cells;
  int64_t hidden_width;

  /// Positions among the outputs.
  size_t result;
  size_t new_hidden_state;
  size_t new_cell_state;
  /// The width of that result's rows, and where in each this pass's values start.
  int64_t result_width;
  int64_t result_offset;
};

/// What an integer LSTM derives from the scales of one direction's operands.
struct IntegerCellScales {
  /// A gate's sums are in Q3.12.
  static constexpr int kSumIntegerBits = 3;

  /// These rescale each of a gate's three kinds of products to the scale of its sums.
  struct GateMultipliers {
    FixedMultiplier input;
    FixedMultiplier recurrent;
    FixedMultiplier peephole;
  };

  IntegerCellScales(const RecurrentLayer& layer, const Operands& own) noexcept;

  /// The cell state's scale is 2 to this power.
  int cell_exponent;
  Range<int16_t> cell_range;
  /// From the output gate times the cell's tanh to the hidden values, before any projection.
  FixedMultiplier to_emitted;
  std::array<GateMultipliers, kGates.size()> gates;
};

/// Lets a backend compute the matrix products of an integer LSTM that has all four gates.
class GateProducts {
 public:
  /// The sums of (vector - zero_point) * weights, gate after gate, for the input or the recurrent
  /// weights. They last until the next call for the same `matrices`.
  virtual const int32_t* multiply(GatePart matrices, const int8_t* vector,
                                  int32_t zero_point) const noexcept = 0;

 protected:
  ~GateProducts() = default;
};

// Each function below takes the context of one direction, from inputs_of_direction().

size_t float_scratch_bytes(const Pass& pass) noexcept;
void evaluate_float_pass(const RecurrentLayer& layer, const Pass& pass,
                         const EvalContext& own) noexcept;
void bound_float_pass(const RecurrentLayer& layer, const Pass& pass, const BoundContext& own);

/// Throws unless evaluate_integer_pass() can run operands that have the right shapes.
void check_integer_pass(const RecurrentLayer& layer, const Pass& pass, const Operands& own);
size_t integer_scratch_bytes(const Pass& pass) noexcept;
void evaluate_integer_pass(const RecurrentLayer& layer, const Pass& pass, const EvalContext& own,
                           const GateProducts* products = nullptr) noexcept;

}  // namespace ferrule::ops
