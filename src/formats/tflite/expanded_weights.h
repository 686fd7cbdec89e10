#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <tuple>

#include "ferrule/tensor.h"
#include "graph/constant_value.h"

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
  /// They are deferred, so a kernel that keeps them narrow never has them all wide. Tensors
  /// that share their bytes in the file also do in memory.
  ConstantValue unpack(const TensorInfo& info, std::span<const std::byte> packed, int bits,
                       const std::shared_ptr<const FileBytes>& file);
  /// Zeros, for the values of a sparse tensor to be put in.
  std::shared_ptr<Tensor> make_dense(const TensorInfo& info);
  bool was_sparse(const ConstantValue& constant) const {
    return !constant.is_deferred() && dense_.contains(constant.load());
  }

 private:
  /// Throws `over_limit`.
  void charge(const TensorInfo& info);

  uint64_t limit_;
  uint64_t used_ = 0;
  /// By the address in the file, the number of values, their bits and their type.
  std::map<std::tuple<const std::byte*, size_t, int, DType>, ConstantValue> unpacked_;
  std::set<std::shared_ptr<const Tensor>> dense_;
};

}  // namespace ferrule::tflite
