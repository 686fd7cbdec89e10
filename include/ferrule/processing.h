// From an application's data to a model's inputs, and from its outputs to answers. This is the data
// library, which is apart from the engine so that the engine links no decoder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/export.h"
#include "ferrule/image.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule::processing {

// Values

/// (value - mean) / stddev. Each has one number, or one per channel.
struct Normalization {
  std::vector<double> mean = {0};
  std::vector<double> stddev = {1};

  /// Takes the pixel values 0 and 255 to `black` and `white`.
  static Normalization to_range(double black, double white) {
    const double stddev = 255 / (white - black);
    return {{-black * stddev}, {stddev}};
  }
};

/// float32, from the real values. A negative `channel_axis` counts from the end.
FERRULE_API Tensor normalize(const Tensor& tensor, const Normalization& normalization,
                             int channel_axis = -1);
/// The real values, quantized as a QUANTIZE operator does: ties away from zero, saturating.
FERRULE_API Tensor quantize(const Tensor& tensor, DType dtype, const Quantization& quantization);
/// The real values as float32. A tensor that is not quantized is only converted.
FERRULE_API Tensor dequantize(const Tensor& tensor);
/// The stored values in another type. Integers saturate, floats truncate, and NaN becomes 0.
FERRULE_API Tensor cast(const Tensor& tensor, DType dtype);

// Files

inline constexpr int64_t kMaxAudioSamples = int64_t{1} << 28;
inline constexpr size_t kMaxUnzippedBytes = size_t{1} << 31;

/// A .npy file, or the array `name` of a .npz file. The only array needs no name.
FERRULE_API Tensor read_array(const std::filesystem::path& path, std::string_view name = {});

struct Audio {
  /// float32[frames, channels], with full scale at -1 and 1.
  Tensor samples;
  int sample_rate = 0;
};

FERRULE_API Audio read_wav(const std::filesystem::path& path);

/// One label per line of UTF-8 text, without the blanks around it. Empty lines at the end are
/// dropped; others are classes without a name.
FERRULE_API std::vector<std::string> read_labels(const std::filesystem::path& path);

// The metadata in a .tflite file. It is read only by these calls, which throw `invalid_model` when
// the part that they need is damaged.

FERRULE_API std::optional<Normalization> input_normalization(const Program& program, int input = 0);
/// Empty if there are none. `locale`, such as "de" or "pt-BR", picks one of several languages, and
/// the default is the file's first.
FERRULE_API std::vector<std::string> output_labels(const Program& program, int output = 0,
                                                   std::string_view locale = {});

// Images as inputs

enum class Layout : uint8_t {
  detect,  ///< Channels last if the shape allows, else first.
  nhwc,
  nchw,
};

struct ImageOptions {
  ResizeOptions resize;
  /// Of pixel values from 0 to 255, with channels in the model's order. Without one, an 8-bit input
  /// takes the pixels over the full range of its type, and any other is refused.
  std::optional<Normalization> normalization;
  bool bgr = false;
  Layout layout = Layout::detect;
};

struct PreparedImage {
  /// Has exactly the input's type, shape and quantization.
  Tensor tensor;
  Mapping mapping;
};

/// Resizes, normalises and quantizes for an input that holds one grey or colour image.
FERRULE_API PreparedImage prepare_image(const Image& image, const TensorInfo& input,
                                        const ImageOptions& options = {});
/// Prepares for a program's input, with the model's own normalisation unless `options` has one.
FERRULE_API PreparedImage prepare_image(const Image& image, const Program& program,
                                        const ImageOptions& options = {}, int input = 0);

// Classes

struct RankedClass {
  size_t row = 0;  ///< In the batch.
  size_t index = 0;
  double score = 0;   ///< A real value.
  std::string label;  ///< Empty if not known.
};

/// The best `count` classes of each row of scores, best first. Of equal scores the lower index
/// comes first, and NaN comes last. There must be no labels, or one for each class.
FERRULE_API std::vector<RankedClass> top_classes(const Tensor& scores, size_t count = 5,
                                                 std::span<const std::string> labels = {});

/// Runs a model of one input and one output on `image`, with the normalisation and the labels in
/// its metadata. Each call makes an Execution and reads the labels: a loop should keep its own.
FERRULE_API std::vector<RankedClass> classify(const Program& program, const Image& image,
                                              size_t count = 5, const ImageOptions& options = {});

// Segmentation

/// The class of each pixel, as int32[height, width], from an output of one image. Of several
/// channels the highest wins. One channel holds the class if it has plain integers, and otherwise
/// the probability of class 1. Layout::detect is channels last, but for [1, 1, height, width].
FERRULE_API Tensor class_map(const Tensor& output, Layout layout = Layout::detect);

/// The source image with a class_map() over it, in a half-transparent colour for each class but 0.
FERRULE_API Image draw_mask(const Image& source, const Tensor& classes, const Mapping& mapping);

}  // namespace ferrule::processing
