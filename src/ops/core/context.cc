#include "ops/core/context.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace ferrule {

void InferContext::expect_operands(size_t required, size_t optional, size_t output_count) const {
  if (inputs.size() < required || inputs.size() > required + optional) {
    fail(ErrorCode::invalid_model, "it has {} inputs and takes {}{}", inputs.size(), required,
         optional == 0 ? "" : fmt::format(" to {}", required + optional));
  }
  for (size_t i = 0; i < required; ++i) {
    if (!has_input(i)) fail(ErrorCode::invalid_model, "input {} is missing", i);
  }
  if (outputs.size() != output_count) {
    fail(ErrorCode::invalid_model, "it has {} outputs and gives {}", outputs.size(), output_count);
  }
}

const Tensor& InferContext::known_value(size_t i) const {
  values_read |= uint64_t{1} << std::min<size_t>(i, 63);
  if (values[i] == nullptr) throw ValueNeeded{};
  return *values[i];
}

std::vector<int64_t> InferContext::known_integers(size_t i) const {
  const DType dtype = input(i).dtype;
  if (dtype != DType::int32 && dtype != DType::int64) {
    fail(ErrorCode::invalid_model, "input {} is {} and must be int32 or int64", i,
         to_string(dtype));
  }
  const Tensor& value = known_value(i);
  if (dtype == DType::int64) {
    const auto integers = value.values<int64_t>();
    return {integers.begin(), integers.end()};
  }
  const auto integers = value.values<int32_t>();
  return {integers.begin(), integers.end()};
}

double BoundContext::sum_error(int64_t terms) const noexcept {
  const auto count = static_cast<double>(terms);
  const double worst = count + 2;
  const double typical = std::min(worst, 4 * std::sqrt(count));
  return (confidence == Confidence::worst_case ? worst : typical) * kUnitRoundoff;
}

}  // namespace ferrule
