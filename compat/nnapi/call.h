#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "nnapi/compilation.h"
#include "nnapi/memory.h"

namespace ferrule::compat::nnapi {

/// What NNAPI calls an execution: the arguments of one call, and how it went.
class Call {
 public:
  explicit Call(std::shared_ptr<Compiled> compiled);

  const std::shared_ptr<Compiled>& compiled() const noexcept { return compiled_; }

  /// Sets an input, which is read, or an output. Empty `bytes` omit it. `memory` holds them, or is
  /// null.
  void set_argument(Access access, int32_t index, const OperandType* type,
                    std::span<std::byte> bytes, std::shared_ptr<Memory> memory);
  void expect_unstarted() const {
    expect(stage_ == Stage::prepared, "the execution has been started", kBadState);
  }
  void measure(bool is_wanted) noexcept { is_measured_ = is_wanted; }
  bool has_known_output_shapes() const;

  /// Throws unless it is ready. Afterwards one of the next two must follow, on any thread.
  void start();
  void compute();
  void abandon() noexcept { stage_ = Stage::failed; }

  /// Throws unless the call has ended, with results or with too little room for them.
  const std::vector<uint32_t>& output_dimensions(int32_t index) const;
  bool output_fits(int32_t index) const { return item_at(outputs_, index).fits; }
  /// The largest number if it was not measured.
  uint64_t nanoseconds() const;

 private:
  enum class Stage : uint8_t { prepared, started, failed, computed };

  struct Argument {
    Operand operand;
    bool is_set = false;
    std::span<std::byte> bytes;
    std::shared_ptr<Memory> memory;
    bool fits = true;
  };

  void run();
  static void store(const Tensor& result, Argument& output);

  std::shared_ptr<Compiled> compiled_;
  std::vector<Argument> inputs_;
  std::vector<Argument> outputs_;
  std::atomic<Stage> stage_{Stage::prepared};
  bool is_measured_ = false;
  uint64_t nanoseconds_ = UINT64_MAX;
};

}  // namespace ferrule::compat::nnapi
