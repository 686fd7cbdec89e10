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
  /// A TensorId, or a number beyond those for a temporary. Negative for the other kinds.
  int64_t value = -1;
  int64_t elements = 0;
  /// How it is written, or how the host or `constant` holds it: kWord, kHalf or a kind of byte.
  int format = kWord;
  std::shared_ptr<const Constant> constant;

  bool is_computed() const noexcept { return value >= 0; }
};

constexpr size_t element_size(int format) noexcept {
  if (format == kHalf) return 2;
  return format == kSignedByte || format == kUnsignedByte ? 1 : 4;
}

struct Dispatch {
  Shader shader;
  bool quantized = false;
  /// The shader's own specialisation constants.
  std::vector<int32_t> options;
  /// The result, then the inputs a, b and c.
  std::array<Operand, 4> operands;
  std::vector<std::byte> parameters;
  int64_t groups = 0;
};

/// For Dispatch::options.
constexpr int32_t flag(bool value) noexcept { return value ? 1 : 0; }

/// For Dispatch::parameters: one of the blocks of shaders/parameters.h.
template <typename Block>
std::vector<std::byte> block_bytes(const Block& block) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(&block, 1));
  return {bytes.begin(), bytes.end()};
}

/// The groups that give each of `items` an invocation.
constexpr int64_t groups_for(int64_t items) noexcept {
  return (items + kGroupSize - 1) / kGroupSize;
}

struct Work {
  std::vector<Dispatch> dispatches;
  /// In the order of Step::inputs and Step::outputs.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// Set in place of dispatches when the one output is the one input under another shape.
  bool renames = false;
};

/// Steps that run as one submission, and the tensors that come from the host and go back to it.
struct Batch {
  std::vector<std::shared_ptr<const Work>> parts;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  bool share_memory = true;
};

}  // namespace ferrule::vulkan
