#pragma once

#include <optional>

#include "ferrule/dtype.h"
#include "kernels/core/element.h"

namespace ferrule::cpu {

/// Nothing for a type that the kernels lack.
inline std::optional<kernels::Element> element_of(DType dtype) noexcept {
  using kernels::Element;
  // clang-format off
  switch (dtype) {
    case DType::boolean: return Element::boolean;
    case DType::int8:    return Element::i8;
    case DType::uint8:   return Element::u8;
    case DType::int16:   return Element::i16;
    case DType::int32:   return Element::i32;
    case DType::int64:   return Element::i64;
    case DType::float16: return Element::f16;
    case DType::float32: return Element::f32;
    case DType::float64: return Element::f64;
    default:             return {};
  }
  // clang-format on
}

/// The kernel for the op called `name` on values of `dtype`, or null.
template <typename Function>
Function find_kernel(std::span<const kernels::NamedByElement<Function>> all, std::string_view name,
                     DType dtype) noexcept {
  const std::optional<kernels::Element> element = element_of(dtype);
  return element ? kernels::find_kernel(all, name, *element) : nullptr;
}

}  // namespace ferrule::cpu
