#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/memory_account.h"
#include "graph/graph.h"
#include "ops/core/host.h"
#include "runtime/growing_buffer.h"

namespace ferrule {

/// The tensors of a graph that outlive a plan: its inputs, its outputs, and what one stage hands to
/// another. A tensor's memory serves its next value too, unless someone still holds the last one.
class TensorStore {
 public:
  /// `account` must outlive this.
  explicit TensorStore(const MemoryAccount& account) : account_(account) {}

  /// Null when the tensor has no value.
  const Value& operator[](TensorId id) const noexcept;

  /// Gives the tensor a value of this shape, with the type and quantization of `like`, for the
  /// caller to write.
  std::byte* allocate(TensorId id, const TensorInfo& like, const Shape& shape);
  /// Makes the tensor a view of memory that someone else keeps valid.
  void borrow(TensorId id, const TensorInfo& like, const Shape& shape, const std::byte* data);
  void set(TensorId id, Value value) { cell(id).value = std::move(value); }
  /// While `memory` is not empty, allocate() gives it for a value of its size.
  void direct(TensorId id, std::span<std::byte> memory) { cell(id).target = memory; }

  /// Whether the value lies in the tensor's own memory, and nobody else holds it.
  bool is_exclusive(TensorId id) const noexcept;
  /// Gives `to` the exclusive value of `from` without a copy, by swapping their memory. `from`
  /// keeps a view of it.
  void hand_over(TensorId from, TensorId to);
  /// An exclusive value that fills at least half of its memory, for the caller to keep and to
  /// change. While that lives, later values get other memory.
  std::optional<Tensor> share(TensorId id) const;

  /// Drops the value, and its memory too unless that is small.
  void release(TensorId id) noexcept;
  /// Frees all memory that no value needs.
  void shrink();

 private:
  struct Buffer {
    std::shared_ptr<GrowingBuffer> memory;
    /// Borrows from `memory`, and shares its ownership, as each copy of it does.
    std::shared_ptr<Tensor> tensor;

    bool is_held() const noexcept { return tensor.use_count() > 1 || memory.use_count() > 2; }
  };
  struct Cell {
    Value value;
    /// A loop's body writes its new state to one while it reads the old from the other.
    std::array<Buffer, 2> buffers;
    std::span<std::byte> target;
    Tensor view;
  };

  Cell& cell(TensorId id);

  const MemoryAccount& account_;
  /// By TensorId. Most tensors never have one.
  std::vector<std::unique_ptr<Cell>> cells_;
};

}  // namespace ferrule
