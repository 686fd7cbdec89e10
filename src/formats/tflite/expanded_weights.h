#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <tuple>

#include "ferrule/tensor.h"

namespace ferrule::tflite {

/// The weights of one file that take more room in memory than in the file: those with several
/// values to a byte, and sparse ones. A few bytes can describe an enormous sparse tensor, so their
/// total size is limited.
class ExpandedWeights {
 public:
  static constexpr uint64_t kFreeBytes = uint64_t{64} << 20;
  static constexpr uint64_t kBytesPerFileByte = 32;

  explicit ExpandedWeights(size_t file_bytes) noexcept
      : limit_(kFreeBytes + kBytesPerFileByte * file_bytes) {}

  /// One int8 or uint8 for each value of 2 or 4 `bits`, the first of which is lowest in its byte.
  /// Tensors that share their bytes in the file also do in memory.
  std::shared_ptr<const Tensor> unpack(const TensorInfo& info, std::span<const std::byte> packed,
                                       int bits);
  /// Zeros, for the values of a sparse tensor to be put in.
  std::shared_ptr<Tensor> make_dense(const TensorInfo& info);
  bool was_sparse(const std::shared_ptr<const Tensor>& constant) const {
    return dense_.contains(constant);
  }

 private:
  /// Throws `over_limit` before it allocates.
  std::shared_ptr<Tensor> allocate(const TensorInfo& info);

  uint64_t limit_;
  uint64_t used_ = 0;
  /// By the address in the file, the number of values, their bits and their type.
  std::map<std::tuple<const std::byte*, size_t, int, DType>, std::shared_ptr<const Tensor>>
      unpacked_;
  std::set<std::shared_ptr<const Tensor>> dense_;
};

}  // namespace ferrule::tflite
