#include "ferrule/tensor_buffer.h"

#include <nanobind/nanobind.h>

#include <bit>

#include "arrays.h"
#include "bindings.h"

namespace ferrule::python {
namespace {

TensorBuffer make_buffer(nb::handle dtype, nb::handle shape) {
  return shape.is_none() ? TensorBuffer::dynamic(to_dtype(dtype))
                         : TensorBuffer::fixed(to_dtype(dtype), to_shape(shape));
}

void load(TensorBuffer& self, nb::handle values, nb::handle shape) {
  const Array array(values);
  const Tensor tensor = array.tensor();
  visit_dtype(tensor.dtype(),
              [&]<typename T>(T) { self.load(tensor.values<T>(), to_shape(shape)); });
}

/// The caller keeps `memory`, a view of bytes, for as long as the buffer may alias it.
void load_bytes(TensorBuffer& self, nb::handle memory, nb::handle shape, bool big_endian) {
  const std::endian order = big_endian ? std::endian::big : std::endian::little;
  if (nb::cast<bool>(memory.attr("readonly"))) {
    const std::span<const std::byte> bytes = Array(memory).bytes();
    self.load_bytes(bytes.data(), bytes.size(), to_shape(shape), order);
  } else {
    const std::span<std::byte> bytes = writable_bytes(memory);
    self.load_bytes(bytes.data(), bytes.size(), to_shape(shape), order);
  }
}

nb::object get(const TensorBuffer& self, int64_t position, nb::handle dtype) {
  return visit_dtype(to_dtype(dtype), [&]<typename T>(T) {
    return to_array(Tensor::from_values<T>({}, {self.get<T>(position)}));
  });
}

void set(TensorBuffer& self, int64_t position, nb::handle scalar) {
  const Tensor value = to_tensor(scalar);
  visit_dtype(value.dtype(), [&]<typename T>(T) { self.set(position, value.view<T>().at({})); });
}

nb::object copy_to_array(const TensorBuffer& self) {
  return to_array(Tensor::borrow({self.dtype(), self.shape()}, self.bytes()));
}

}  // namespace

void bind_tensor_buffer(nb::module_& module) {
  nb::class_<TensorBuffer>(module, "TensorBuffer")
      .def_static("make", make_buffer, nb::arg("dtype"), nb::arg("shape").none())
      .def("load", load)
      .def("load_bytes", load_bytes)
      .def("get", get)
      .def("set", set)
      .def("to_array", copy_to_array)
      .def("is_fixed", &TensorBuffer::is_fixed)
      .def("dtype", [](const TensorBuffer& self) { return to_numpy(self.dtype()); })
      .def("shape", [](const TensorBuffer& self) { return to_tuple(self.shape().extents()); })
      .def("bytes", [](const TensorBuffer& self) { return to_bytes(self.bytes()); })
      .def("resize", [](TensorBuffer& self, nb::handle shape) { self.resize(to_shape(shape)); })
      .def("converted", [](const TensorBuffer& self, nb::handle dtype) {
        return self.converted(to_dtype(dtype));
      });
}

}  // namespace ferrule::python
