// The constants and structs of Android's Neural Networks API, and what each of its functions does
// first and last: check its arguments, and turn an exception into a result code.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

#include "ferrule/export.h"

#define FERRULE_NNAPI extern "C" FERRULE_API

namespace ferrule::compat::nnapi {

enum Result : int {
  kNoError = 0,
  kOutOfMemory = 1,
  kUnexpectedNull = 3,
  kBadData = 4,
  kOpFailed = 5,
  kBadState = 6,
  kOutputTooSmall = 8,
};

/// That of Android 11.
inline constexpr int64_t kFeatureLevel4 = 30;

struct OperandType {
  int32_t type;
  uint32_t rank;
  const uint32_t* dimensions;
  float scale;
  int32_t zero_point;
};

struct ChannelScales {
  uint32_t axis;
  uint32_t count;
  const float* scales;
};

struct Failure : std::runtime_error {
  Failure(Result its_code, const std::string& message)
      : std::runtime_error(message), code(its_code) {}
  Result code;
};

inline void expect(bool condition, const char* message, Result code = kBadData) {
  if (!condition) throw Failure(code, message);
}

template <typename T>
T& required(T* pointer) {
  expect(pointer != nullptr, "a pointer is NULL", kUnexpectedNull);
  return *pointer;
}

template <typename T>
std::span<T> array_at(T* first, size_t count) {
  return {count == 0 ? first : &required(first), count};
}

template <typename Items, typename Number>
auto& item_at(Items& items, Number index) {
  expect(static_cast<size_t>(index) < items.size(), "an index is out of range");
  return items[static_cast<size_t>(index)];
}

/// The code for the exception being handled. The interface has no messages, so the reason goes to
/// standard error.
Result report_exception() noexcept;

template <typename Action>
int guarded(const Action& action) noexcept {
  try {
    action();
    return kNoError;
  } catch (...) {
    return report_exception();
  }
}

/// Sets `*result` to the pointer that `make` returns, or to NULL when it throws.
template <typename T, typename Make>
int produce(T** result, const Make& make) noexcept {
  return guarded([&] {
    required(result) = nullptr;
    *result = make();
  });
}

}  // namespace ferrule::compat::nnapi
