#include "ferrule/tensor.h"

#include <algorithm>
#include <cstdint>

#include "base/aligned_buffer.h"
#include "base/fail.h"

namespace ferrule {
namespace {

void check_byte_count(const TensorInfo& info, std::span<const std::byte> bytes) {
  if (bytes.size() != info.byte_size()) {
    fail(ErrorCode::invalid_argument, "{} takes {} bytes, not {}", to_string(info),
         info.byte_size(), bytes.size());
  }
  if (bytes.data() == nullptr && !bytes.empty()) {
    fail(ErrorCode::invalid_argument, "the {} bytes of a tensor have a null pointer", bytes.size());
  }
}

}  // namespace

Tensor::Tensor() : info_{DType::float32, Shape{0}} {}

Tensor::Tensor(TensorInfo info) : info_(std::move(info)) {
  info_.validate();
  allocate();
}

Tensor::Tensor(const Tensor& other)
    : info_(other.info_), data_(other.data_), owner_(other.owner_), borrowed_(true) {
  if (!other.borrowed_) mutable_bytes();  // The other's bytes may change, so take a copy now.
}

Tensor::Tensor(Tensor&& other) noexcept : Tensor() {
  std::swap(info_, other.info_);
  std::swap(data_, other.data_);
  std::swap(owner_, other.owner_);
  std::swap(borrowed_, other.borrowed_);
}

Tensor& Tensor::operator=(Tensor other) noexcept {
  info_ = std::move(other.info_);
  data_ = other.data_;
  owner_ = std::move(other.owner_);
  borrowed_ = other.borrowed_;
  return *this;
}

Tensor Tensor::from_bytes(TensorInfo info, std::span<const std::byte> bytes) {
  Tensor tensor = borrow(std::move(info), bytes);
  tensor.mutable_bytes();
  return tensor;
}

Tensor Tensor::borrow(TensorInfo info, std::span<const std::byte> bytes,
                      std::shared_ptr<const void> owner) {
  info.validate();
  check_byte_count(info, bytes);
  Tensor tensor;
  tensor.info_ = std::move(info);
  tensor.data_ = bytes.data();
  tensor.owner_ = std::move(owner);
  tensor.borrowed_ = true;
  if (reinterpret_cast<uintptr_t>(bytes.data()) % dtype_size(tensor.dtype()) != 0) {
    tensor.mutable_bytes();
  }
  return tensor;
}

std::span<std::byte> Tensor::mutable_bytes() & {
  if (borrowed_) {
    const std::shared_ptr<const void> lender = owner_;
    const std::span<const std::byte> original = bytes();
    allocate();
    std::copy(original.begin(), original.end(), const_cast<std::byte*>(data_));
  }
  return {const_cast<std::byte*>(data_), info_.byte_size()};
}

void Tensor::check_dtype(DType requested) const {
  if (requested != dtype()) {
    fail(ErrorCode::invalid_argument, "a {} tensor was accessed as {}", to_string(dtype()),
         to_string(requested));
  }
}

void Tensor::allocate() {
  auto buffer = std::make_shared<AlignedBuffer>(info_.byte_size());
  data_ = buffer->data();
  owner_ = std::move(buffer);
  borrowed_ = false;
}

}  // namespace ferrule
