#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>

#include "ferrule/dtype.h"
#include "ferrule/export.h"
#include "ferrule/shape.h"
#include "ferrule/shared_span.h"
#include "ferrule/tensor_info.h"
#include "ferrule/tensor_view.h"

namespace ferrule {

/// A dense row-major array. It is a value: writing to a copy leaves the original as it was.
///
/// Its accessors return references and views. Called on a temporary, they return copies, and views
/// that keep the elements alive.
class FERRULE_API Tensor {
 public:
  /// An empty float32 tensor of shape {0}.
  Tensor();
  /// Filled with zero bytes.
  explicit Tensor(TensorInfo info);
  Tensor(DType dtype, const Shape& shape, Quantization quantization = {})
      : Tensor(TensorInfo{dtype, shape, std::move(quantization)}) {}

  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(Tensor other) noexcept;
  ~Tensor() = default;

  /// Copies `bytes`, whose size must be exactly that of `info`.
  static Tensor from_bytes(TensorInfo info, std::span<const std::byte> bytes);
  /// Reads `bytes` where they lie, keeping `owner` alive. They are copied on the first write, and
  /// at once if they are misaligned for the element type.
  static Tensor borrow(TensorInfo info, std::span<const std::byte> bytes,
                       std::shared_ptr<const void> owner = nullptr);

  template <typename T>
  static Tensor from_values(const Shape& shape, std::span<const T> values,
                            Quantization quantization = {}) {
    return from_bytes({dtype_of<T>(), shape, std::move(quantization)}, std::as_bytes(values));
  }
  template <typename T>
  static Tensor from_values(const Shape& shape, std::initializer_list<T> values,
                            Quantization quantization = {}) {
    return from_values(shape, std::span(values.begin(), values.size()), std::move(quantization));
  }

  /// Sets each element to `value_at(index)`, in row-major order.
  template <typename T, typename Function>
  static Tensor generate(const Shape& shape, Function value_at, Quantization quantization = {}) {
    Tensor tensor(dtype_of<T>(), shape, std::move(quantization));
    T* element = tensor.mutable_values<T>().data();
    for (const Index& index : shape.indices()) *element++ = static_cast<T>(value_at(index));
    return tensor;
  }

  const TensorInfo& info() const& noexcept { return info_; }
  TensorInfo info() const&& { return info_; }
  DType dtype() const noexcept { return info_.dtype; }
  const Shape& shape() const& noexcept { return info_.shape; }
  Shape shape() const&& noexcept { return info_.shape; }
  const Quantization& quantization() const& noexcept { return info_.quantization; }
  Quantization quantization() const&& { return info_.quantization; }
  size_t element_count() const noexcept { return static_cast<size_t>(shape().element_count()); }

  std::span<const std::byte> bytes() const& noexcept { return {data_, info_.byte_size()}; }
  SharedSpan<const std::byte> bytes() const&& noexcept { return {bytes(), owner_}; }
  std::span<std::byte> mutable_bytes() &;
  SharedSpan<std::byte> mutable_bytes() && { return {mutable_bytes(), owner_}; }

  /// The typed accessors throw unless T is exactly the element type.
  template <typename T>
  std::span<const T> values() const& {
    check_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(data_), element_count()};
  }
  template <typename T>
  SharedSpan<const T> values() const&& {
    return {values<T>(), owner_};
  }
  template <typename T>
  std::span<T> mutable_values() & {
    check_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(mutable_bytes().data()), element_count()};
  }
  template <typename T>
  SharedSpan<T> mutable_values() && {
    return {mutable_values<T>(), owner_};
  }
  template <typename T>
  TensorView<const T> view() const& {
    return {values<T>().data(), info_.byte_size(), shape()};
  }
  template <typename T>
  TensorView<const T> view() const&& {
    return view<T>().owned_by(owner_);
  }
  template <typename T>
  TensorView<T> mutable_view() & {
    return {mutable_values<T>().data(), info_.byte_size(), shape()};
  }
  template <typename T>
  TensorView<T> mutable_view() && {
    return mutable_view<T>().owned_by(owner_);
  }

 private:
  void check_dtype(DType requested) const;
  void allocate();

  TensorInfo info_;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  bool borrowed_ = false;
};

}  // namespace ferrule
