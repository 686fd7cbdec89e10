#include "runtime/bound_memory.h"

#include <algorithm>
#include <cstdint>

#include "base/aligned_buffer.h"
#include "platform/sanitizer.h"

namespace ferrule {
namespace {

constexpr uint64_t kSmallestPage = 4096;

uint64_t address_of(std::span<const std::byte> memory) noexcept {
  return reinterpret_cast<uintptr_t>(memory.data());
}

}  // namespace

bool suits_kernels(std::span<const std::byte> memory, DType dtype) noexcept {
  const uint64_t last = address_of(memory) + memory.size() - 1;
  // With Arm's memory tagging, a read past the end can fault even within a page. Bools are copied
  // because a caller's bytes may be other than 0 and 1.
  const bool is_tagged = last >> 56 != 0;
  return !platform::kChecksEachRead && !is_tagged && !memory.empty() && dtype != DType::boolean &&
         address_of(memory) % dtype_size(dtype) == 0 &&
         last / kSmallestPage == (last + kReadSlack) / kSmallestPage;
}

std::optional<size_t> OverlapFinder::find(const Bindings<const std::byte>& inputs,
                                          const Bindings<std::byte>& outputs) {
  if (outputs.empty()) return std::nullopt;
  ranges_.clear();
  const auto add = [this](std::span<const std::byte> memory, std::optional<size_t> output) {
    if (memory.empty()) return;
    ranges_.push_back({address_of(memory), address_of(memory) + memory.size(), output});
  };
  for (const auto& input : inputs) add(input.memory, std::nullopt);
  for (const auto& output : outputs) add(output.memory, output.key);
  std::ranges::sort(ranges_, {}, &Range::begin);
  // Inputs may overlap each other, so each range is compared with the one that reaches furthest.
  Range furthest;
  for (const Range& range : ranges_) {
    if (range.begin < furthest.end && (range.output || furthest.output)) {
      return range.output ? range.output : furthest.output;
    }
    if (range.end > furthest.end) furthest = range;
  }
  return std::nullopt;
}

}  // namespace ferrule
