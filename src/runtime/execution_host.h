#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/memory_account.h"
#include "compiler/compiler.h"
#include "ops/core/host.h"

namespace ferrule {

class SubgraphRunner;

/// What the plans of one execution have in common: variables, subgraphs, limits and cancelling.
class ExecutionHost final : public Host {
 public:
  explicit ExecutionHost(std::shared_ptr<Compiler> compiler);
  ~ExecutionHost() override;

  Compiler& compiler() const noexcept { return *compiler_; }
  const MemoryAccount& memory() const noexcept { return memory_; }

  std::vector<Value> call(size_t graph, std::span<const Value> inputs) override;
  Variables& variables() noexcept override { return *variables_; }
  std::shared_ptr<Tensor> allocate(const TensorInfo& info) override;

  /// Call before each run.
  void start_run();
  void reset_variables();
  void share_variables(const ExecutionHost& other);

  void cancel() noexcept { cancelled_.store(true, std::memory_order_relaxed); }
  /// Throws, once, after cancel().
  void check_cancelled() {
    if (cancelled_.load(std::memory_order_relaxed)) throw_cancelled();
  }

 private:
  [[noreturn]] void throw_cancelled();

  std::shared_ptr<Compiler> compiler_;
  MemoryAccount memory_;
  std::shared_ptr<Variables> variables_;
  std::map<size_t, std::unique_ptr<SubgraphRunner>> callees_;
  int64_t calls_ = 0;
  std::atomic<bool> cancelled_{false};
};

}  // namespace ferrule
