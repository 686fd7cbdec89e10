// The memory that a caller has bound to an input or an output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ferrule/dtype.h"

namespace ferrule {

/// Whether kernels can use a caller's memory in place: it is aligned for its elements, and reading
/// the kReadSlack bytes after it cannot fault. False for bools, and under a sanitizer.
bool suits_kernels(std::span<const std::byte> memory, DType dtype) noexcept;

inline bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) noexcept {
  const std::less<> before;
  return before(a.data(), b.data() + b.size()) && before(b.data(), a.data() + a.size());
}

/// Bound memory by a small number. A change takes constant time, and allocates nothing once every
/// key has been used, so a caller can bind thousands of outputs for each run.
template <typename Byte>
class Bindings {
 public:
  struct Entry {
    size_t key;
    std::span<Byte> memory;
  };

  void set(size_t key, std::span<Byte> memory) {
    erase(key);
    if (key >= positions_.size()) positions_.resize(key + 1);
    positions_[key] = entries_.size();
    entries_.push_back({key, memory});
  }
  void erase(size_t key) noexcept {
    if (key >= positions_.size()) return;
    const size_t position = positions_[key];
    if (position >= entries_.size() || entries_[position].key != key) return;
    entries_[position] = entries_.back();
    positions_[entries_.back().key] = position;
    entries_.pop_back();
  }
  void clear() noexcept { entries_.clear(); }

  bool empty() const noexcept { return entries_.empty(); }
  auto begin() const noexcept { return entries_.begin(); }
  auto end() const noexcept { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
  /// By key. A position counts only if the entry there has that key.
  std::vector<size_t> positions_;
};

/// Keeps its working memory from one run to the next.
class OverlapFinder {
 public:
  /// The key of an output that shares a byte with an input or with another output.
  std::optional<size_t> find(const Bindings<const std::byte>& inputs,
                             const Bindings<std::byte>& outputs);

 private:
  struct Range {
    uint64_t begin = 0;
    uint64_t end = 0;
    std::optional<size_t> output;
  };

  std::vector<Range> ranges_;
};

}  // namespace ferrule
