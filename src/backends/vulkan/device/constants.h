#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backends/vulkan/device/buffer.h"
#include "graph/constant_value.h"

namespace ferrule::vulkan {

using Tensors = std::vector<ConstantValue>;

/// Bytes on the device that no run changes.
struct Constant {
  std::shared_ptr<const Buffer> buffer;
  size_t offset = 0;
  size_t size = 0;
  /// For a filter, whether packing has made halves of it.
  bool has_halves = false;
  /// The tensors that the bytes were packed from. Their addresses are the store's key, so they are
  /// kept alive to prevent reuse.
  Tensors sources;
};

struct Packed {
  std::vector<std::byte> bytes;
  bool has_halves = false;
};

/// Puts constants on the device, many to an allocation, and lets the plans of one program share
/// them. A constant lives as long as a plan uses it. Safe to use from several threads.
class ConstantStore {
 public:
  explicit ConstantStore(const Device& device) : device_(device) {}

  /// The packed form of `sources`, some of which may be null. `layout` is the rest of the key, and
  /// must describe the packing completely. Calls `pack` only if that form is not on the device yet.
  std::shared_ptr<const Constant> get(const Tensors& sources, std::string layout,
                                      const std::function<Packed()>& pack);

 private:
  Constant upload(std::span<const std::byte> bytes);

  const Device& device_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Constant>> entries_;
  size_t entries_after_sweep_ = 0;
  /// The allocation that is being filled.
  std::weak_ptr<const Buffer> open_;
  size_t open_used_ = 0;
};

/// For a `pack` function.
template <typename T>
std::vector<std::byte> bytes_of(const std::vector<T>& values) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace ferrule::vulkan
