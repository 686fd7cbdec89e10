#include "ops/core/numeric_types.h"

#include <algorithm>
#include <string>

#include "base/fail.h"

namespace ferrule::ops {
namespace {

template <typename Predicate>
bool all_operands(const Operands& operands, size_t input_count, const Predicate& holds) {
  for (size_t i = 0; i < input_count; ++i) {
    if (!holds(operands.input(i))) return false;
  }
  return holds(operands.output());
}

std::string describe_type(const TensorInfo& info) {
  std::string name(to_string(info.dtype));
  if (info.quantization.is_per_channel()) return "per-channel " + name;
  if (info.is_quantized()) return "quantized " + name;
  return is_8_bit(info.dtype) ? "unquantized " + name : name;
}

}  // namespace

void refuse_types(const Operands& operands) {
  std::string inputs;
  for (const TensorInfo* input : operands.inputs) {
    if (input != nullptr) inputs += (inputs.empty() ? "" : ", ") + describe_type(*input);
  }
  fail(ErrorCode::unsupported,
       "it is not implemented from ({}) to {}; convert the model to float32 or to full int8",
       inputs, describe_type(operands.output()));
}

void expect_one_type(const Operands& operands, size_t input_count,
                     std::initializer_list<DType> allowed) {
  const DType dtype = operands.input(0).dtype;
  const auto same = [dtype](const TensorInfo& info) { return info.dtype == dtype; };
  if (std::ranges::count(allowed, dtype) == 0 || !all_operands(operands, input_count, same)) {
    refuse_types(operands);
  }
}

void expect_8_bit_scales(const Operands& operands, size_t input_count) {
  const auto fits = [](const TensorInfo& info) {
    return info.quantization.scales.size() == (is_8_bit(info.dtype) ? 1U : 0U);
  };
  if (!all_operands(operands, input_count, fits)) refuse_types(operands);
}

void expect_no_channel_scales(const Operands& operands, size_t input_count) {
  const auto fits = [](const TensorInfo& info) { return !info.quantization.is_per_channel(); };
  if (!all_operands(operands, input_count, fits)) refuse_types(operands);
}

}  // namespace ferrule::ops
