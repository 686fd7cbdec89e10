#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "nnapi/operand.h"

namespace ferrule::compat::nnapi {

class Compiled;

enum class Access : uint8_t { read, write };

/// An input, which is read, or an output of a compilation.
struct MemoryRole {
  const Compiled* compiled;
  Access access;
  size_t index;

  friend bool operator==(const MemoryRole&, const MemoryRole&) = default;
};

/// A mapping of the caller's, or else memory for one tensor that was made from a descriptor.
struct Memory {
  std::shared_ptr<std::byte> data;
  size_t size = 0;
  bool is_readable = true;
  bool is_writable = true;

  std::optional<Operand> tensor;
  std::vector<MemoryRole> roles;
  /// False until such a tensor has been written.
  std::atomic<bool> has_value{true};

  /// Throws unless it lies within the memory, and may be used so.
  std::span<std::byte> part(size_t offset, size_t length, Access access) const;
};

struct MemoryHandle {
  /// Models and executions share it.
  std::shared_ptr<Memory> memory = std::make_shared<Memory>();
};

}  // namespace ferrule::compat::nnapi
