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

/// The values that the pixel levels 0 and 255 stand for.
struct PixelRange {
  double black = 0;
  double white = 255;
};

/// (value - mean) / stddev. Each has one number, or one per channel.
struct Normalization {
  std::vector<double> mean = {0};
  std::vector<double> stddev = {1};
  /// Pixels are scaled to this first, so it gives the units of the other two. Without it they run
  /// from 0 to 255, and prepare_image() refuses numbers that look meant for 0 to 1.
  std::optional<PixelRange> range;

  /// Takes the pixel values 0 and 255 to `black` and `white`.
  static Normalization to_range(double black, double white) {
    const double stddev = 255 / (white - black);
    return {{-black * stddev}, {stddev}, PixelRange{}};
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

/// Decodes a WAV, FLAC, Ogg or MP3 file.
FERRULE_API Audio read_audio(const std::filesystem::path& path);
/// Another name for read_audio().
FERRULE_API Audio read_wav(const std::filesystem::path& path);

/// The name of each class, from UTF-8 text: one a line, a table that numbers them, or JSON. A class
/// that has an empty line, or that the numbers skip, has no name.
FERRULE_API std::vector<std::string> read_labels(const std::filesystem::path& path);

// A model's metadata: that in a .tflite file, Ultralytics' in an ONNX file, or the configuration of
// the Hugging Face folder that an ONNX file was loaded from. It is read only by the calls that need
// it, which throw `invalid_model` when that part is damaged.

FERRULE_API std::optional<Normalization> input_normalization(const Program& program, int input = 0);
FERRULE_API std::optional<int> input_sample_rate(const Program& program, int input = 0);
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
  /// With channels in the model's order. Without one, an 8-bit input takes the pixels over the full
  /// range of its type, and any other is refused.
  std::optional<Normalization> normalization;
  bool bgr = false;
  Layout layout = Layout::detect;
};

struct PreparedImage {
  /// Has the input's type, quantization and shape, with any free size filled in.
  Tensor tensor;
  Mapping mapping;
};

/// Resizes, normalises and quantizes for an input that holds one grey or colour image.
FERRULE_API PreparedImage prepare_image(const Image& image, const TensorInfo& input,
                                        const ImageOptions& options = {});
/// Prepares for a program's input. The model's metadata gives what `options` leave open.
FERRULE_API PreparedImage prepare_image(const Image& image, const Program& program,
                                        const ImageOptions& options = {}, int input = 0);

// Recordings as inputs

FERRULE_API Audio resample(const Audio& audio, int sample_rate);

struct AudioOptions {
  /// The rate that the model was trained on, by default that in its metadata. With neither, a
  /// recording is refused.
  std::optional<int> sample_rate;
  /// Takes the part that begins at this second, and leaves out what does not fit.
  std::optional<double> start;
};

/// Resamples, mixes and quantizes for an input that holds a waveform. An input with a free length
/// takes the whole recording. For any other, a shorter recording is followed by silence, and a
/// longer one is refused unless `options.start` is set.
FERRULE_API Tensor prepare_audio(const Audio& audio, const Program& program,
                                 const AudioOptions& options = {}, int input = 0);
/// As prepare_audio(), but cuts a longer recording into consecutive windows. Run them in order on
/// one Execution, which carries the model's variables from each to the next.
FERRULE_API std::vector<Tensor> prepare_windows(const Audio& audio, const Program& program,
                                                const AudioOptions& options = {}, int input = 0);

/// Runs a CTC speech model, such as wav2vec2, and spells its best token at each step with the
/// vocab.json in its folder.
FERRULE_API std::string transcribe(const Program& program, const Audio& audio,
                                   const AudioOptions& options = {});

// Classes

struct RankedClass {
  size_t row = 0;  ///< In the batch.
  size_t index = 0;
  double score = 0;   ///< A real value.
  std::string label;  ///< Empty if not known.
};

/// The best `count` classes of each row of scores, best first. Of equal scores the lower index
/// comes first, and NaN comes last. There must be no labels, or one for each class; a list that was
/// numbered from 1 may have an empty one before those.
FERRULE_API std::vector<RankedClass> top_classes(const Tensor& scores, size_t count = 5,
                                                 std::span<const std::string> labels = {});

/// The probabilities, as float32, that each row of logits stands for: its softmax, or the sigmoid
/// of a single logit.
FERRULE_API Tensor softmax(const Tensor& logits);

struct ClassOptions {
  /// By default the model's own.
  std::vector<std::string> labels;
  /// Turns logits into probabilities. Scores that are probabilities already stay as they are.
  bool probabilities = false;
};

/// Runs a model of one input and one output on `image`, as its metadata says. Each call makes an
/// Execution and reads the labels: a loop should keep its own.
FERRULE_API std::vector<RankedClass> classify(const Program& program, const Image& image,
                                              size_t count = 5, const ImageOptions& options = {},
                                              const ClassOptions& classes = {});

// Detection

struct Detection {
  /// In pixels of the source image, and clipped to it.
  Box box;
  size_t index = 0;
  double score = 0;
  std::string label;  ///< Empty if not known.
};

struct DetectionOptions {
  /// By default the model's own.
  std::vector<std::string> labels;
  /// Lower scores are left out. By default 0.25 for YOLO, and 0.5 for SSD.
  std::optional<double> threshold;
  /// A box is left out when its intersection over union with a better one of its class is above
  /// this. It has no effect on a model that suppresses boxes itself.
  double overlap = 0.7;
};

/// The boxes in all the outputs of an SSD or YOLO model, best first.
FERRULE_API std::vector<Detection> find_boxes(const Program& program,
                                              std::span<const Tensor> outputs,
                                              const Mapping& mapping,
                                              const DetectionOptions& options = {});
/// Prepares `image`, runs the model and finds its boxes.
FERRULE_API std::vector<Detection> detect(const Program& program, const Image& image,
                                          const ImageOptions& options = {},
                                          const DetectionOptions& detection = {});
/// The source image with the outline of each box, in a colour for each class.
FERRULE_API Image draw_boxes(const Image& source, std::span<const Detection> detections);

// Segmentation

/// The class of each pixel, as int32[height, width], from an output of one image. Of several
/// channels the highest wins. One channel holds the class if its values are whole numbers, and
/// otherwise the probability of class 1, or its logit if some lie outside 0 to 1. Layout::detect is
/// channels last, unless only the last two axes look like the sides of an image.
FERRULE_API Tensor class_map(const Tensor& output, Layout layout = Layout::detect);

/// The source image with a class_map() over it, in a half-transparent colour for each class but 0.
FERRULE_API Image draw_mask(const Image& source, const Tensor& classes, const Mapping& mapping);

}  // namespace ferrule::processing
