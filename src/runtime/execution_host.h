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

class GraphRunner;

/// The state that all plans of one execution share: its variables, the runners of its subgraphs,
/// its limits on memory and iterations, and the cancel flag. Ops that no backend can run, such as
/// While, reach this state through the Host interface.
class ExecutionHost final : public Host {
 public:
  explicit ExecutionHost(std::shared_ptr<Compiler> compiler);
  ~ExecutionHost() override;

  Compiler& compiler() const noexcept { return *compiler_; }
  const MemoryAccount& memory() const noexcept { return memory_; }

  void call(size_t graph, std::span<const Value> inputs, std::vector<Value>& outputs) override;
  Variables& variables() noexcept override { return *variables_; }
  std::shared_ptr<Tensor> allocate(const TensorInfo& info) override;

  /// Call before each run. Restarts the count of iterations, and gives new variables their initial
  /// values.
  void start_run();
  /// Gives random operators the numbers of a new run.
  void start_draws();
  /// Makes every run draw the same numbers, as every other host does that `diff` uses.
  void repeat_draws() noexcept { repeats_draws_ = true; }
  bool has_started_draws() const noexcept { return has_started_draws_; }
  /// Frees the memory in which subgraphs run.
  void release_memory() noexcept;
  void reset_variables();
  void share_variables(const ExecutionHost& other);

  void cancel() noexcept { cancelled_.store(true, std::memory_order_relaxed); }
  /// Throws `cancelled` if cancel() was called, and clears the flag.
  void check_cancelled() {
    if (cancelled_.load(std::memory_order_relaxed)) throw_cancelled();
  }

 private:
  [[noreturn]] void throw_cancelled();

  std::shared_ptr<Compiler> compiler_;
  MemoryAccount memory_;
  std::shared_ptr<Variables> variables_;
  /// By graph number, made on the first call.
  std::map<size_t, std::unique_ptr<GraphRunner>> subgraphs_;
  /// The subgraph calls in this run, for CompileOptions::max_iterations.
  int64_t calls_ = 0;
  bool repeats_draws_ = false;
  bool has_started_draws_ = false;
  std::atomic<bool> cancelled_{false};
};

}  // namespace ferrule
