#include "runtime/tensor_store.h"

#include <algorithm>
#include <utility>

namespace ferrule {
namespace {

size_t byte_size(const TensorInfo& like, const Shape& shape) {
  return static_cast<size_t>(shape.element_count()) * dtype_size(like.dtype);
}

}  // namespace

const Value& TensorStore::operator[](TensorId id) const noexcept {
  static const Value kAbsent;
  const size_t index = index_of(id);
  return index < cells_.size() && cells_[index] ? cells_[index]->value : kAbsent;
}

TensorStore::Cell& TensorStore::cell(TensorId id) {
  if (index_of(id) >= cells_.size()) cells_.resize(index_of(id) + 1);
  std::unique_ptr<Cell>& found = cells_[index_of(id)];
  if (!found) found = std::make_unique<Cell>();
  return *found;
}

std::byte* TensorStore::allocate(TensorId id, const TensorInfo& like, const Shape& shape) {
  Cell& own = cell(id);
  const size_t size = byte_size(like, shape);
  if (!own.target.empty() && own.target.size() == size) {
    borrow(id, like, shape, own.target.data());
    return own.target.data();
  }
  own.value = nullptr;
  if (own.buffers[0].is_held()) std::swap(own.buffers[0], own.buffers[1]);
  Buffer& buffer = own.buffers[0];
  if (!buffer.memory || buffer.is_held())
    buffer = {std::make_shared<GrowingBuffer>(), std::make_shared<Tensor>()};
  if (buffer.memory.use_count() == 1 || buffer.tensor->shape() != shape) {
    *buffer.tensor = {};  // It must not outlast its memory if there is no room for more.
    std::byte* const data = buffer.memory->reserve(size, &account_);
    *buffer.tensor =
        Tensor::borrow({like.dtype, shape, like.quantization}, {data, size}, buffer.memory);
  }
  own.value = buffer.tensor;
  return const_cast<std::byte*>(buffer.tensor->bytes().data());
}

void TensorStore::borrow(TensorId id, const TensorInfo& like, const Shape& shape,
                         const std::byte* data) {
  Cell& own = cell(id);
  if (own.view.bytes().data() != data || own.view.shape() != shape) {
    own.view =
        Tensor::borrow({like.dtype, shape, like.quantization}, {data, byte_size(like, shape)});
  }
  own.value = view_of(&own.view);
}

bool TensorStore::is_exclusive(TensorId id) const noexcept {
  const Value& value = (*this)[id];
  if (!value) return false;
  const Buffer& buffer = cells_[index_of(id)]->buffers[0];
  return value == buffer.tensor && value.use_count() == 2 && buffer.memory.use_count() == 2;
}

void TensorStore::hand_over(TensorId from, TensorId to) {
  Cell& taker = cell(to);
  Cell& giver = cell(from);
  std::swap(giver.buffers, taker.buffers);
  taker.value = giver.value;
}

std::optional<Tensor> TensorStore::share(TensorId id) const {
  if (!is_exclusive(id)) return std::nullopt;
  const Buffer& buffer = cells_[index_of(id)]->buffers[0];
  if (buffer.tensor->bytes().size() < buffer.memory->capacity() / 2) return std::nullopt;
  return *buffer.tensor;
}

void TensorStore::release(TensorId id) noexcept {
  constexpr size_t kLargestKept = size_t{64} << 10;
  if (index_of(id) >= cells_.size() || !cells_[index_of(id)]) return;
  Cell& own = *cells_[index_of(id)];
  own.value = nullptr;
  for (Buffer& buffer : own.buffers) {
    if (buffer.memory && buffer.memory->capacity() > kLargestKept) buffer = {};
  }
}

void TensorStore::shrink() {
  for (size_t i = 0; i < cells_.size(); ++i) {
    if (!cells_[i]) continue;
    Cell& own = *cells_[i];
    const Buffer used = std::exchange(own.buffers, {})[0];
    if (!own.value || own.value != used.tensor) continue;
    const std::span<const std::byte> bytes = used.tensor->bytes();
    if (used.memory->capacity() == bytes.size()) {
      own.buffers[0] = used;
      continue;
    }
    std::copy_n(bytes.data(), bytes.size(),
                allocate(static_cast<TensorId>(i), used.tensor->info(), used.tensor->shape()));
  }
}

}  // namespace ferrule
