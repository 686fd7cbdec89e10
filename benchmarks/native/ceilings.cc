// Prints, as JSON, the most that one core of this machine can do: float32 and exact 8-bit
// arithmetic with the instructions of the best GEMM, and reading memory that the caches do not
// hold.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "base/aligned_buffer.h"
#include "kernels/core/dispatch.h"
#include "kernels/gemm/gemm.h"
#include "kernels/spatial/pool.h"

namespace {

namespace kernels = ferrule::kernels;

/// The best rate, in billions a second, of `work`, which returns how much it did.
template <typename Work>
double best_rate(int trials, const Work& work) {
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    const auto amount = static_cast<double>(work());
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, amount / time.count());
  }
  return best;
}

double memory_rate(const kernels::PoolKernels& pools) {
  constexpr size_t kBytes = size_t{512} << 20;
  constexpr ptrdiff_t kRowBytes = 128;
  constexpr ptrdiff_t kRows = kBytes / kRowBytes;
  ferrule::AlignedBuffer memory(kBytes);
  ferrule::AlignedBuffer sums(kRowBytes);
  std::fill_n(memory.data(), kBytes,
              std::byte{0x3F});  // Untouched pages would all be the same one.
  kernels::PoolArgs args;
  args.input = {memory.data(), kRowBytes};
  args.output = {sums.data()};
  args.y = {1, 1};
  args.x = {kRows, 1, kRows};
  args.channels = kRowBytes / sizeof(float);
  return best_rate(5, [&] {
    pools.sum_f32(args);
    return kBytes;
  });
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  constexpr size_t kRounds = 500'000;
  const kernels::Isa isa = kernels::supported_isas().back();
  const auto& floats = kernels::get<kernels::FloatGemmKernels>(isa);
  const auto& integers = kernels::get<kernels::IntegerGemmKernels>(isa);
  fmt::print(
      R"({{"isa": "{}", "float_gflops": {:.1f}, "int8_gops": {:.1f}, "memory_gb_per_s": {:.1f}}})"
      "\n",
      to_string(isa), best_rate(200, [&] { return 2 * floats.saturate(kRounds); }),
      best_rate(200, [&] { return 2 * integers.saturate(kRounds); }),
      memory_rate(kernels::get<kernels::PoolKernels>(isa)));
}
