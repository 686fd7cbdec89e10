#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "base/aligned_buffer.h"
#include "ferrule/tensor_info.h"
#include "interpreter/stored_file.h"
#include "litert/structs.h"
#include "tflite_c/reporter.h"

namespace ferrule::compat::tflite_c {

/// Bytes of one element; 0 for a type whose elements have no fixed whole size.
size_t element_size(litert::Type type) noexcept;
litert::Type type_of(DType dtype) noexcept;

/// Fills a TfLiteTensor, and owns all that it points to.
class HeldTensor {
 public:
  /// Both references, and `stored`, must outlive it. It starts without dimensions or memory.
  HeldTensor(litert::Tensor& tensor, const lite::StoredTensor& stored, const Reporter& reporter);
  HeldTensor(litert::Tensor& tensor, const TensorInfo& info, const Reporter& reporter);
  HeldTensor(const HeldTensor&) = delete;
  HeldTensor& operator=(const HeldTensor&) = delete;
  ~HeldTensor() = default;

  /// Null for a struct that the application made itself.
  static const HeldTensor* holder_of(const litert::Tensor& tensor) noexcept {
    return static_cast<const HeldTensor*>(tensor.allocator);
  }

  litert::Tensor& tensor() noexcept { return tensor_; }
  const Reporter& reporter() const noexcept { return reporter_; }
  std::span<std::byte> bytes() const noexcept { return {tensor_.data, tensor_.byte_size}; }
  Shape shape() const;

  /// These set the size in bytes too, and leave the memory as it is.
  void set_dimensions(litert::OwnedArray<int32_t> dimensions);
  void set_dimensions(std::span<const int32_t> dimensions);
  void set_shape(const Shape& shape);
  /// Points the tensor at memory of its own, which moves only when it has to grow.
  std::span<std::byte> use_own_memory();

  /// Why its memory must not be read, as in "is no output"; null if it may be.
  const char* missing = nullptr;

 private:
  HeldTensor(litert::Tensor& tensor, litert::Type type, const Reporter& reporter);
  void set_scales(std::span<const float> scales, std::span<const int32_t> zero_points, int axis);

  litert::Tensor& tensor_;
  const Reporter& reporter_;
  litert::OwnedArray<int32_t> dimensions_;
  litert::OwnedArray<int32_t> signature_;
  litert::OwnedArray<float> scales_;
  litert::OwnedArray<int32_t> zero_points_;
  litert::AffineQuantization affine_{};
  litert::BlockQuantization blocks_{};
  AlignedBuffer memory_;
};

}  // namespace ferrule::compat::tflite_c
