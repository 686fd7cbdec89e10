// Turns a recording into a waveform input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "data/metadata.h"
#include "ferrule/processing.h"

namespace ferrule::processing {

/// All that is needed to prepare any recording for an input of a model.
class AudioInput {
 public:
  using Warn = std::function<void(std::string_view)>;

  /// Throws when the input is not a waveform, or its sample rate is not known.
  AudioInput(const TensorSpec& input, const AudioOptions& options, const Metadata& metadata);

  /// The input's shape, with the length of `audio` at the model's rate if the length is free.
  Shape shape_for(const Audio& audio) const;
  /// As prepare_audio(). `warn` is told when silence is added.
  Tensor prepare(const Audio& audio, const Warn& warn = {}) const;
  /// As prepare_windows().
  std::vector<Tensor> windows(const Audio& audio) const;
  /// The second at which one of those windows, which have `shape`, begins.
  double start_of(size_t window, const Shape& shape) const;

 private:
  int64_t first_frame(int64_t frames) const;
  /// `audio` is at the model's rate.
  Tensor window_at(const Audio& audio, int64_t first, const Shape& shape) const;

  TensorSpec input_;
  std::optional<double> start_;
  AudioRecipe recipe_;
};

}  // namespace ferrule::processing
