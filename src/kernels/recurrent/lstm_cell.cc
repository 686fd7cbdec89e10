#include "kernels/recurrent/lstm_cell.h"
#include "kernels/elementwise/functions-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

void lstm_cell(const LstmCellArgs& shared_args) noexcept {
  const LstmCellArgs args = shared_args;  // A copy, which stores to the state cannot alias.
  for (size_t i = 0; i < args.cells; i += kLanes) {
    const float* const sums = args.gates + i;
    const Floats input_gate = logistic(load_floats(sums));
    const Floats forget_gate = logistic(load_floats(sums + args.cells));
    const Floats candidate = hyperbolic_tangent(load_floats(sums + 2 * args.cells));
    const Floats output_gate = logistic(load_floats(sums + 3 * args.cells));
    const Floats cell = clamp_floats(
        hn::MulAdd(forget_gate, load_floats(args.cell_state + i), hn::Mul(input_gate, candidate)),
        -args.clip, args.clip);
    store_floats(cell, reinterpret_cast<std::byte*>(args.cell_state + i), args.cells - i);
    store_floats(hn::Mul(output_gate, hyperbolic_tangent(cell)),
                 reinterpret_cast<std::byte*>(args.hidden_state + i), args.cells - i);
  }
}

}  // namespace

template <>
LstmKernels exported() {
  return {.cell = lstm_cell};
}

FERRULE_END_KERNELS
