// The two passes of a fixed-point softmax over rows of 8-bit values. Between them the caller turns
// each row's total into its reciprocal.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::kernels {

struct SoftmaxRow {
  /// Of the exponentials, each rounded to Q12.19.
  int64_t total = 0;
  /// An exponential's share is (exponential * reciprocal) >> 31 >> shift, rounded both times.
  int32_t reciprocal = 0;
  int32_t shift = 1;
};

struct ByteSoftmaxArgs {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  size_t count = 0;
  size_t length = 0;
  /// 0x80 for int8, 0 for uint8.
  uint8_t flip = 0;
  /// 256 exponentials in Q0.31, by a value's distance below the largest of its row.
  const int32_t* table = nullptr;
  /// A place for each value's exponential, and for a vector more.
  int32_t* exponentials = nullptr;
  /// `count` of them.
  SoftmaxRow* rows = nullptr;
};

struct ByteSoftmaxKernels {
  /// The longest row whose total the kernel can hold.
  static constexpr size_t kLongestRow = 4095;

  void (*exponentiate)(const ByteSoftmaxArgs& args) noexcept = nullptr;
  void (*normalize)(const ByteSoftmaxArgs& args) noexcept = nullptr;
};

}  // namespace ferrule::kernels
