#include "data/input.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/file.h"
#include "data/audio_input.h"
#include "data/codecs/foreign.h"
#include "data/codecs/image_formats.h"
#include "data/codecs/npz.h"
#include "data/codecs/sound.h"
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

Tensor from_npz(const NpzFile& arrays, const TensorSpec& input, size_t position,
                size_t margin = kUnzipMargin) {
  const std::string name = array_for(arrays, input, position);
  const size_t widest = static_cast<size_t>(input.info.shape.element_count()) * sizeof(double);
  return arrays.read(name.empty() && arrays.size() > 1 ? input.name : name,
                     std::min(widest + margin, kMaxUnzippedBytes));
}

AudioInput audio_input(const TensorSpec& input, const InputOptions& options) {
  return {input, options.audio, options.metadata};
}

Tensor from_file(const std::filesystem::path& path, std::span<const std::byte> bytes,
                 const TensorSpec& input, size_t position, const InputOptions& options) {
  refuse_lfs_pointer(bytes);
  if (has_raw_extension(path)) return from_raw(bytes, input.info);
  if (is_npy(bytes)) return fit_array(decode_npy(bytes), input, options);
  if (is_npz(bytes)) return fit_array(from_npz(NpzFile(bytes), input, position), input, options);
  if (is_audio(bytes))
    return audio_input(input, options).prepare(decode_audio(bytes), options.warn);
  if (is_image(bytes)) {
    const ImageInput target(input, options.image, options.metadata);
    return target.prepare(decode_image(bytes, options.background)).tensor;
  }
  refuse_foreign_file(bytes);
  fail(
      ErrorCode::invalid_input,
      "the file is {}. Give a .npy or .npz array, a JPEG, PNG, WebP or BMP image, a WAV, FLAC, Ogg "
      "or MP3 recording, or bytes in a .raw file",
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

Tensor warn_unless_finite(Tensor value, const TensorSpec& tensor, const InputOptions& options) {
  if (const size_t count = count_non_finite(value); count > 0) {
    options.warn(fmt::format("{} of the {} values for {} are NaN or infinite", count,
                             value.element_count(), quote(tensor.name)));
  }
  return value;
}

/// "float32[1, 3, -1, -1]", with -1 where a free axis after the batch has been given no dimension.
std::string describe_type(const TensorSpec& tensor) {
  Index dimensions = tensor.info.shape.extents();
  for (int axis = 1; axis < dimensions.rank(); ++axis) {
    if (is_unchosen(tensor, axis)) dimensions[axis] = -1;
  }
  return fmt::format("{}{}", to_string(tensor.info.dtype), to_string(dimensions));
}

/// Returns `decode(bytes of the file)`, and adds the file and the tensor to its errors.
template <typename Decode>
auto read_for(const std::filesystem::path& path, const TensorSpec& tensor, Decode decode) {
  const auto file = FileBytes::map(path);
  try {
    return decode(file->bytes());
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    throw Error(code == ErrorCode::invalid_argument ? ErrorCode::invalid_input : code,
                fmt::format("cannot use {} for {}, which is {}: {}", quote(path.string()),
                            quote(tensor.name), describe_type(tensor), error.what()),
                std::nullopt, tensor.name);
  }
}

}  // namespace

std::string array_for(const NpzFile& arrays, const TensorSpec& input, size_t position) {
  if (arrays.contains(input.name)) return input.name;
  std::string unnamed = fmt::format("arr_{}", position);  // As numpy.savez(file, a, b) has it.
  return arrays.size() > 1 && arrays.contains(unnamed) ? unnamed : "";
}

bool is_image_file(const std::string& source) { return is_file_of_kind(source, is_image); }

bool is_audio_file(const std::string& source) { return is_file_of_kind(source, is_audio); }

std::optional<Shape> shape_of_source(const std::string& source, const TensorSpec& input,
                                     size_t position, const InputOptions& options) {
  if (is_image_file(source) || is_audio_file(source)) {
    // A photo or a recording is one sample, so a free batch is no reason to decode it.
    const Index& signature = input.shape_signature;
    const int first = signature.rank() > 1 && signature.rank() != 3 ? 1 : 0;
    if (std::count(signature.begin() + first, signature.end(), -1) == 0) return input.info.shape;
    return read_for(source, input, [&](auto bytes) {
      if (is_audio(bytes)) return audio_input(input, options).shape_for(decode_audio(bytes));
      const ImageInput target(input, options.image, options.metadata);
      return target.shape_for(decode_image(bytes, options.background));
    });
  }
  if (parse_generator(source) || has_raw_extension(source)) return std::nullopt;
  try {
    const auto file = FileBytes::map(source);
    const std::span<const std::byte> bytes = file->bytes();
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
  const auto decode = [&](auto bytes) { return fit_array(decode_npy(bytes), tensor, options); };
  return warn_unless_finite(read_for(path, tensor, decode), tensor, options);
}

Tensor load_file(const std::filesystem::path& path, const TensorSpec& input, size_t position,
                 const InputOptions& options) {
  const auto decode = [&](auto bytes) { return from_file(path, bytes, input, position, options); };
  return warn_unless_finite(read_for(path, input, decode), input, options);
}

std::vector<Tensor> load_windows(const std::filesystem::path& path, const TensorSpec& input,
                                 const InputOptions& options) {
  return read_for(path, input, [&](auto bytes) {
    return audio_input(input, options).windows(decode_audio(bytes));
  });
}

Tensor load_input(const std::string& source, const TensorSpec& input, size_t position,
                  const InputOptions& options) {
  if (const std::optional<Generator> generator = parse_generator(source)) {
    return generate(input.info, *generator, options.seed, position);
  }
  return load_file(source, input, position, options);
}

}  // namespace ferrule::processing
