// Finding the best packing is NP-hard. Placing the blocks one by one, each in the lowest gap that
// holds it, comes close on neural networks. The best order depends on the network, so a few orders
// are tried. That takes time for each pair of blocks that are in use together, so where there are
// very many pairs, the blocks are placed in one sweep over the steps.
#include "base/arena.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "base/aligned_buffer.h"
#include "base/arithmetic.h"
#include "base/interrupt.h"

namespace ferrule {
namespace {

size_t padded_size(const ArenaBlock& block) { return round_up(block.size, kAlignment); }

size_t step_count(std::span<const ArenaBlock> blocks) {
  size_t count = 0;
  for (const ArenaBlock& block : blocks) count = std::max(count, block.last + 1);
  return count;
}

/// For each step, the sum of `size_of` over the blocks in use.
template <typename SizeOf>
std::vector<size_t> load_by_step(std::span<const ArenaBlock> blocks, SizeOf size_of) {
  std::vector<size_t> load(step_count(blocks) + 1);
  for (const ArenaBlock& block : blocks) {
    load[block.first] += size_of(block);
    load[block.last + 1] -= size_of(block);
  }
  std::partial_sum(load.begin(), load.end(), load.begin());
  return load;
}

/// Finds the blocks whose lifetimes overlap a given block's, in time that grows with their number
/// and not with the length of the network. It is an interval tree over the blocks, sorted by first
/// step.
class LifetimeIndex {
 public:
  explicit LifetimeIndex(std::span<const ArenaBlock> blocks)
      : blocks_(blocks), by_first_(blocks.size()), latest_(blocks.size()) {
    std::iota(by_first_.begin(), by_first_.end(), 0);
    std::ranges::stable_sort(by_first_, {}, [&](size_t i) { return blocks[i].first; });
    build(0, blocks.size());
  }

  template <typename Visit>
  void for_each_overlapping(const ArenaBlock& block, const Visit& visit) const {
    search(0, by_first_.size(), block, visit);
  }

 private:
  size_t build(size_t begin, size_t end) {
    if (begin == end) return 0;
    const size_t middle = std::midpoint(begin, end - 1);
    return latest_[middle] = std::max(
               {blocks_[by_first_[middle]].last, build(begin, middle), build(middle + 1, end)});
  }

  template <typename Visit>
  void search(size_t begin, size_t end, const ArenaBlock& block, const Visit& visit) const {
    if (begin == end) return;
    const size_t middle = std::midpoint(begin, end - 1);
    if (latest_[middle] < block.first) return;
    search(begin, middle, block, visit);
    const ArenaBlock& other = blocks_[by_first_[middle]];
    if (other.first > block.last) return;
    if (other.last >= block.first) visit(by_first_[middle]);
    search(middle + 1, end, block, visit);
  }

  std::span<const ArenaBlock> blocks_;
  std::vector<size_t> by_first_;
  /// At the middle of each subtree's range, the last step of any block in that range.
  std::vector<size_t> latest_;
};

struct Packing {
  std::vector<size_t> offsets;
  size_t size = 0;
};

/// The offsets [first, second).
using ByteRange = std::pair<size_t, size_t>;

size_t lowest_gap(std::vector<ByteRange>& taken, size_t size) {
  std::ranges::sort(taken);
  size_t offset = 0;
  for (const auto& [begin, end] : taken) {
    if (offset + size <= begin) break;
    offset = std::max(offset, end);
  }
  return offset;
}

/// Places the blocks in `order`. With a non-zero `ceiling`, a block that cannot start at 0 ends at
/// the ceiling if there is room. A chain of blocks then alternates between the arena's two ends,
/// and leaves no holes.
Packing pack(std::span<const ArenaBlock> blocks, const LifetimeIndex& index,
             std::span<const size_t> order, size_t ceiling) {
  constexpr size_t kUnplaced = SIZE_MAX;
  Packing packing{std::vector<size_t>(blocks.size(), kUnplaced)};
  std::vector<ByteRange> taken;
  for (const size_t i : order) {
    check_interrupt();
    taken.clear();
    size_t top = 0;
    index.for_each_overlapping(blocks[i], [&](size_t other) {
      const size_t offset = packing.offsets[other];
      if (offset == kUnplaced) return;
      top = std::max(top, taken.emplace_back(offset, offset + padded_size(blocks[other])).second);
    });
    const size_t size = padded_size(blocks[i]);
    size_t offset = lowest_gap(taken, size);
    if (offset > 0 && top + size <= ceiling) offset = ceiling - size;
    packing.offsets[i] = offset;
    packing.size = std::max(packing.size, add_sizes(offset, size));
  }
  return packing;
}

/// The free parts of an arena that grows on demand.
class FreeList {
 public:
  /// Takes the start of the smallest gap that is large enough, or else extends the arena.
  size_t take(size_t size) {
    const auto gap = by_size_.lower_bound({size, 0});
    if (gap == by_size_.end()) {
      const size_t offset = remove_gap_before(end_);
      end_ = add_sizes(offset, size);
      return offset;
    }
    const auto [length, offset] = *gap;
    remove(offset);
    add(offset + size, length - size);
    return offset;
  }

  void give_back(size_t offset, size_t size) {
    const size_t end =
        offset + size + (by_offset_.contains(offset + size) ? remove(offset + size) : 0);
    const size_t begin = remove_gap_before(offset);
    add(begin, end - begin);
  }

  size_t end() const { return end_; }

 private:
  void add(size_t offset, size_t length) {
    if (length == 0) return;
    by_offset_[offset] = length;
    by_size_.insert({length, offset});
  }

  /// Returns the gap's length.
  size_t remove(size_t offset) {
    const size_t length = by_offset_.extract(offset).mapped();
    by_size_.erase({length, offset});
    return length;
  }

  /// Returns where the gap that ends at `offset` began, or `offset` if there is none.
  size_t remove_gap_before(size_t offset) {
    const auto next = by_offset_.lower_bound(offset);
    if (next == by_offset_.begin()) return offset;
    const auto [begin, length] = *std::prev(next);
    return begin + length == offset ? offset - remove(begin) : offset;
  }

  std::map<size_t, size_t> by_offset_;
  /// Each gap's length and offset.
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

template <typename Key>
std::vector<size_t> descending_by(std::span<const ArenaBlock> blocks, Key key) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return key(blocks[i]); });
  return order;
}

/// Allocates each block at its first step and frees it after its last, as a heap would.
size_t sweep(std::span<ArenaBlock> blocks) {
  const std::vector<size_t> by_last =
      descending_by(blocks, [](const ArenaBlock& b) { return SIZE_MAX - b.last; });
  auto expiring = by_last.begin();
  FreeList free;
  for (const size_t i :
       descending_by(blocks, [](const ArenaBlock& b) { return SIZE_MAX - b.first; })) {
    for (; blocks[*expiring].last < blocks[i].first; ++expiring) {
      const ArenaBlock& done = blocks[*expiring];
      if (done.size > 0) free.give_back(done.offset, padded_size(done));
    }
    blocks[i].offset = blocks[i].size > 0 ? free.take(padded_size(blocks[i])) : 0;
  }
  return free.end();
}

/// Whether pack() would take more than about a tenth of a second, and more than linear time.
bool has_many_overlaps(std::span<const ArenaBlock> blocks) {
  constexpr size_t kPairs = 250'000;
  constexpr size_t kPairsPerBlock = 32;
  const std::vector<size_t> in_use = load_by_step(blocks, [](const ArenaBlock&) { return 1U; });
  size_t pairs = 0;
  for (const ArenaBlock& block : blocks) pairs += in_use[block.first];
  return pairs > kPairs + kPairsPerBlock * blocks.size();
}

}  // namespace

size_t peak_live_bytes(std::span<const ArenaBlock> blocks) {
  return std::ranges::max(load_by_step(blocks, [](const ArenaBlock& b) { return b.size; }));
}

size_t assign_offsets(std::span<ArenaBlock> blocks) {
  if (has_many_overlaps(blocks)) return sweep(blocks);
  const std::vector<size_t> load = load_by_step(blocks, padded_size);
  const size_t lower_bound = std::ranges::max(load);
  const auto peak_step = static_cast<size_t>(std::ranges::max_element(load) - load.begin());
  const auto nearness_to_peak = [peak_step](const ArenaBlock& b) {
    const size_t nearest = std::clamp(peak_step, b.first, b.last);
    return std::pair(SIZE_MAX - (std::max(nearest, peak_step) - std::min(nearest, peak_step)),
                     b.size);
  };
  const LifetimeIndex index(blocks);
  const std::array orders = {
      descending_by(blocks, padded_size),
      descending_by(blocks, nearness_to_peak),
      descending_by(blocks, [](const ArenaBlock& b) { return b.last; }),
      descending_by(blocks, [](const ArenaBlock& b) { return SIZE_MAX - b.first; }),
      descending_by(blocks, [](const ArenaBlock& b) { return b.last - b.first; }),
  };
  Packing best{.size = SIZE_MAX};
  for (const std::vector<size_t>& order : orders) {
    for (const size_t ceiling : {size_t{0}, lower_bound}) {
      if (best.size == lower_bound) break;
      Packing packing = pack(blocks, index, order, ceiling);
      if (packing.size < best.size) best = std::move(packing);
    }
  }
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i].offset = best.offsets[i];
  return best.size;
}

}  // namespace ferrule
