#include "formats/tflite/expanded_weights.h"

#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule::tflite {
namespace {

template <int kBits>
void unpack_values(std::span<const std::byte> packed, bool is_signed, std::span<std::byte> values) {
  constexpr size_t kPerByte = 8 / kBits;
  const int sign = is_signed ? 1 << (kBits - 1) : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const int field =
        std::to_integer<int>(packed[i / kPerByte] >> (i % kPerByte * kBits)) & ((1 << kBits) - 1);
    values[i] = static_cast<std::byte>((field ^ sign) - sign);
  }
}

}  // namespace

ConstantValue ExpandedWeights::unpack(const TensorInfo& info, std::span<const std::byte> packed,
                                      int bits, const std::shared_ptr<const FileBytes>& file) {
  const size_t count = info.byte_size();
  const size_t packed_size = divide_up(count * static_cast<size_t>(bits), 8);
  if (packed.size() < packed_size) {
    fail(ErrorCode::invalid_model, "{} values of {} bits take {} bytes, and its buffer has {}",
         count, bits, packed_size, packed.size());
  }
  using Sources = std::span<const Tensor* const>;
  ConstantValue& shared = unpacked_[{packed.data(), count, bits, info.dtype}];
  if (shared && shared.info() == info) return shared;
  if (shared) {
    return ConstantValue::computed(info, {shared}, [info, shared](Sources /*loaded*/) {
      const std::shared_ptr<const Tensor> values = shared.load();
      return Tensor::borrow(info, values->bytes(), values);
    });
  }
  charge(info);
  const ConstantValue stored = ConstantValue::in_file(
      {DType::uint8, {static_cast<int64_t>(packed_size)}}, packed.first(packed_size), file);
  return shared = ConstantValue::computed(info, {stored}, [info, bits](Sources given) {
           Tensor values(info);
           const auto unpack_all = bits == 4 ? unpack_values<4> : unpack_values<2>;
           unpack_all(given[0]->bytes(), info.dtype == DType::int8, values.mutable_bytes());
           return values;
         });
}

std::shared_ptr<Tensor> ExpandedWeights::make_dense(const TensorInfo& info) {
  charge(info);
  auto tensor = std::make_shared<Tensor>(info);
  dense_.insert(tensor);
  return tensor;
}

void ExpandedWeights::charge(const TensorInfo& info) {
  if (info.byte_size() > limit_ - used_) {
    fail(ErrorCode::over_limit,
         "as {} it takes the model's sparse and packed weights past {} bytes, which is {} MiB plus "
         "{} times the file's size; convert the model with dense weights",
         to_string(info), limit_, kFreeBytes >> 20, kBytesPerFileByte);
  }
  used_ += info.byte_size();
}

}  // namespace ferrule::tflite
