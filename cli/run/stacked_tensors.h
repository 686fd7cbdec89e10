// The values that one output had in several runs, along a new first axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/fail.h"
#include "ferrule/tensor.h"

namespace ferrule::cli {

class StackedTensors {
 public:
  void add(const Tensor& tensor) {
    if (count_++ == 0) row_ = {tensor.dtype(), tensor.shape()};
    if (tensor.shape() != row_.shape) {
      fail(
          ErrorCode::invalid_input,
          "--output stacks the runs, and an output was {} and then {}; run these inputs one by one",
          to_string(row_.shape), to_string(tensor.shape()));
    }
    bytes_.insert(bytes_.end(), tensor.bytes().begin(), tensor.bytes().end());
  }

  /// Borrows the elements, so it is valid until the next add().
  Tensor tensor() const {
    Index dimensions{count_};
    for (const int64_t dimension : row_.shape) dimensions.push_back(dimension);
    return Tensor::borrow({row_.dtype, Shape(dimensions)}, bytes_);
  }

 private:
  TensorInfo row_;
  int64_t count_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace ferrule::cli
