#include "backends/vulkan/device/constants.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/file.h"

namespace ferrule::vulkan {
namespace {

// A device may allow only 4096 allocations. Each is twice the last, so a small model wastes little.
constexpr size_t kFirstAllocation = size_t{256} << 10;
constexpr size_t kLargestAllocation = size_t{16} << 20;

}  // namespace

std::shared_ptr<const Constant> ConstantStore::get(const Tensors& sources, std::string layout,
                                                   const std::function<Packed()>& pack) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() > 2 * entries_after_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    entries_after_sweep_ = entries_.size();
  }
  for (const ConstantValue& source : sources) source.append_key(layout);
  std::weak_ptr<const Constant>& entry = entries_[layout];
  if (auto found = entry.lock()) return found;

  const Packed packed = pack();
  auto constant = std::make_shared<Constant>(upload(packed.bytes));
  constant->has_halves = packed.has_halves;
  constant->sources = sources;
  entry = constant;
  std::ranges::for_each(sources, &ConstantValue::unpin);
  return constant;
}

Constant ConstantStore::upload(std::span<const std::byte> bytes) {
  Constant constant{.buffer = open_.lock(), .size = round_up(bytes.size(), kBindingAlignment)};
  if (constant.buffer && open_used_ + constant.size <= constant.buffer->size()) {
    constant.offset = open_used_;
    open_used_ += constant.size;
  } else {
    const size_t usual = constant.buffer ? std::min(2 * constant.buffer->size(), kLargestAllocation)
                                         : kFirstAllocation;
    // A large constant gets its own allocation, which bounds the space wasted in the shared ones.
    const bool alone = constant.size > kLargestAllocation / 8;
    constant.buffer = std::make_shared<Buffer>(
        device_, alone ? constant.size : std::max(usual, constant.size), Buffer::Use::constants);
    if (!alone) {
      open_ = constant.buffer;
      open_used_ = constant.size;
    }
  }
  constant.buffer->write(constant.offset, bytes);
  return constant;
}

}  // namespace ferrule::vulkan
