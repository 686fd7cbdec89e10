// Tensors to and from Python's arrays. Everything here needs the GIL, destructors included.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule::python {

namespace nb = nanobind;

/// Caches the NumPy objects that the functions below use. The module calls it once.
void import_numpy();

/// The elements of a NumPy array, a DLPack tensor or anything else that NumPy can read, held in
/// place while this lives. They are copied only if they are not dense, aligned and in native order.
class Array {
 public:
  /// Throws `invalid_input` unless the elements are of one of Ferrule's types.
  explicit Array(nb::handle value);

  DType dtype() const noexcept { return dtype_; }
  const Shape& shape() const noexcept { return shape_; }
  std::span<const std::byte> bytes() const noexcept {
    return {static_cast<const std::byte*>(view_->buf), static_cast<size_t>(view_->len)};
  }
  /// Borrows the elements, so it must not outlive this.
  Tensor tensor() const { return Tensor::borrow({dtype_, shape_}, bytes()); }

 private:
  struct Release {
    void operator()(Py_buffer* view) const noexcept;
  };

  bool take_in_place(nb::handle value);

  /// On the heap, since a Py_buffer may point into itself.
  std::unique_ptr<Py_buffer, Release> view_;
  DType dtype_ = DType::float32;
  Shape shape_;
};

/// A copy of whatever Array takes, or of each of an iterable of them.
Tensor to_tensor(nb::handle value);
std::vector<Tensor> to_tensors(nb::handle values);

/// A new NumPy array that owns its memory: uninitialised, or a copy of `tensor`.
nb::object empty_array(DType dtype, const Shape& shape);
nb::object to_array(const Tensor& tensor);
/// An array in the memory of `tensor`, which nothing else may use.
nb::object adopt_as_array(Tensor tensor);
nb::list to_arrays(std::span<const Tensor> tensors);
/// The memory of a dense, writable array. It is valid while the caller keeps the array as it is.
std::span<std::byte> writable_bytes(nb::handle array);

/// From and to `numpy.dtype`. to_dtype() takes whatever its constructor does.
DType to_dtype(nb::handle dtype);
nb::object to_numpy(DType dtype);

/// From an iterable of integers, and to a tuple of them.
Shape to_shape(nb::handle dimensions);
nb::tuple to_tuple(const Index& index);

}  // namespace ferrule::python
