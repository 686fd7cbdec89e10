#include "data/values.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

void require_real(const Tensor& tensor) {
  if (tensor.dtype() == DType::complex64) {
    fail(ErrorCode::invalid_input, "the values are complex; take their real part or magnitude");
  }
}

}  // namespace

void check_normalization(const Normalization& normalization, int64_t channels) {
  for (const std::vector<double>* numbers : {&normalization.mean, &normalization.stddev}) {
    if (numbers->size() != 1 && std::ssize(*numbers) != channels) {
      fail(ErrorCode::invalid_argument,
           "the normalisation has {} means and {} deviations for {} channel{}; it needs one of "
           "each, or one per channel",
           normalization.mean.size(), normalization.stddev.size(), channels,
           channels == 1 ? "" : "s");
    }
    if (!std::ranges::all_of(*numbers, [](double number) { return std::isfinite(number); })) {
      fail(ErrorCode::invalid_argument, "the normalisation has a number that is not finite");
    }
  }
  if (std::ranges::count(normalization.stddev, 0.0) > 0) {
    fail(ErrorCode::invalid_argument, "the normalisation divides by a deviation of 0");
  }
  const auto [black, white] = normalization.range.value_or(PixelRange{});
  if (!std::isfinite(white - black) || white == black) {
    fail(ErrorCode::invalid_argument, "the pixel range is {} to {}, not two different numbers",
         black, white);
  }
}

Tensor normalize(const Tensor& tensor, const Normalization& normalization, int channel_axis) {
  require_real(tensor);
  const Shape shape = tensor.shape().rank() == 0 ? Shape{1} : tensor.shape();
  if (channel_axis < -shape.rank() || channel_axis >= shape.rank()) {
    fail(ErrorCode::invalid_argument, "{} has no axis {}", to_string(tensor.info()), channel_axis);
  }
  const int axis = (channel_axis + shape.rank()) % shape.rank();
  check_normalization(normalization, shape[axis]);
  const auto run = static_cast<size_t>(shape.product(axis + 1, shape.rank()));
  const std::vector<double> values = real_values(tensor);
  Tensor result(DType::float32, tensor.shape());
  for (size_t i = 0; float& value : result.mutable_values<float>()) {
    value = static_cast<float>(normalized(values[i], normalization, i / run));
    ++i;
  }
  return result;
}

Tensor quantize(const Tensor& tensor, DType dtype, const Quantization& quantization) {
  require_real(tensor);
  if (quantization.empty()) fail(ErrorCode::invalid_argument, "quantizing needs a scale");
  return ferrule::quantize(ferrule::dequantize(tensor), dtype, quantization);
}

Tensor dequantize(const Tensor& tensor) {
  require_real(tensor);
  return ferrule::dequantize(tensor);
}

Tensor cast(const Tensor& tensor, DType dtype) { return convert(tensor, dtype); }

}  // namespace ferrule::processing
