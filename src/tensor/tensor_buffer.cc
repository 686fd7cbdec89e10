#include "ferrule/tensor_buffer.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/fail.h"
#include "tensor/convert.h"

namespace ferrule {
namespace {

size_t byte_size(DType dtype, const Shape& shape) { return TensorInfo{dtype, shape}.byte_size(); }

std::span<const std::byte> checked_span(const void* data, size_t size) {
  if (data == nullptr && size != 0) {
    fail(ErrorCode::invalid_argument, "cannot load {} bytes from a null pointer", size);
  }
  return {static_cast<const std::byte*>(data), size};
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

}  // namespace

TensorBuffer::TensorBuffer(DType dtype, const Shape& shape, bool fixed)
    : dtype_(dtype),
      shape_(shape),
      fixed_(fixed),
      storage_(byte_size(dtype, shape)),
      data_(storage_.data()) {}

TensorBuffer TensorBuffer::fixed(DType dtype, const Shape& shape) { return {dtype, shape, true}; }
TensorBuffer TensorBuffer::dynamic(DType dtype) { return {dtype, Shape{0}, false}; }

TensorBuffer::TensorBuffer(const TensorBuffer& other)
    : TensorBuffer(other.dtype_, other.shape_, other.fixed_) {
  std::ranges::copy(other.bytes(), storage_.begin());
}

TensorBuffer::TensorBuffer(TensorBuffer&& other) noexcept
    : TensorBuffer(other.dtype_, Shape{0}, false) {
  swap(other);
}

TensorBuffer& TensorBuffer::operator=(TensorBuffer other) noexcept {
  swap(other);
  return *this;
}

void TensorBuffer::swap(TensorBuffer& other) noexcept {
  std::swap(dtype_, other.dtype_);
  std::swap(shape_, other.shape_);
  std::swap(fixed_, other.fixed_);
  std::swap(storage_, other.storage_);
  std::swap(data_, other.data_);
  std::swap(writable_, other.writable_);
}

void TensorBuffer::check_shape(const Shape& shape) const {
  if (fixed_ && shape != shape_) {
    fail(ErrorCode::invalid_argument,
         "a buffer fixed at shape {} cannot take {}; use a dynamic one", to_string(shape_),
         to_string(shape));
  }
}

size_t TensorBuffer::checked(int64_t position) const {
  if (position < 0 || position >= element_count()) {
    fail(ErrorCode::invalid_argument, "flat index {} is outside a buffer of {} elements", position,
         element_count());
  }
  return static_cast<size_t>(position);
}

void TensorBuffer::load(const Tensor& tensor) {
  load_values(tensor.dtype(), tensor.bytes().data(), tensor.element_count(), tensor.shape());
}

void TensorBuffer::load_values(DType from, const void* values, size_t count, const Shape& shape) {
  check_shape(shape);
  if (std::cmp_not_equal(count, shape.element_count())) {
    fail(ErrorCode::invalid_argument, "shape {} takes {} values, not {}", to_string(shape),
         shape.element_count(), count);
  }
  const std::span<const std::byte> source = checked_span(values, count * dtype_size(from));
  const bool in_place = writable_ && shape.element_count() == element_count();
  if (in_place && !overlap(source, bytes())) {
    convert_elements(from, values, dtype_, mutable_bytes().data(), count);
    shape_ = shape;
    return;
  }
  TensorBuffer loaded(dtype_, shape, fixed_);
  convert_elements(from, values, dtype_, loaded.storage_.data(), count);
  if (in_place) {
    std::ranges::copy(loaded.storage_, mutable_bytes().begin());
    shape_ = shape;
  } else {
    swap(loaded);
  }
}

void TensorBuffer::load_bytes(void* data, size_t size, const Shape& shape, std::endian order) {
  alias(data, size, shape, order, true);
}

void TensorBuffer::load_bytes(const void* data, size_t size, const Shape& shape,
                              std::endian order) {
  alias(data, size, shape, order, false);
}

void TensorBuffer::alias(const void* data, size_t size, const Shape& shape, std::endian order,
                         bool writable) {
  check_shape(shape);
  if (size != byte_size(dtype_, shape)) {
    fail(ErrorCode::invalid_argument, "{} takes {} bytes, not {}",
         to_string(TensorInfo{dtype_, shape}), byte_size(dtype_, shape), size);
  }
  const std::span<const std::byte> source = checked_span(data, size);
  if (order != std::endian::native && dtype_size(dtype_) > 1) {
    TensorBuffer loaded(dtype_, shape, fixed_);
    std::ranges::copy(source, loaded.storage_.begin());
    swap_byte_order(dtype_, loaded.storage_);
    swap(loaded);
    return;
  }
  // The bytes may be a slice of this buffer's own.
  if (!overlap(source, storage_)) storage_ = std::vector<std::byte>();
  shape_ = shape;
  data_ = source.data();
  writable_ = writable;
}

void TensorBuffer::read(size_t first, size_t count, DType to, void* values) const noexcept {
  convert_elements(dtype_, data_ + first * dtype_size(dtype_), to, values, count);
}

void TensorBuffer::write(size_t position, DType from, const void* value) {
  convert_elements(from, value, dtype_, &mutable_bytes()[position * dtype_size(dtype_)], 1);
}

Tensor TensorBuffer::to_tensor() const {
  Tensor tensor(dtype_, shape_);
  read(0, tensor.element_count(), dtype_, tensor.mutable_bytes().data());
  return tensor;
}

TensorBuffer TensorBuffer::converted(DType dtype) const {
  TensorBuffer result(dtype, shape_, fixed_);
  read(0, static_cast<size_t>(element_count()), dtype, result.storage_.data());
  return result;
}

void TensorBuffer::resize(const Shape& shape) {
  check_shape(shape);
  if (shape.element_count() == element_count()) {
    shape_ = shape;
    return;
  }
  TensorBuffer resized(dtype_, shape, fixed_);
  std::copy_n(data_, std::min(bytes().size(), resized.storage_.size()), resized.storage_.begin());
  swap(resized);
}

SharedSpan<std::byte> TensorBuffer::mutable_bytes() && {
  const auto kept = std::make_shared<TensorBuffer>(std::move(*this));
  return {kept->mutable_bytes(), kept};
}

std::span<std::byte> TensorBuffer::mutable_bytes() & {
  if (!writable_) *this = TensorBuffer(*this);
  return {const_cast<std::byte*>(data_), bytes().size()};
}

}  // namespace ferrule
