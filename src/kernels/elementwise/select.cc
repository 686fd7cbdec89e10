#include "kernels/elementwise/select.h"

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

HWY_INLINE Ints load_conditions(SelectOperand operand, size_t i) {
  return operand.repeats ? hn::Set(kI32, std::to_integer<int32_t>(*operand.data))
                         : load_bytes(operand.data + i);
}

HWY_INLINE Ints load_values(SelectOperand operand, size_t i) {
  if (!operand.repeats) return load_ints(operand.data + i * sizeof(int32_t));
  int32_t value = 0;
  std::memcpy(&value, operand.data, sizeof(value));
  return hn::Set(kI32, value);
}

void select_32(const SelectArgs& shared_args) noexcept {
  const SelectArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  for (size_t i = 0; i < args.count; i += kLanes) {
    const auto is_false = hn::Eq(load_conditions(args.condition, i), hn::Zero(kI32));
    const Ints chosen =
        hn::IfThenElse(is_false, load_values(args.if_false, i), load_values(args.if_true, i));
    store_floats(hn::BitCast(kF32, chosen), args.output + i * sizeof(int32_t), args.count - i);
  }
}

}  // namespace

template <>
SelectKernels exported() {
  return {.select_32 = select_32};
}

FERRULE_END_KERNELS
