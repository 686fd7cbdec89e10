#include "kernels/elementwise/select.h"

#include "kernels/core/vector-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

template <typename T, bool kTrueRepeats, bool kFalseRepeats>
HWY_INLINE void select_loop(const SelectArgs& args) {
  const auto* conditions = reinterpret_cast<const uint8_t*>(args.condition.data);
  const auto* if_true = reinterpret_cast<const T*>(args.if_true.data);
  const auto* if_false = reinterpret_cast<const T*>(args.if_false.data);
  const T first_true = *if_true;
  const T first_false = *if_false;
  auto* output = reinterpret_cast<T*>(args.output);
  const size_t count = args.count;
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    const T yes = kTrueRepeats ? first_true : if_true[i];
    const T no = kFalseRepeats ? first_false : if_false[i];
    // The compiler would turn a choice into a branch that loads only one of the two.
    const auto mask = static_cast<T>(-static_cast<T>(conditions[i] != 0));
    output[i] = static_cast<T>(no ^ ((yes ^ no) & mask));
  }
}

template <typename T>
void select(const SelectArgs& args) noexcept {
  if (args.condition.repeats) {
    const SelectOperand chosen =
        *args.condition.data != std::byte{0} ? args.if_true : args.if_false;
    const auto* from = reinterpret_cast<const T*>(chosen.data);
    auto* to = reinterpret_cast<T*>(args.output);
    if (chosen.repeats) {
      std::fill_n(to, args.count, *from);
    } else {
      std::memmove(to, from, args.count * sizeof(T));
    }
  } else if (args.if_true.repeats) {
    args.if_false.repeats ? select_loop<T, true, true>(args) : select_loop<T, true, false>(args);
  } else {
    args.if_false.repeats ? select_loop<T, false, true>(args) : select_loop<T, false, false>(args);
  }
}

}  // namespace

template <>
SelectKernels exported() {
  return {.by_size = {select<uint8_t>, select<uint16_t>, select<uint32_t>, select<uint64_t>}};
}

FERRULE_END_KERNELS
