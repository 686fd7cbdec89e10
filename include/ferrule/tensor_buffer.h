#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "ferrule/dtype.h"
#include "ferrule/export.h"
#include "ferrule/shape.h"
#include "ferrule/tensor.h"

namespace ferrule {

/// Holds an application's data on its way into or out of a model, and converts it.
///
/// Values of any numeric type go in and come out. A conversion to an integer saturates; floats
/// truncate toward zero, and NaN becomes 0. One to bool is true for all but zero and NaN.
///
/// A load without a shape uses the current one. A call that throws leaves the buffer as it was.
class FERRULE_API TensorBuffer {
 public:
  /// Zero-filled. It refuses any shape but its own.
  static TensorBuffer fixed(DType dtype, const Shape& shape);
  /// It starts as {0}, and takes the shape of each load.
  static TensorBuffer dynamic(DType dtype);

  /// A copy owns its elements, even where the original aliases the caller's memory.
  TensorBuffer(const TensorBuffer& other);
  /// Leaves `other` dynamic and empty.
  TensorBuffer(TensorBuffer&& other) noexcept;
  TensorBuffer& operator=(TensorBuffer other) noexcept;
  ~TensorBuffer() = default;

  DType dtype() const noexcept { return dtype_; }
  const Shape& shape() const& noexcept { return shape_; }
  Shape shape() const&& noexcept { return shape_; }
  int64_t element_count() const noexcept { return shape_.element_count(); }
  bool is_fixed() const noexcept { return fixed_; }

  /// Converts `values`, of which there must be as many as the shape has elements.
  template <std::ranges::contiguous_range Range>
  void load(const Range& values, const Shape& shape) {
    load_values(dtype_of<std::ranges::range_value_t<Range>>(), std::ranges::data(values),
                std::ranges::size(values), shape);
  }
  template <std::ranges::contiguous_range Range>
  void load(const Range& values) {
    load(values, shape_);
  }
  /// Takes a tensor's shape and stored values: it does not dequantize.
  void load(const Tensor& tensor);

  /// Aliases `size` bytes at any alignment, with no copy. They must outlive their use here. Writes,
  /// and loads of as many values, go through to them. Bytes of the other order are converted into
  /// memory of the buffer's own.
  void load_bytes(void* data, size_t size, const Shape& shape,
                  std::endian order = std::endian::native);
  void load_bytes(void* data, size_t size) { load_bytes(data, size, shape_); }
  /// Aliases read-only memory, which is copied on the first write and stays unchanged.
  void load_bytes(const void* data, size_t size, const Shape& shape,
                  std::endian order = std::endian::native);
  void load_bytes(const void* data, size_t size) { load_bytes(data, size, shape_); }

  /// The element at a row-major position. Both throw outside [0, element_count()).
  template <typename T>
  T get(int64_t position) const {
    T value{};
    read(checked(position), 1, dtype_of<T>(), &value);
    return value;
  }
  template <typename T>
  void set(int64_t position, T value) {
    write(checked(position), dtype_of<T>(), &value);
  }

  template <typename T>
  std::vector<T> to_vector() const {
    // A vector<bool> has no array to write into.
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    std::vector<Stored> values(static_cast<size_t>(element_count()));
    read(0, values.size(), dtype_of<T>(), values.data());
    if constexpr (std::is_same_v<T, bool>) {
      return std::vector<bool>(values.begin(), values.end());
    } else {
      return values;
    }
  }
  /// A copy, for Execution::set_input().
  Tensor to_tensor() const;
  /// A copy with another element type and the same shape, fixed if this one is.
  TensorBuffer converted(DType dtype) const;

  /// Elements keep their row-major positions, and new ones are zero.
  void resize(const Shape& shape);

  std::span<const std::byte> bytes() const& noexcept {
    return {data_, static_cast<size_t>(element_count()) * dtype_size(dtype_)};
  }
  /// Of a temporary, a copy that the result keeps alive.
  SharedSpan<const std::byte> bytes() const&& { return to_tensor().bytes(); }
  /// Counts as a write.
  std::span<std::byte> mutable_bytes() &;
  SharedSpan<std::byte> mutable_bytes() &&;

 private:
  TensorBuffer(DType dtype, const Shape& shape, bool fixed);

  void swap(TensorBuffer& other) noexcept;
  void check_shape(const Shape& shape) const;
  void alias(const void* data, size_t size, const Shape& shape, std::endian order, bool writable);
  size_t checked(int64_t position) const;
  void load_values(DType from, const void* values, size_t count, const Shape& shape);
  void read(size_t first, size_t count, DType to, void* values) const noexcept;
  void write(size_t position, DType from, const void* value);

  DType dtype_;
  Shape shape_;
  bool fixed_;
  std::vector<std::byte> storage_;
  /// In `storage_` or in the caller's memory.
  const std::byte* data_;
  bool writable_ = true;
};

}  // namespace ferrule
