// fit_audio(): turns a recording into a waveform input.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/fail.h"
#include "data/input.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

/// An input with two dimensions larger than this holds features, such as a spectrogram.
constexpr int64_t kMaxChannels = 8;

struct WaveShape {
  int64_t frames;
  int64_t channels;
  bool channels_first;
};

WaveShape wave_shape(const Shape& shape) {
  std::vector<int64_t> axes;
  std::ranges::remove_copy(shape, std::back_inserter(axes), 1);
  if (axes.size() <= 1) return {shape.element_count(), 1, false};
  if (axes.size() == 2 && axes[1] <= std::min(axes[0], kMaxChannels)) {
    return {axes[0], axes[1], false};
  }
  if (axes.size() == 2 && axes[0] <= kMaxChannels) return {axes[1], axes[0], true};
  fail(ErrorCode::invalid_input,
       "that is not the shape of a waveform, such as [1, samples]. A model that takes features, "
       "such as a spectrogram, needs them in a .npy array");
}

void check_audio(const Audio& audio, const WaveShape& wanted, const TensorSpec& input,
                 const InputOptions& options) {
  const int64_t frames = audio.samples.shape()[0];
  const int64_t channels = audio.samples.shape()[1];
  const int64_t rate = options.metadata.sample_rate(input);
  if (rate != 0 && rate != audio.sample_rate) {
    fail(ErrorCode::invalid_input, "the recording is at {} Hz; resample it to the model's {} Hz",
         audio.sample_rate, rate);
  }
  if (wanted.channels != 1 && channels != 1 && channels != wanted.channels) {
    fail(ErrorCode::invalid_input, "the recording has {} channels; save it with 1 or {}", channels,
         wanted.channels);
  }
  if (wanted.frames == 1 && frames > 1 && std::ranges::count(input.shape_signature, -1) > 0) {
    fail(ErrorCode::invalid_input,
         "the model leaves the length free: set it with --shape. The recording has {} frames",
         frames);
  }
  if (frames != wanted.frames) {
    options.warn(fmt::format("the recording has {} frames and {} takes {}: {}", frames,
                             quote(input.name), wanted.frames,
                             frames < wanted.frames ? "silence is added" : "the rest is left out"));
  }
}

}  // namespace

Tensor fit_audio(const Audio& audio, const TensorSpec& input, const InputOptions& options) {
  const WaveShape wanted = wave_shape(input.info.shape);
  check_audio(audio, wanted, input, options);
  const int64_t channels = audio.samples.shape()[1];
  Tensor wave(DType::float32, input.info.shape);
  const std::span<float> target = wave.mutable_values<float>();
  const float* frame = audio.samples.values<float>().data();
  for (int64_t t = 0; t < std::min(audio.samples.shape()[0], wanted.frames); ++t) {
    const float mixed =
        std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
    for (int64_t c = 0; c < wanted.channels; ++c) {
      target[wanted.channels_first ? c * wanted.frames + t : t * wanted.channels + c] =
          channels == wanted.channels ? frame[c] : mixed;
    }
    frame += channels;
  }
  if (input.info.dtype != DType::int16 || input.info.is_quantized()) {
    return fit_array(wave, input, options);
  }
  // Plain 16-bit integers are PCM.
  for (float& sample : target) sample = std::round(sample * 32768);
  return convert(wave, DType::int16);
}

}  // namespace ferrule::processing
