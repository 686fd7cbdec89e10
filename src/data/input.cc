#include "data/input.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "data/image.h"
#include "tensor/convert.h"
#include "tensor/generate.h"
#include "tensor/npy.h"

namespace ferrule {
namespace {

Shape with_batch_axis(const Shape& shape) {
  Index extents{1};
  for (const int64_t extent : shape) extents.push_back(extent);
  return Shape(extents);
}

Shape channels_last(const Shape& nchw) { return {nchw[0], nchw[2], nchw[3], nchw[1]}; }

bool differs_only_on_free_axes(const Shape& shape, const Index& signature) {
  return std::equal(shape.begin(), shape.end(), signature.begin(), signature.end(),
                    [](int64_t extent, int64_t wanted) { return wanted < 0 || extent == wanted; });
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
  Tensor result = quantize(array, info.dtype, info.quantization);
  const std::vector<double> kept = real_values(result);
  const double step = std::ranges::max(info.quantization.scales);
  size_t clipped = 0;
  // Data that spans the range exactly can overshoot by a step, which is no cause for alarm.
  for (size_t i = 0; i < values.size(); ++i) clipped += std::abs(values[i] - kept[i]) > 2 * step;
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

bool has_raw_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension == ".raw" || extension == ".bin";
}

Tensor from_raw(std::span<const std::byte> bytes, const TensorInfo& info) {
  if (bytes.size() != info.byte_size()) {
    fail(ErrorCode::invalid_input, "the file has {} bytes, and {} takes {}", bytes.size(),
         to_string(info), info.byte_size());
  }
  Tensor tensor = Tensor::from_bytes(info, bytes);
  return info.dtype == DType::boolean ? convert(tensor, DType::boolean) : tensor;
}

Tensor from_file(const std::filesystem::path& path, std::span<const std::byte> bytes,
                 const TensorSpec& input, const InputOptions& options) {
  if (has_raw_extension(path)) return from_raw(bytes, input.info);
  if (is_npy(bytes)) return fit_array(decode_npy(bytes), input, options);
  if (is_image(bytes)) return image_to_input(decode_image(bytes), input.info, options.range);
  if (path.extension() == ".npz" || path.extension() == ".wav") {
    fail(ErrorCode::unsupported, "{} files are not supported; save the values with numpy.save",
         path.extension().string());
  }
  fail(ErrorCode::invalid_input,
       "the file is {}. Give a .npy array, a JPEG, PNG or BMP image, or bytes in a .raw file",
       bytes.empty() ? "empty" : "of no known kind");
}

void warn_unless_finite(const Tensor& value, const TensorSpec& tensor,
                        const InputOptions& options) {
  if (const size_t count = count_non_finite(value); count > 0) {
    options.warn(fmt::format("{} of the {} values for {} are NaN or infinite", count,
                             value.element_count(), quote(tensor.name)));
  }
}

/// Returns `decode(bytes of the file)`, and adds the file and the tensor to its errors.
template <typename Decode>
Tensor read_for(const std::filesystem::path& path, const TensorSpec& tensor,
                const InputOptions& options, Decode decode) {
  const auto file = FileBytes::map(path);
  try {
    Tensor value = decode(file->bytes());
    warn_unless_finite(value, tensor, options);
    return value;
  } catch (const Error& error) {
    throw Error(error.code() == ErrorCode::unsupported ? error.code() : ErrorCode::invalid_input,
                fmt::format("cannot use {} for {}, which is {}: {}", quote(path.string()),
                            quote(tensor.name), to_string(tensor.info), error.what()),
                std::nullopt, tensor.name);
  }
}

}  // namespace

Tensor fit_array(const Tensor& array, const TensorSpec& tensor, const InputOptions& options) {
  const TensorInfo& info = tensor.info;
  check_shape(array.shape(), tensor);
  const Tensor shaped = Tensor::borrow({array.dtype(), info.shape}, array.bytes());
  const Tensor converted = info.is_quantized()    ? quantize_array(shaped, tensor, options)
                           : is_float(info.dtype) ? convert(shaped, info.dtype)
                                                  : convert_integers(shaped, info.dtype);
  return Tensor::from_bytes(info, converted.bytes());
}

Tensor load_array(const std::filesystem::path& path, const TensorSpec& tensor,
                  const InputOptions& options) {
  return read_for(path, tensor, options,
                  [&](auto bytes) { return fit_array(decode_npy(bytes), tensor, options); });
}

Tensor load_input(const std::string& source, const TensorSpec& input, size_t position,
                  const InputOptions& options) {
  if (const std::optional<Generator> generator = parse_generator(source)) {
    return generate(input.info, *generator, options.seed, position);
  }
  return read_for(source, input, options,
                  [&](auto bytes) { return from_file(source, bytes, input, options); });
}

}  // namespace ferrule
