#include "arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <optional>
#include <string_view>

#include "base/fail.h"
#include "bindings.h"

namespace ferrule::python {
namespace {

constexpr size_t kDTypeCount = static_cast<size_t>(DType::complex64) + 1;

/// Looked up once, when the module is imported, and never released.
struct {
  nb::handle empty;
  nb::handle ndarray;
  nb::handle dtype;
  nb::handle as_dense;
  std::array<nb::handle, kDTypeCount> dtypes;
} cached;

/// The type of a `struct` format without a prefix: aligned, and in native order.
std::optional<DType> parse_format(std::string_view format) {
  if (format == "Zf") return DType::complex64;
  if (format.size() != 1) return std::nullopt;
  // clang-format off
  switch (format.front()) {
    case '?': return DType::boolean;
    case 'b': return DType::int8;
    case 'B': return DType::uint8;
    case 'h': return DType::int16;
    case 'H': return DType::uint16;
    case 'i': return DType::int32;
    case 'I': return DType::uint32;
    case 'l': return dtype_of<long>();           // NOLINT(google-runtime-int)
    case 'L': return dtype_of<unsigned long>();  // NOLINT(google-runtime-int)
    case 'q': return DType::int64;
    case 'Q': return DType::uint64;
    case 'e': return DType::float16;
    case 'f': return DType::float32;
    case 'd': return DType::float64;
    default:  return std::nullopt;
  }
  // clang-format on
}

}  // namespace

void import_numpy() {
  const nb::module_ numpy = nb::module_::import_("numpy");
  cached.empty = nb::getattr(numpy, "empty").release();
  cached.ndarray = nb::getattr(numpy, "ndarray").release();
  cached.dtype = nb::getattr(numpy, "dtype").release();
  cached.as_dense = nb::getattr(nb::module_::import_("ferrule._arrays"), "as_dense").release();
  for (size_t i = 0; i < kDTypeCount; ++i) {
    cached.dtypes[i] = cached.dtype(to_text(to_string(static_cast<DType>(i)))).release();
  }
}

void Array::Release::operator()(Py_buffer* view) const noexcept {
  PyBuffer_Release(view);
  delete view;
}

Array::Array(nb::handle value) {
  if (take_in_place(value)) return;
  const nb::object dense = cached.as_dense(value);
  if (take_in_place(dense)) return;
  fail(ErrorCode::invalid_input, "expected an array of numbers, and was given {} of type {}",
       quote(nb::inst_name(value).c_str()), quote(from_text(dense.attr("dtype").attr("name"))));
}

bool Array::take_in_place(nb::handle value) {
  view_.reset(new Py_buffer{});
  if (PyObject_GetBuffer(value.ptr(), view_.get(), PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return false;
  }
  const std::optional<DType> dtype = parse_format(view_->format != nullptr ? view_->format : "B");
  if (!dtype || reinterpret_cast<uintptr_t>(view_->buf) % dtype_size(*dtype) != 0) return false;
  // Any byte but 0 is true to NumPy, while a C++ bool must be 0 or 1.
  if (dtype == DType::boolean &&
      std::ranges::any_of(bytes(), [](std::byte byte) { return byte > std::byte{1}; })) {
    return false;
  }
  Index dimensions;
  for (int axis = 0; axis < view_->ndim; ++axis) dimensions.push_back(view_->shape[axis]);
  dtype_ = *dtype;
  shape_ = Shape(dimensions);
  return true;
}

Tensor to_tensor(nb::handle value) {
  const Array array(value);
  return Tensor::from_bytes({array.dtype(), array.shape()}, array.bytes());
}

std::vector<Tensor> to_tensors(nb::handle values) {
  std::vector<Tensor> tensors;
  for (const nb::handle value : values) tensors.push_back(to_tensor(value));
  return tensors;
}

nb::object empty_array(DType dtype, const Shape& shape) {
  try {
    return cached.empty(to_tuple(shape.extents()), to_numpy(dtype));
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_MemoryError)) throw std::bad_alloc();
    throw;
  }
}

nb::object to_array(const Tensor& tensor) {
  nb::object array = empty_array(tensor.dtype(), tensor.shape());
  std::copy_n(tensor.bytes().data(), tensor.bytes().size(), writable_bytes(array).data());
  return array;
}

nb::object adopt_as_array(Tensor tensor) {
  const auto* const held = new Tensor(std::move(tensor));
  const nb::capsule owner(held, [](void* data) noexcept { delete static_cast<Tensor*>(data); });
  const nb::ndarray<nb::numpy, uint8_t> bytes(const_cast<std::byte*>(held->bytes().data()),
                                              {held->bytes().size()}, owner);
  return cached.ndarray(to_tuple(held->shape().extents()), to_numpy(held->dtype()),
                        nb::cast(bytes, nb::rv_policy::reference));
}

nb::list to_arrays(std::span<const Tensor> tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(to_array(tensor));
  return arrays;
}

std::span<std::byte> writable_bytes(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_WRITABLE) != 0) throw nb::python_error();
  const std::span bytes(static_cast<std::byte*>(view.buf), static_cast<size_t>(view.len));
  PyBuffer_Release(&view);
  return bytes;
}

DType to_dtype(nb::handle dtype) {
  const std::string name = from_text(cached.dtype(dtype).attr("name"));
  for (size_t i = 0; i < kDTypeCount; ++i) {
    if (to_string(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  fail(ErrorCode::invalid_argument, "{} is not one of Ferrule's element types", quote(name));
}

nb::object to_numpy(DType dtype) { return nb::borrow(cached.dtypes[static_cast<size_t>(dtype)]); }

Shape to_shape(nb::handle dimensions) {
  Index index;
  for (const nb::handle dimension : dimensions) {
    index.push_back(PyLong_AsLongLong(dimension.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return Shape(index);
}

nb::tuple to_tuple(const Index& index) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(index.rank()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int axis = 0; axis < index.rank(); ++axis) {
    PyTuple_SET_ITEM(tuple.ptr(), axis, nb::int_(index[axis]).release().ptr());
  }
  return tuple;
}

}  // namespace ferrule::python
