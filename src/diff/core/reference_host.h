#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "runtime/execution_host.h"

namespace ferrule::verify {

/// Runs a model's subgraphs on the reference backend, and records the inputs of some calls, so that
/// each subgraph can be checked on realistic values.
class ReferenceHost final : public Host {
 public:
  struct Call {
    size_t graph = 0;
    std::vector<Tensor> inputs;
    Variables variables;
  };

  /// For the same model and limits as `candidate`. Empty `variables` are those of a first run.
  explicit ReferenceHost(const Compiler& candidate, Variables variables = {});

  void call(size_t graph, std::span<const Value> inputs, std::vector<Value>& outputs) override;
  Variables& variables() noexcept override { return session_.variables(); }
  std::shared_ptr<Tensor> allocate(const TensorInfo& info) override {
    return session_.allocate(info);
  }

  /// Returns and forgets calls 1, 2, 4, 8 and so on of each subgraph, up to a limit. The first call
  /// alone is not enough, since the first iteration of a loop often works on zeros.
  std::vector<Call> take_calls();

 private:
  ExecutionHost session_;
  std::map<size_t, size_t> counts_;
  std::vector<Call> calls_;
};

}  // namespace ferrule::verify
