// fit_array(): turns an array into a tensor of an input's type and shape.

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/fail.h"
#include "data/input.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

Shape with_batch_axis(const Shape& shape) {
  Index dimensions{1};
  for (const int64_t dimension : shape) dimensions.push_back(dimension);
  return Shape(dimensions);
}

Shape channels_last(const Shape& nchw) { return {nchw[0], nchw[2], nchw[3], nchw[1]}; }

bool differs_only_on_free_axes(const Shape& shape, const Index& signature) {
  return std::equal(
      shape.begin(), shape.end(), signature.begin(), signature.end(),
      [](int64_t dimension, int64_t wanted) { return wanted < 0 || dimension == wanted; });
}

std::string shape_remedy(const Shape& given, const TensorSpec& tensor) {
  const Shape& wanted = tensor.info.shape;
  if (given.rank() == 4 && wanted.rank() == 4) {
    if (channels_last(given) == wanted) {
      return "It looks like NCHW, and the model takes NHWC: save array.transpose(0, 2, 3, 1)";
    }
    if (channels_last(wanted) == given) {
      return "It looks like NHWC, and the model takes NCHW: save array.transpose(0, 3, 1, 2)";
    }
  }
  if (given.rank() == 3 && channels_last(with_batch_axis(given)) == wanted) {
    return "It looks like NCHW without the batch, and the model takes NHWC: save "
           "array.transpose(1, 2, 0)";
  }
  if (differs_only_on_free_axes(given, tensor.shape_signature)) {
    return "The model leaves those axes free: set them with --shape";
  }
  return given.element_count() == wanted.element_count() ? "Reshape or transpose the array"
                                                         : "Save an array of that shape";
}

void check_shape(const Shape& given, const TensorSpec& tensor) {
  const Shape& wanted = tensor.info.shape;
  if (given == wanted) return;
  if (given.rank() + 1 == wanted.rank() && with_batch_axis(given) == wanted) return;
  fail(ErrorCode::invalid_input, "the array has shape {}, not {}. {}", to_string(given),
       to_string(wanted), shape_remedy(given, tensor));
}

Tensor quantize_array(const Tensor& array, const TensorSpec& tensor, const InputOptions& options) {
  const TensorInfo& info = tensor.info;
  if (!is_float(array.dtype()) && !options.real_values) {
    if (array.dtype() == info.dtype) return array;
    fail(ErrorCode::invalid_input,
         "{0} values for a quantized {1} tensor are ambiguous. Add --real-values to quantize them, "
         "or save them as {1} if they are quantized already",
         to_string(array.dtype()), to_string(info.dtype));
  }
  const std::vector<double> values = stored_values(array);
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) {
    fail(ErrorCode::invalid_input, "the array holds NaN, which cannot be quantized");
  }
  Tensor result = ferrule::quantize(array, info.dtype, info.quantization);
  const std::vector<double> kept = real_values(result);
  const double step = std::ranges::max(info.quantization.scales);
  const double span = step * std::exp2(8.0 * static_cast<double>(dtype_size(info.dtype)));
  size_t clipped = 0;
  size_t far_outside = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    // Data that spans the range exactly can overshoot by a step, which needs no warning.
    clipped += std::abs(values[i] - kept[i]) > 2 * step;
    far_outside += std::abs(values[i] - kept[i]) > span;
  }
  // A model is calibrated to clip a few outliers. This many mean that the data has another scale.
  if (far_outside > 1 && far_outside * 10 > values.size()) {
    fail(ErrorCode::invalid_input,
         "{} of the {} values are far outside the range of the quantized tensor, which spans "
         "{:.3g}. "
         "Scale them as in training, or save them as {} if they are quantized already",
         far_outside, values.size(), span, to_string(info.dtype));
  }
  if (clipped > 0) {
    options.warn(fmt::format("{} of the {} values for {} are outside its range and were clipped",
                             clipped, values.size(), quote(tensor.name)));
  }
  return result;
}

Tensor convert_integers(const Tensor& array, DType dtype) {
  if (is_float(array.dtype())) {
    fail(ErrorCode::invalid_input,
         "{0} values are not rounded for a tensor of plain integers; save them as {1}",
         to_string(array.dtype()), to_string(dtype));
  }
  Tensor result = convert(array, dtype);
  const Tensor back = convert(result, array.dtype());
  const auto changed = std::ranges::mismatch(array.bytes(), back.bytes()).in1;
  if (changed != array.bytes().end()) {
    const size_t i =
        static_cast<size_t>(changed - array.bytes().begin()) / dtype_size(back.dtype());
    fail(ErrorCode::invalid_input, "the value {:.0f} at {} does not fit in {}",
         stored_values(array)[i], to_string(array.shape().unflatten(static_cast<int64_t>(i))),
         to_string(dtype));
  }
  return result;
}

Tensor convert_array(const Tensor& array, const TensorSpec& tensor, const InputOptions& options) {
  const DType dtype = tensor.info.dtype;
  if (array.dtype() == DType::complex64 && dtype != DType::complex64) {
    fail(ErrorCode::invalid_input, "the array is complex; save its real part or its magnitude");
  }
  if (tensor.info.is_quantized()) return quantize_array(array, tensor, options);
  if (is_float(dtype) || dtype == DType::complex64) return convert(array, dtype);
  return convert_integers(array, dtype);
}

}  // namespace

Tensor fit_array(const Tensor& array, const TensorSpec& tensor, const InputOptions& options) {
  TensorInfo info = tensor.info;
  const Shape batched = array.shape().rank() + 1 == info.shape.rank()
                            ? with_batch_axis(array.shape())
                            : array.shape();
  if (tensor.is_dynamic) {
    info.shape = array.shape();
  } else if (options.fill_free_axes && differs_only_on_free_axes(batched, tensor.shape_signature)) {
    info.shape = batched;
  } else {
    check_shape(array.shape(), tensor);
  }
  const Tensor shaped = Tensor::borrow({array.dtype(), info.shape}, array.bytes());
  return Tensor::from_bytes(info, convert_array(shaped, tensor, options).bytes());
}

}  // namespace ferrule::processing
