#include "kernels/attention/byte_softmax.h"

#include "kernels/core/quantized-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

void exponentiate(const ByteSoftmaxArgs& shared_args) noexcept {
  const ByteSoftmaxArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  const Ints flip = hn::Set(kI32, args.flip);
  const size_t last = (args.length - 1) / kLanes * kLanes;
  const auto present = hn::FirstN(kI32, args.length - last);
  for (size_t row = 0; row < args.count; ++row) {
    const std::byte* const input = args.input + row * args.length;
    const auto values = [&](size_t i) { return hn::Xor(load_bytes(input + i), flip); };
    const Ints tail = hn::IfThenElseZero(present, values(last));
    Ints largest = tail;
    for (size_t i = 0; i < last; i += kLanes) largest = hn::Max(largest, values(i));
    largest = hn::MaxOfLanes(kI32, largest);
    // Returns the exponentials in Q12.19.
    const auto look_up = [&](Ints bytes, size_t i) {
      const Ints exponentials = hn::GatherIndex(kI32, args.table, hn::Sub(largest, bytes));
      store_ints(exponentials, args.exponentials + row * args.length + i);
      return hn::ShiftRight<1>(hn::Add(hn::ShiftRight<11>(exponentials), hn::Set(kI32, 1)));
    };
    Ints total = hn::Zero(kI32);
    for (size_t i = 0; i < last; i += kLanes) total = hn::Add(total, look_up(values(i), i));
    total = hn::Add(total, hn::IfThenElseZero(present, look_up(tail, last)));
    args.rows[row].total = hn::GetLane(hn::SumOfLanes(kI32, total));
  }
}

/// Both roundings are one addend, since no factor is negative.
HWY_INLINE Ints shares_of(Ints exponentials, const SoftmaxRow& row) {
  const uint64_t addend = (uint64_t{1} << 30) + (uint64_t{1} << (30 + row.shift));
#if HWY_TARGET == HWY_SCALAR
  const auto product = static_cast<uint64_t>(int64_t{exponentials.raw} * row.reciprocal);
  const Ints high(static_cast<int32_t>((product + addend) >> 32));
#else
  const hn::ScalableTag<uint64_t> wide;
  const auto times_reciprocal = [&](Ints even) {
    const auto products = hn::BitCast(wide, multiply_even(even, hn::Set(kI32, row.reciprocal)));
    return hn::BitCast(kI32, hn::Add(products, hn::Set(wide, addend)));
  };
  const Ints odd = hn::BitCast(kI32, hn::ShiftRight<32>(hn::BitCast(wide, exponentials)));
  const Ints high = high_halves(times_reciprocal(exponentials), times_reciprocal(odd));
#endif
  return hn::ShiftRightSame(high, row.shift - 1);
}

void normalize(const ByteSoftmaxArgs& shared_args) noexcept {
  const ByteSoftmaxArgs args = shared_args;
  for (size_t row = 0; row < args.count; ++row) {
    const SoftmaxRow factors = args.rows[row];
    int32_t* const values = args.exponentials + row * args.length;
    for (size_t i = 0; i < args.length; i += kLanes) {
      store_floats(hn::BitCast(kF32, shares_of(load_ints(values + i), factors)),
                   reinterpret_cast<std::byte*>(values + i), args.length - i);
    }
  }
  narrow_steps(args.exponentials, args.count * args.length, ByteWriter({.flip = args.flip}),
               args.output);
}

}  // namespace

template <>
ByteSoftmaxKernels exported() {
  return {exponentiate, normalize};
}

FERRULE_END_KERNELS
