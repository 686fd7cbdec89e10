// What a step asks of the device, before its tensors have places.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/vulkan/device/shaders.h"
#include "backends/vulkan/shaders/parameters.h"

namespace ferrule::vulkan {

struct Constant;

/// What a shader reads or writes. The default is an input that it does not use.
struct Operand {
  /// A TensorId, or a number beyond the graph's tensors for a temporary. Negative for a constant or
  /// an unused input.
  int64_t value = -1;
  int64_t elements = 0;
  /// The format that the shader writes, or that the host or `constant` holds: any of those in
  /// shaders/parameters.h but kRoundedWord.
  int format = kWord;
  std::shared_ptr<const Constant> constant;

  bool is_computed() const noexcept { return value >= 0; }
};

constexpr size_t element_size(int format) noexcept {
  if (format == kHalf || format == kShort) return 2;
  if (format == kLong) return 8;
  return format == kSignedByte || format == kUnsignedByte ? 1 : 4;
}

/// One run of a shader.
struct Dispatch {
  /// Its `halves` takes effect only where a and b turn out to be stored as halves.
  Shader shader;
  /// The shader's own specialisation constants.
  std::vector<int32_t> options;
  /// The result, then the inputs a, b, c and d.
  std::array<Operand, 5> operands;
  std::vector<std::byte> parameters;
  /// With none, it is only compiled, for the other shapes that will need it.
  int64_t groups = 0;
  /// About how many quads each invocation loads and works on.
  int64_t turns = 1;
};

/// For Dispatch::options.
constexpr int32_t flag(bool value) noexcept { return value ? 1 : 0; }

/// For Dispatch::parameters: the bytes of one of the structs of shaders/parameters.h.
template <typename Parameters>
std::vector<std::byte> parameter_bytes(const Parameters& parameters) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(&parameters, 1));
  return {bytes.begin(), bytes.end()};
}

/// The number of work groups that gives each of `items` one invocation.
constexpr int64_t groups_for(int64_t items) noexcept {
  return (items + kGroupSize - 1) / kGroupSize;
}

/// What shaders/fault.glsl writes.
struct FaultRecord {
  int64_t value;
  uint32_t is_set;
};

/// A way in which data can make an operator fail.
struct Fault {
  /// The temporary that holds its FaultRecord.
  Operand record;
  /// As in Status.
  const char* problem;
  int source_op;
};

/// The dispatches of one step.
struct Work {
  std::vector<Dispatch> dispatches;
  /// In the order of Step::inputs and Step::outputs.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<Fault> faults;
  /// Set in place of dispatches when the one output is the one input under another shape.
  bool is_alias = false;
};

/// Steps that run together, and the tensors that come from the host and go back to it.
struct Batch {
  std::vector<std::shared_ptr<const Work>> parts;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  bool share_memory = true;
};

}  // namespace ferrule::vulkan
