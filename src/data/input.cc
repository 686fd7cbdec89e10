#include "data/input.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/file.h"
#include "data/codecs/image_formats.h"
#include "data/codecs/npz.h"
#include "data/codecs/wav.h"
#include "data/image_input.h"
#include "data/read_file.h"
#include "data/values.h"
#include "tensor/convert.h"
#include "tensor/generate.h"
#include "tensor/npy.h"

namespace ferrule::processing {
namespace {

/// A zipped array up to this much larger than its input is still unzipped, so that the error can
/// name its wrong shape.
constexpr size_t kUnzipMargin = size_t{64} << 20;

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

/// The name of the array that is meant for an input; empty if there is none.
std::string array_for(const NpzFile& arrays, const TensorSpec& input, size_t position) {
  if (arrays.contains(input.name)) return input.name;
  std::string unnamed = fmt::format("arr_{}", position);  // As numpy.savez(file, a, b) has it.
  return arrays.size() > 1 && arrays.contains(unnamed) ? unnamed : "";
}

Shape with_length(const TensorSpec& input, int64_t frames) {
  Index dimensions = input.info.shape.extents();
  int axis = dimensions.rank() - 1;
  while (axis >= 0 && input.shape_signature[axis] >= 0) --axis;
  // The first of several axes is a batch.
  if (axis > 0 || (axis == 0 && dimensions.rank() == 1)) dimensions[axis] = frames;
  return Shape(dimensions);
}

Tensor from_npz(const NpzFile& arrays, const TensorSpec& input, size_t position,
                size_t margin = kUnzipMargin) {
  const std::string name = array_for(arrays, input, position);
  const size_t widest = static_cast<size_t>(input.info.shape.element_count()) * sizeof(double);
  return arrays.read(name.empty() && arrays.size() > 1 ? input.name : name,
                     std::min(widest + margin, kMaxUnzippedBytes));
}

Tensor from_file(const std::filesystem::path& path, std::span<const std::byte> bytes,
                 const TensorSpec& input, size_t position, const InputOptions& options) {
  if (has_raw_extension(path)) return from_raw(bytes, input.info);
  if (is_npy(bytes)) return fit_array(decode_npy(bytes), input, options);
  if (is_npz(bytes)) return fit_array(from_npz(NpzFile(bytes), input, position), input, options);
  if (is_wav(bytes)) return fit_audio(decode_wav(bytes), input, options);
  if (is_image(bytes)) {
    const ImageOptions image = image_options(input, options);
    return prepare_image(decode_image(bytes), input.info, image).tensor;
  }
  fail(ErrorCode::invalid_input,
       "the file is {}. Give a .npy or .npz array, a JPEG, PNG or BMP image, a WAV recording, or "
       "bytes in a .raw file",
       bytes.empty() ? "empty" : "of no known kind");
}

/// Whether `source` is a file whose format is detected from its content, and `is_kind` accepts that
/// content.
bool is_file_of_kind(const std::string& source, bool (*is_kind)(std::span<const std::byte>)) {
  if (parse_generator(source) || has_raw_extension(source)) return false;
  try {
    return is_kind(FileBytes::map(source)->bytes());
  } catch (const Error&) {
    return false;  // load_input() reports the error.
  }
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
    const ErrorCode code = error.code();
    throw Error(code == ErrorCode::invalid_argument ? ErrorCode::invalid_input : code,
                fmt::format("cannot use {} for {}, which is {}: {}", quote(path.string()),
                            quote(tensor.name), to_string(tensor.info), error.what()),
                std::nullopt, tensor.name);
  }
}

}  // namespace

ImageOptions image_options(const TensorSpec& input, const InputOptions& options) {
  const ImageShape shape = image_shape(input.info.shape, options.image.layout);
  check_size_is_chosen(input, options.image.layout);
  ImageOptions image;
  try {
    image = with_metadata(options.image, options.metadata, input);
  } catch (const Error& error) {
    fail(error.code(), "{}. Give the pixel range with --range=LO:HI", error.what());
  }
  if (image.normalization) {
    check_normalization(*image.normalization, shape.channels);
  } else if (!is_8_bit(input.info)) {
    fail(ErrorCode::invalid_input,
         "the pixel range that the model was trained on is not known, and a wrong guess gives "
         "confident wrong answers. The usual choices are --range=0:1, --range=-1:1 and "
         "--range=0:255");
  }
  return image;
}

bool is_image_file(const std::string& source) { return is_file_of_kind(source, is_image); }

std::optional<Shape> shape_of_source(const std::string& source, const TensorSpec& input,
                                     size_t position) {
  if (parse_generator(source) || has_raw_extension(source)) return std::nullopt;
  try {
    const auto file = FileBytes::map(source);
    const std::span<const std::byte> bytes = file->bytes();
    if (is_wav(bytes)) return with_length(input, decode_wav(bytes).samples.shape()[0]);
    if (!is_npy(bytes) && !is_npz(bytes)) return std::nullopt;
    const Shape shape = is_npy(bytes)
                            ? decode_npy(bytes).shape()
                            : from_npz(NpzFile(bytes), input, position, kMaxUnzippedBytes).shape();
    Index dimensions;
    if (shape.rank() + 1 == input.info.shape.rank()) dimensions.push_back(1);
    for (const int64_t dimension : shape) dimensions.push_back(dimension);
    return Shape(dimensions);
  } catch (const Error&) {
    return std::nullopt;  // load_input() reports the error.
  }
}

std::vector<size_t> inputs_in_archive(const std::string& source,
                                      std::span<const TensorSpec> inputs) {
  if (!is_file_of_kind(source, is_npz)) return {};
  return read_file(source, [inputs](auto bytes) {
    const NpzFile arrays(bytes);
    std::vector<size_t> positions;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!array_for(arrays, inputs[i], i).empty()) positions.push_back(i);
    }
    return positions;
  });
}

Tensor load_array(const std::filesystem::path& path, const TensorSpec& tensor,
                  const InputOptions& options) {
  return read_for(path, tensor, options,
                  [&](auto bytes) { return fit_array(decode_npy(bytes), tensor, options); });
}

Tensor load_file(const std::filesystem::path& path, const TensorSpec& input, size_t position,
                 const InputOptions& options) {
  return read_for(path, input, options,
                  [&](auto bytes) { return from_file(path, bytes, input, position, options); });
}

Tensor load_input(const std::string& source, const TensorSpec& input, size_t position,
                  const InputOptions& options) {
  if (const std::optional<Generator> generator = parse_generator(source)) {
    return generate(input.info, *generator, options.seed, position);
  }
  return load_file(source, input, position, options);
}

}  // namespace ferrule::processing
