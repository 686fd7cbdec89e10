#include "tflite_c/held_tensor.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/fail.h"

namespace ferrule::compat::tflite_c {
namespace {

/// By DType, LiteRT's number for it.
constexpr std::array<int, 13> kTypeNumbers = {6, 9, 3, 7, 17, 2, 16, 4, 13, 10, 1, 11, 8};

}  // namespace

litert::Type type_of(DType dtype) noexcept {
  return static_cast<litert::Type>(kTypeNumbers[static_cast<size_t>(dtype)]);
}

size_t element_size(litert::Type type) noexcept {
  const auto found = std::ranges::find(kTypeNumbers, static_cast<int>(type));
  if (found == kTypeNumbers.end()) return 0;
  return dtype_size(static_cast<DType>(found - kTypeNumbers.begin()));
}

HeldTensor::HeldTensor(litert::Tensor& tensor, litert::Type type, const Reporter& reporter)
    : tensor_(tensor), reporter_(reporter) {
  tensor_ = {.type = type,
             .allocation = litert::Allocation::arena,
             .allocator = this,
             .name = "",
             .buffer_handle = -1};
}

HeldTensor::HeldTensor(litert::Tensor& tensor, const lite::StoredTensor& stored,
                       const Reporter& reporter)
    : HeldTensor(tensor, litert::type_from_file(stored.type), reporter) {
  tensor_.name = stored.name.c_str();
  tensor_.is_variable = stored.is_variable;
  signature_ = litert::make_array<int32_t>(stored.shape_signature);
  tensor_.signature = signature_.get();
  set_scales(stored.scales, stored.zero_points, stored.axis);
  if (!stored.blocks) return;
  blocks_ = {stored.blocks->scales, stored.blocks->zero_points, stored.blocks->size, stored.axis};
  tensor_.quantization = {litert::Scheme::blocks, &blocks_};
}

HeldTensor::HeldTensor(litert::Tensor& tensor, const TensorInfo& info, const Reporter& reporter)
    : HeldTensor(tensor, type_of(info.dtype), reporter) {
  set_scales(info.quantization.scales, info.quantization.zero_points, info.quantization.axis);
  set_shape(info.shape);
}

void HeldTensor::set_scales(std::span<const float> scales, std::span<const int32_t> zero_points,
                            int axis) {
  if (scales.empty()) return;
  // A file may store once a zero point that all channels share.
  std::vector<int32_t> each(zero_points.begin(), zero_points.end());
  each.resize(scales.size(), each.empty() ? 0 : each.front());
  scales_ = litert::make_array(scales);
  zero_points_ = litert::make_array<int32_t>(each);
  affine_ = {scales_.get(), zero_points_.get(), axis};
  tensor_.quantization = {litert::Scheme::affine, &affine_};
  if (scales.size() > 1) return;
  tensor_.scale = scales.front();
  tensor_.zero_point = each.front();
}

Shape HeldTensor::shape() const {
  Index dimensions;
  for (const int32_t dimension : litert::values_of(dimensions_.get()))
    dimensions.push_back(dimension);
  return Shape(dimensions);
}

void HeldTensor::set_dimensions(litert::OwnedArray<int32_t> dimensions) {
  dimensions_ = std::move(dimensions);
  tensor_.dimensions = dimensions_.get();
  tensor_.byte_size = 0;
  // A file may have -1 in the shape of a result, until that is inferred.
  if (std::ranges::any_of(dimensions_->values(), [](int32_t each) { return each < 0; })) return;
  tensor_.byte_size = static_cast<size_t>(shape().element_count()) * element_size(tensor_.type);
}

void HeldTensor::set_dimensions(std::span<const int32_t> dimensions) {
  if (dimensions_ && std::ranges::equal(dimensions_->values(), dimensions)) return;
  set_dimensions(litert::make_array(dimensions));
}

void HeldTensor::set_shape(const Shape& shape) {
  if (dimensions_ && std::ranges::equal(dimensions_->values(), shape)) return;
  set_dimensions(lite::to_dimensions(shape));
}

std::span<std::byte> HeldTensor::use_own_memory() {
  if (memory_.data() == nullptr || memory_.size() < tensor_.byte_size) {
    tensor_.data = nullptr;
    memory_ = AlignedBuffer(tensor_.byte_size);
  }
  tensor_.data = memory_.data();
  return bytes();
}

}  // namespace ferrule::compat::tflite_c
