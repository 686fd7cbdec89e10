// What every function of the C interface does: check its pointers, and let no exception out.
#pragma once

#include <cstddef>
#include <iterator>
#include <span>
#include <string_view>

#include "base/fail.h"
#include "ferrule/ferrule.h"
#include "ferrule/shape.h"

namespace ferrule::c {

/// Makes the exception being handled this thread's last error.
ferrule_status report_exception() noexcept;

template <typename Action>
ferrule_status guarded(const Action& action) noexcept {
  try {
    action();
    return FERRULE_OK;
  } catch (...) {
    return report_exception();
  }
}

/// `name` is that of the parameter.
template <typename T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, "`{}` must not be NULL", name);
  return pointer;
}

/// Sets `*result` to the pointer that `make` returns, or to NULL when it throws.
template <typename T, typename Make>
ferrule_status produce(T** result, const Make& make) noexcept {
  return guarded([&] {
    if (result == nullptr)
      fail(ErrorCode::invalid_argument, "the pointer that receives the result must not be NULL");
    *result = nullptr;
    *result = make();
  });
}

/// The pointer of an empty array may be NULL.
template <typename T>
std::span<T> array_at(T* first, size_t count, std::string_view name) {
  return {count == 0 ? first : required(first, name), count};
}

inline std::span<const std::byte> bytes_at(const void* data, size_t size, std::string_view name) {
  return array_at(static_cast<const std::byte*>(data), size, name);
}

inline Shape shape_at(const int64_t* dimensions, int rank) {
  if (rank < 0) fail(ErrorCode::invalid_argument, "a shape cannot have {} axes", rank);
  return Shape(array_at(dimensions, static_cast<size_t>(rank), "shape"));
}

/// `kind` is what the model has a list of, such as "input".
template <typename Items>
auto& item_at(Items& items, int index, std::string_view kind) {
  if (index < 0 || index >= std::ssize(items)) {
    fail(ErrorCode::invalid_argument, "there is no {} {}: the model has {}, numbered from 0", kind,
         index, items.size());
  }
  return items[static_cast<size_t>(index)];
}

}  // namespace ferrule::c
