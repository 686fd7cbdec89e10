#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace ferrule {

/// Counts the bytes that are in use against a limit, before they are allocated.
class MemoryAccount {
  using Counter = std::atomic<size_t>;
  struct Refund {
    std::shared_ptr<Counter> owner;
    size_t bytes;

    void operator()(Counter* used) const noexcept { *used -= bytes; }
  };

 public:
  /// Returns its bytes to the account when it is destroyed. It may outlive the account.
  using Charge = std::unique_ptr<Counter, Refund>;

  /// A `limit` of 0 means no limit.
  explicit MemoryAccount(size_t limit);

  bool has_limit() const noexcept { return limit_ != 0; }
  /// Throws `over_limit` when there is no room.
  Charge charge(size_t bytes) const;

 private:
  size_t limit_;
  std::shared_ptr<Counter> used_;
};

}  // namespace ferrule
