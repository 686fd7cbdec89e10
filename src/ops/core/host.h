// What an op type needs to call subgraphs, keep state or run a user's code. Such an op type has
//
//   void run(HostContext&) const;
//
// in place of evaluate(). It sets its outputs to whole tensors, and may allocate and throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ops/core/context.h"

namespace ferrule {

/// A tensor that can be handed on without a copy. One that has no owner is a view of memory that is
/// valid only during the step. Its bytes are followed by kReadSlack readable ones.
using Value = std::shared_ptr<const Tensor>;

inline Value view_of(const Tensor* tensor) noexcept { return {Value(), tensor}; }
inline bool is_view(const Value& value) noexcept { return value.use_count() == 0; }

/// What decides the numbers of a run's random operators.
struct RandomState {
  uint64_t seed = 0;
  /// How many runs of the program began before this one.
  uint64_t run = 0;
  /// By RandomKey::site, how often it has drawn in this run.
  std::map<uint64_t, uint64_t> draws;
};

/// What a model keeps from one run to the next.
struct Variables {
  struct Slot {
    std::string name;
    /// Null until the model assigns it.
    std::shared_ptr<Tensor> value;
  };
  std::vector<Slot> slots;
  /// The subgraphs that CALL_ONCE has run.
  std::set<size_t> initialized;
  RandomState random;
};

class Host {
 public:
  Host() = default;
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host() = default;

  /// Runs one of the module's subgraphs, and sets `outputs`. Once the caller lets go of those, a
  /// later call reuses their memory.
  virtual void call(size_t graph, std::span<const Value> inputs, std::vector<Value>& outputs) = 0;
  virtual Variables& variables() noexcept = 0;
  /// A tensor of zeros, which counts against the limit on memory for as long as it lives.
  virtual std::shared_ptr<Tensor> allocate(const TensorInfo& info) = 0;
};

struct HostContext {
  Host& host;
  /// Null for an input that is left out.
  std::span<const Value> inputs;
  /// To be set. The caller checks their types and shapes.
  std::span<Value> outputs;
};

}  // namespace ferrule
