#include "kernels/spatial/resize.h"
#include "kernels/core/quantized-inl.h"

FERRULE_BEGIN_KERNELS
namespace {

template <size_t kVectors>
HWY_INLINE void sum_channels(const SumPixelsArgs& args, const float* input, float* output,
                             size_t count) {
  // -0 is the only start that keeps the sign of a lone zero.
  const Floats nothing = hn::Set(kF32, args.taps.empty() ? 0.0F : -0.0F);
  Floats sums[kVectors];
  FERRULE_UNROLL
  for (Floats& sum : sums) sum = nothing;
  for (const auto [offset, weight] : args.taps) {
    FERRULE_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      sums[v] =
          hn::MulAdd(load_floats(input + offset + v * kLanes), hn::Set(kF32, weight), sums[v]);
  }
  FERRULE_UNROLL
  for (size_t v = 0; v < kVectors; ++v, output += kLanes) {
    if (HWY_UNLIKELY(args.accumulates)) {
      // A whole vector could reach into another thread's pixels.
      alignas(kVectorBytes) float before[kLanes] = {};
      std::copy_n(output, std::min(count, kLanes), before);
      sums[v] = hn::Add(sums[v], load_floats(before));
    }
    store_floats(sums[v], reinterpret_cast<std::byte*>(output), count);
  }
}

void sum_pixels(const SumPixelsArgs& shared_args) noexcept {
  const SumPixelsArgs args = shared_args;  // A copy, which stores to the output cannot alias.
  for (size_t row = 0; row < args.rows; ++row) {
    const float* const input = args.input + row * args.input_stride;
    float* const output = args.output + row * args.output_stride;
    size_t c = 0;
    for (; c + 4 * kLanes <= args.channels; c += 4 * kLanes)
      sum_channels<4>(args, input + c, output + c, kLanes);
    for (; c < args.channels; c += kLanes)
      sum_channels<1>(args, input + c, output + c, args.channels - c);
  }
}

HWY_INLINE Floats blend_floats(const void* first, const void* second, const Blend& blend) {
  return hn::MulAdd(load_floats(first), hn::Set(kF32, blend.first_weight),
                    hn::Mul(load_floats(second), hn::Set(kF32, blend.second_weight)));
}

void blend_pixels(const std::byte* row, const Blend* blends, size_t pixels, size_t channels,
                  float* output) noexcept {
  for (size_t x = 0; x < pixels; ++x, output += channels) {
    const Blend blend = blends[x];
    for (size_t c = 0; c < channels; c += kLanes) {
      const std::byte* const from = row + c * sizeof(float);
      // What spills past this pixel is overwritten by the next.
      store_floats(blend_floats(from + blend.first, from + blend.second, blend), output + c);
    }
  }
}

void blend_rows_f32(const float* first, const float* second, const Blend& shared_blend,
                    size_t count, std::byte* output) noexcept {
  const Blend blend = shared_blend;
  for (size_t i = 0; i < count; i += kLanes) {
    // An enlarged image is mostly written to memory that no cache holds.
    prefetch(reinterpret_cast<uintptr_t>(output) + i * sizeof(float) + 2048);
    store_floats(blend_floats(first + i, second + i, blend), output + i * sizeof(float), count - i);
  }
}

void blend_rows_i8(const float* first, const float* second, const Blend& blend, size_t count,
                   std::byte* output) noexcept {
  const ByteWriter writer({.flip = 0x80, .zero_point = 128});
  const Ints first_weight = hn::Set(kI32, static_cast<int32_t>(blend.first_weight));
  const Ints second_weight = hn::Set(kI32, static_cast<int32_t>(blend.second_weight));
  for (size_t i = 0; i < count; i += 4 * kLanes) {
    Ints steps[4];
    FERRULE_UNROLL
    for (size_t v = 0; v < 4; ++v) {
      const size_t at = std::min(i + v * kLanes, count - 1);
      const Ints sum = hn::Add(hn::Mul(nearest_ints(load_floats(first + at)), first_weight),
                               hn::Mul(nearest_ints(load_floats(second + at)), second_weight));
      const Ints nudge = hn::Add(hn::Set(kI32, 1 << 19), hn::ShiftRight<31>(sum));
      steps[v] = hn::ShiftRight<20>(hn::Add(sum, nudge));
    }
    store_bytes(steps, writer, output + i, count - i);
  }
}

void blend_corners_u8(const std::byte* top, const std::byte* bottom, const Blend* columns,
                      size_t pixels, size_t channels, int32_t* steps, std::byte* output) noexcept {
  for (size_t x = 0; x < pixels; ++x) {
    const Blend blend = columns[x];
    const Floats left = hn::Set(kF32, blend.first_weight);
    const Floats right = hn::Set(kF32, blend.second_weight);
    for (size_t c = 0; c < channels; c += kLanes) {
      const auto corner = [c](const std::byte* pixel, Floats weight) {
        return hn::Mul(load_floats(pixel + c * sizeof(float)), weight);
      };
      Floats sum = hn::Add(corner(top + blend.first, left), corner(bottom + blend.first, left));
      sum = hn::Add(sum, corner(top + blend.second, right));
      sum = hn::Add(sum, corner(bottom + blend.second, right));
      // What spills past this pixel is overwritten by the next.
      store_ints(hn::ConvertTo(kI32, hn::Add(sum, hn::Set(kF32, 0.5F))), steps + x * channels + c);
    }
  }
  narrow_steps(steps, pixels * channels, ByteWriter({}), output);
}

}  // namespace

template <>
ResizeKernels exported() {
  return {.sum_pixels = sum_pixels,
          .blend_pixels = blend_pixels,
          .blend_rows_f32 = blend_rows_f32,
          .blend_rows_i8 = blend_rows_i8,
          .blend_corners_u8 = blend_corners_u8};
}

FERRULE_END_KERNELS
