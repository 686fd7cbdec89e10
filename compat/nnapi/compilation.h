#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "ferrule/execution.h"
#include "nnapi/model.h"

namespace ferrule::compat::nnapi {

/// A network's program for one set of input shapes.
class ShapedProgram {
 public:
  ShapedProgram(Program program, std::vector<size_t> inputs)
      : program_(std::move(program)), inputs_(std::move(inputs)) {}

  const Program& program() const noexcept { return program_; }
  /// For each of the program's inputs, its position among the network's.
  const std::vector<size_t>& inputs() const noexcept { return inputs_; }

  /// A client makes a new NNAPI execution for each call, and should not pay for a new arena.
  Execution take_execution();
  void give_back(Execution execution);

 private:
  Program program_;
  std::vector<size_t> inputs_;
  std::mutex mutex_;
  std::vector<Execution> idle_;
};

/// What a finished compilation holds. Safe to use from several threads.
class Compiled {
 public:
  /// Compiles now if the inputs' shapes are known.
  Compiled(std::shared_ptr<const Network> network, CompileOptions options, bool has_one_device);

  const Network& network() const noexcept { return *network_; }
  bool has_one_device() const noexcept { return has_one_device_; }
  /// `inputs` are the network's, each with a known shape or else omitted.
  std::shared_ptr<ShapedProgram> program_for(std::span<const Operand> inputs);

 private:
  /// By input, its dimensions; nothing if it is omitted.
  using Key = std::vector<std::optional<std::vector<uint32_t>>>;

  std::shared_ptr<ShapedProgram> resize_latest(const Key& key) const;
  std::shared_ptr<ShapedProgram> compile(std::span<const Operand> inputs) const;

  std::shared_ptr<const Network> network_;
  CompileOptions options_;
  bool has_one_device_;
  std::mutex mutex_;
  /// The latest is first.
  std::deque<std::pair<Key, std::shared_ptr<ShapedProgram>>> programs_;
};

struct CompilationHandle {
  std::shared_ptr<const Network> network;
  CompileOptions options;
  /// Whether the caller has named exactly one, which timing and time limits require.
  bool has_one_device = false;
  /// Also after it has failed to compile.
  bool is_finished = false;
  std::shared_ptr<Compiled> compiled;

  CompilationHandle& unfinished() {
    expect(!is_finished, "the compilation is already finished", kBadState);
    return *this;
  }
  const std::shared_ptr<Compiled>& finished() const {
    expect(compiled != nullptr, "the compilation is not finished", kBadState);
    return compiled;
  }
};

/// Whether Ferrule can run it. Shapes that only an execution gives are not checked.
bool is_supported(const Network& network, const Operation& operation);

}  // namespace ferrule::compat::nnapi
