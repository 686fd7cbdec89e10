// Turns what a user gives for a model's input into a tensor of its type and shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/codecs/npz.h"
#include "data/metadata.h"
#include "ferrule/model.h"
#include "ferrule/processing.h"

namespace ferrule::processing {

struct InputOptions {
  ImageOptions image;
  Colour background = kWhite;
  AudioOptions audio;
  /// Integer arrays for a quantized input hold real values, not quantized ones.
  bool real_values = false;
  /// An array may have any dimensions on the free axes, and the tensor then has them too.
  bool fill_free_axes = false;
  uint64_t seed = 0;
  Metadata metadata;
  /// Called with a message about data that is accepted but probably a mistake.
  std::function<void(std::string_view)> warn = [](std::string_view /*message*/) {};
};

/// `source` is a generator or the path of a file. `position`, that of the input in the model,
/// selects a generator's random stream and picks among unnamed arrays. Errors name the source and
/// the input.
Tensor load_input(const std::string& source, const TensorSpec& input, size_t position,
                  const InputOptions& options);

/// load_input() for an array, an image, a recording or raw bytes.
Tensor load_file(const std::filesystem::path& path, const TensorSpec& input, size_t position,
                 const InputOptions& options);

/// The shape that `source` asks of an input with free axes: that of an array, with a missing batch
/// axis added, or the input's own with the size for an image or the length of a recording. Nothing
/// for other sources, and for arrays that load_input() will refuse to read.
std::optional<Shape> shape_of_source(const std::string& source, const TensorSpec& input,
                                     size_t position, const InputOptions& options);

/// The positions of the inputs for which `source` is a .npz file with an array of their own.
std::vector<size_t> inputs_in_archive(const std::string& source,
                                      std::span<const TensorSpec> inputs);

/// Whether `source` is a file that load_input() takes for an image, or for a recording.
bool is_image_file(const std::string& source);
bool is_audio_file(const std::string& source);

/// A recording as consecutive values for `input`.
std::vector<Tensor> load_windows(const std::filesystem::path& path, const TensorSpec& input,
                                 const InputOptions& options);

/// Reads a .npy file for any tensor of a model, by the rules of fit_array().
Tensor load_array(const std::filesystem::path& path, const TensorSpec& tensor,
                  const InputOptions& options);

/// Adds a missing batch axis of 1, and converts or quantizes the values where that has only one
/// meaning. A dynamic tensor takes the array's shape. Throws `invalid_input` for any other
/// mismatch.
Tensor fit_array(const Tensor& array, const TensorSpec& tensor, const InputOptions& options);

/// The name of the array in a .npz file that is meant for an input; empty if there is none.
std::string array_for(const NpzFile& arrays, const TensorSpec& input, size_t position);

}  // namespace ferrule::processing
