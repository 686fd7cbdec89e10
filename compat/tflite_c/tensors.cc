// The functions of tensors and of arrays of dimensions. They read the structs alone, so they serve
// those that an application fills too.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "base/fail.h"
#include "tflite_c/held_tensor.h"

namespace ferrule::compat::tflite_c {

struct QuantizationParameters {
  float scale;
  int32_t zero_point;
};

namespace {

/// `size` is that of the application's memory.
Status check_copy(const litert::Tensor* tensor, const void* memory, size_t size, bool is_write) {
  if (tensor == nullptr) return Status::error;
  const HeldTensor* held = HeldTensor::holder_of(*tensor);
  return (held == nullptr ? Reporter() : held->reporter()).status_of([&] {
    const auto refuse = [&](const std::string& reason) {
      fail(ErrorCode::invalid_argument, "the tensor {} {}",
           quote(tensor->name == nullptr ? "" : tensor->name), reason);
    };
    const char* missing = held == nullptr ? nullptr : held->missing;
    if (missing != nullptr && (!is_write || tensor->data == nullptr)) refuse(missing);
    if (size != tensor->byte_size) {
      refuse(fmt::format("has {} bytes, and the buffer has {}", tensor->byte_size, size));
    }
    if (size > 0 && (tensor->data == nullptr || memory == nullptr)) {
      refuse("or the buffer has no memory");
    }
    if (is_write && tensor->allocation == litert::Allocation::constant) refuse("is a constant");
  });
}

}  // namespace

FERRULE_TFLITE_API litert::Type TfLiteTensorType(const litert::Tensor* tensor) {
  return tensor->type;
}

FERRULE_TFLITE_API int32_t TfLiteTensorNumDims(const litert::Tensor* tensor) {
  return tensor->dimensions == nullptr ? -1 : tensor->dimensions->size;
}

FERRULE_TFLITE_API int32_t TfLiteTensorDim(const litert::Tensor* tensor, int32_t axis) {
  const std::span<const int32_t> dimensions = litert::values_of(tensor->dimensions);
  return axis >= 0 && axis < std::ssize(dimensions) ? dimensions[static_cast<size_t>(axis)] : -1;
}

FERRULE_TFLITE_API const litert::Ints* TfLiteTensorGetDimsSignature(const litert::Tensor* tensor) {
  return litert::values_of(tensor->signature).empty() ? tensor->dimensions : tensor->signature;
}

FERRULE_TFLITE_API size_t TfLiteTensorByteSize(const litert::Tensor* tensor) {
  return tensor->byte_size;
}

FERRULE_TFLITE_API void* TfLiteTensorData(const litert::Tensor* tensor) { return tensor->data; }

FERRULE_TFLITE_API const char* TfLiteTensorName(const litert::Tensor* tensor) {
  return tensor->name;
}

FERRULE_TFLITE_API QuantizationParameters
TfLiteTensorQuantizationParams(const litert::Tensor* tensor) {
  return {tensor->scale, tensor->zero_point};
}

FERRULE_TFLITE_API Status TfLiteTensorCopyFromBuffer(litert::Tensor* tensor, const void* from,
                                                     size_t size) {
  const Status status = check_copy(tensor, from, size, /*is_write=*/true);
  if (status == Status::ok && size > 0) std::memmove(tensor->data, from, size);
  return status;
}

FERRULE_TFLITE_API Status TfLiteTensorCopyToBuffer(const litert::Tensor* tensor, void* to,
                                                   size_t size) {
  const Status status = check_copy(tensor, to, size, /*is_write=*/false);
  if (status == Status::ok && size > 0) std::memmove(to, tensor->data, size);
  return status;
}

// An opaque tensor, as the code of a TfLiteOperator sees it, is a plain one.
FERRULE_TFLITE_API litert::Type TfLiteOpaqueTensorType(const litert::Tensor* tensor) {
  return TfLiteTensorType(tensor);
}
FERRULE_TFLITE_API int32_t TfLiteOpaqueTensorNumDims(const litert::Tensor* tensor) {
  return TfLiteTensorNumDims(tensor);
}
FERRULE_TFLITE_API int32_t TfLiteOpaqueTensorDim(const litert::Tensor* tensor, int32_t axis) {
  return TfLiteTensorDim(tensor, axis);
}
FERRULE_TFLITE_API size_t TfLiteOpaqueTensorByteSize(const litert::Tensor* tensor) {
  return TfLiteTensorByteSize(tensor);
}
FERRULE_TFLITE_API void* TfLiteOpaqueTensorData(const litert::Tensor* tensor) {
  return TfLiteTensorData(tensor);
}
FERRULE_TFLITE_API const char* TfLiteOpaqueTensorName(const litert::Tensor* tensor) {
  return TfLiteTensorName(tensor);
}
FERRULE_TFLITE_API QuantizationParameters
TfLiteOpaqueTensorGetQuantizationParams(const litert::Tensor* tensor) {
  return TfLiteTensorQuantizationParams(tensor);
}
FERRULE_TFLITE_API Status TfLiteOpaqueTensorCopyFromBuffer(litert::Tensor* tensor, const void* from,
                                                           size_t size) {
  return TfLiteTensorCopyFromBuffer(tensor, from, size);
}
FERRULE_TFLITE_API Status TfLiteOpaqueTensorCopyToBuffer(const litert::Tensor* tensor, void* to,
                                                         size_t size) {
  return TfLiteTensorCopyToBuffer(tensor, to, size);
}
FERRULE_TFLITE_API litert::Allocation TfLiteOpaqueTensorGetAllocationType(
    const litert::Tensor* tensor) {
  return tensor->allocation;
}
FERRULE_TFLITE_API void TfLiteOpaqueTensorSetAllocationTypeToDynamic(litert::Tensor* tensor) {
  tensor->allocation = litert::Allocation::dynamic;
}

FERRULE_TFLITE_API const char* TfLiteTypeGetName(litert::Type type) {
  constexpr std::array kNames = {
      "NOTYPE",    "FLOAT32", "INT32",   "UINT8",    "INT64",      "STRING", "BOOL",     "INT16",
      "COMPLEX64", "INT8",    "FLOAT16", "FLOAT64",  "COMPLEX128", "UINT64", "RESOURCE", "VARIANT",
      "UINT32",    "UINT16",  "INT4",    "BFLOAT16", "INT2",       "UINT4"};
  const auto number = static_cast<size_t>(type);
  return number < kNames.size() ? kNames[number] : "Unknown type";
}

FERRULE_TFLITE_API litert::Ints* TfLiteIntArrayCreate(int size) {
  if (size < 0) return nullptr;
  auto* array = static_cast<litert::Ints*>(std::calloc(static_cast<size_t>(size) + 1, sizeof(int)));
  if (array != nullptr) array->size = size;
  return array;
}

FERRULE_TFLITE_API litert::Ints* TfLiteIntArrayCopy(const litert::Ints* array) {
  if (array == nullptr) return nullptr;
  return Reporter().pointer_from([&] { return litert::make_array(array->values()).release(); });
}

FERRULE_TFLITE_API void TfLiteIntArrayFree(litert::Ints* array) { std::free(array); }

FERRULE_TFLITE_API int TfLiteIntArrayEqualsArray(const litert::Ints* array, int size,
                                                 const int* values) {
  const std::span other(values, static_cast<size_t>(std::max(size, 0)));
  return std::ranges::equal(litert::values_of(array), other) ? 1 : 0;
}

FERRULE_TFLITE_API int TfLiteIntArrayEqual(const litert::Ints* a, const litert::Ints* b) {
  if (a == nullptr || b == nullptr) return a == b ? 1 : 0;
  return TfLiteIntArrayEqualsArray(a, b->size, b->values().data());
}

}  // namespace ferrule::compat::tflite_c
