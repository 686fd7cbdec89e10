#include "data/audio_input.h"

#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "data/input.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

/// An input with two dimensions larger than this holds features, such as a spectrogram.
constexpr int64_t kMaxChannels = 8;

/// Both are well above what recordings need. The resampler slows down steeply at larger ratios.
constexpr int kMaxSampleRate = 3'072'000;
constexpr int kMaxRateRatio = 128;
constexpr int64_t kMaxWindows = 1'000'000;

struct WaveShape {
  int64_t frames;
  int64_t channels;
  bool channels_first;
};

WaveShape wave_shape(const Shape& shape) {
  std::vector<int64_t> axes;
  std::ranges::remove_copy(shape, std::back_inserter(axes), 1);
  if (axes.size() <= 1 && shape.element_count() > 0) return {shape.element_count(), 1, false};
  const bool is_pair = axes.size() == 2 && shape.element_count() > 0;
  if (is_pair && axes[1] <= std::min(axes[0], kMaxChannels)) {
    return {axes[0], axes[1], false};
  }
  if (is_pair && axes[0] <= kMaxChannels) return {axes[1], axes[0], true};
  fail(ErrorCode::invalid_input,
       "that is not the shape of a waveform, such as [1, samples]. A model that takes features, "
       "such as a spectrogram, needs them in a .npy array");
}

void check_audio(const Audio& audio) {
  const TensorInfo& info = audio.samples.info();
  if (info.dtype != DType::float32 || info.shape.rank() != 2 || info.shape.element_count() == 0) {
    fail(ErrorCode::invalid_input, "a recording is float32[frames, channels], not {}",
         to_string(info));
  }
  if (count_non_finite(audio.samples) > 0) {
    fail(ErrorCode::invalid_input, "the recording holds NaN or infinity");
  }
}

int64_t frames_at(const Audio& audio, int sample_rate) {
  for (const int rate : {audio.sample_rate, sample_rate}) {
    if (rate < 1 || rate > kMaxSampleRate) {
      fail(ErrorCode::invalid_input, "the sample rate is {} Hz, not from 1 to {}", rate,
           kMaxSampleRate);
    }
  }
  const auto [lower, higher] = std::minmax(audio.sample_rate, sample_rate);
  if (higher > lower * kMaxRateRatio) {
    fail(ErrorCode::over_limit,
         "resampling from {} Hz to {} Hz is over the limit of a factor of {}", audio.sample_rate,
         sample_rate, kMaxRateRatio);
  }
  const int64_t frames =
      (audio.samples.shape()[0] * sample_rate + audio.sample_rate / 2) / audio.sample_rate;
  if (frames > kMaxAudioSamples / audio.samples.shape()[1]) {
    fail(ErrorCode::over_limit, "at {} Hz the recording is over the limit of {} samples; cut it",
         sample_rate, kMaxAudioSamples);
  }
  return std::max<int64_t>(frames, 1);
}

/// The last free axis that has no dimension yet, unless it is the first of several, the batch.
std::optional<int> free_length_axis(const TensorSpec& input) {
  const int rank = input.info.shape.rank();
  if (input.info.shape.element_count() > kMaxChannels) return std::nullopt;
  for (int axis = rank - 1; axis > 0 || (axis == 0 && rank == 1); --axis) {
    if (is_unchosen(input, axis)) return axis;
  }
  return std::nullopt;
}

/// To a mean of 0 and a variance of 1, as wav2vec2's feature extractor does it.
void standardize(std::span<float> samples) {
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const float sample : samples) squares += (sample - mean) * (sample - mean);
  const double deviation = std::sqrt(squares / count + 1e-7);
  for (float& sample : samples) sample = static_cast<float>((sample - mean) / deviation);
}

/// A float recording may peak above 1, but not by 24 dB.
void refuse_unscaled(std::span<const float> samples) {
  constexpr float kLoudest = 16;
  const auto loud = std::ranges::find_if(samples, [](float x) { return std::abs(x) > kLoudest; });
  if (loud == samples.end()) return;
  fail(ErrorCode::invalid_input,
       "the recording has values such as {:.5g}, and not from -1 to 1. Divide 16-bit values by "
       "32768; a model that takes them as they are needs an array",
       *loud);
}

/// Up to `wanted.frames` frames from `first` on, with the wanted number of channels.
std::vector<float> mixed_frames(const Audio& audio, int64_t first, const WaveShape& wanted) {
  const int64_t channels = audio.samples.shape()[1];
  if (wanted.channels != 1 && channels != 1 && channels != wanted.channels) {
    fail(ErrorCode::invalid_input, "the recording has {} channels; save it with 1 or {}", channels,
         wanted.channels);
  }
  std::vector<float> samples;
  const float* frame = audio.samples.values<float>().data() + first * channels;
  for (int64_t t = 0; t < std::min(audio.samples.shape()[0] - first, wanted.frames); ++t) {
    const float mixed =
        std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
    for (int64_t c = 0; c < wanted.channels; ++c) {
      samples.push_back(channels == wanted.channels ? frame[c] : mixed);
    }
    frame += channels;
  }
  return samples;
}

}  // namespace

Audio resample(const Audio& audio, int sample_rate) {
  check_audio(audio);
  const int64_t frames = frames_at(audio, sample_rate);
  if (sample_rate == audio.sample_rate) return audio;
  const Shape& shape = audio.samples.shape();
  Audio result{Tensor(DType::float32, {frames, shape[1]}), sample_rate};
  // The default filter fades out the top 9% of the band, which changes what a speech model hears.
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ | SOXR_STEEP_FILTER, 0);
  const soxr_error_t error = soxr_oneshot(
      audio.sample_rate, sample_rate, static_cast<unsigned>(shape[1]), audio.samples.bytes().data(),
      static_cast<size_t>(shape[0]), nullptr, result.samples.mutable_bytes().data(),
      static_cast<size_t>(frames), nullptr, nullptr, &quality, nullptr);
  if (error != nullptr) fail(ErrorCode::invalid_input, "cannot resample the recording: {}", error);
  return result;
}

AudioInput::AudioInput(const TensorSpec& input, const AudioOptions& options,
                       const Metadata& metadata)
    : input_(input), start_(options.start) {
  wave_shape(input.info.shape);
  try {
    recipe_ = metadata.audio(input);
  } catch (const Error& error) {
    // A caller who gives the rate can use a model whose metadata is damaged.
    if (!options.sample_rate || error.code() == ErrorCode::unsupported) throw;
  }
  if (options.sample_rate) recipe_.sample_rate = options.sample_rate;
  if (!recipe_.sample_rate) {
    fail(ErrorCode::invalid_input,
         "the sample rate that the model was trained on is not known, and a wrong guess gives "
         "confident wrong answers. Give it with --rate, or with the option `sample_rate`; speech "
         "models mostly use 16000");
  }
}

int64_t AudioInput::first_frame(int64_t frames) const {
  const double rate = *recipe_.sample_rate;
  const double first = std::round(start_.value_or(0) * rate);
  if (std::isnan(first) || first < 0 || first >= static_cast<double>(frames)) {
    fail(ErrorCode::invalid_input, "the start, at {} s, is not within the recording's {:.4g} s",
         *start_, static_cast<double>(frames) / rate);
  }
  return static_cast<int64_t>(first);
}

Shape AudioInput::shape_for(const Audio& audio) const {
  const std::optional<int> axis = free_length_axis(input_);
  if (!axis) return input_.info.shape;
  const int64_t frames = frames_at(audio, *recipe_.sample_rate);
  Index dimensions = input_.info.shape.extents();
  dimensions[*axis] = frames - first_frame(frames);
  return Shape(dimensions);
}

Tensor AudioInput::window_at(const Audio& audio, int64_t first, const Shape& shape) const {
  const WaveShape wanted = wave_shape(shape);
  std::vector<float> samples = mixed_frames(audio, first, wanted);
  if (recipe_.standardize) {
    standardize(samples);
  } else {
    refuse_unscaled(samples);
  }
  // Plain 16-bit integers are PCM.
  const bool is_pcm = input_.info.dtype == DType::int16 && !input_.info.is_quantized();
  Tensor wave(DType::float32, shape);
  const std::span<float> target = wave.mutable_values<float>();
  for (int64_t i = 0; const float sample : samples) {
    const int64_t planar = i % wanted.channels * wanted.frames + i / wanted.channels;
    target[wanted.channels_first ? planar : i] = is_pcm ? std::round(sample * 32768) : sample;
    ++i;
  }
  if (is_pcm) return convert(wave, DType::int16);
  return fit_array(wave, {.info = {input_.info.dtype, shape, input_.info.quantization}}, {});
}

Tensor AudioInput::prepare(const Audio& audio, const Warn& warn) const {
  const Audio resampled = resample(audio, *recipe_.sample_rate);
  const Shape shape = shape_for(audio);
  const int64_t first = first_frame(resampled.samples.shape()[0]);
  const int64_t frames = resampled.samples.shape()[0] - first;
  const int64_t wanted = wave_shape(shape).frames;
  const auto seconds = [&](int64_t count) {
    return fmt::format("{:.4g} s ({} frames)", static_cast<double>(count) / resampled.sample_rate,
                       count);
  };
  if (frames > wanted && !start_) {
    fail(ErrorCode::invalid_input,
         "the recording has {}, and the input takes {}. Pick a part with --start SECONDS, or give "
         "`run` --windows. In a program, use the option `start` or prepare_windows()",
         seconds(frames), seconds(wanted));
  }
  if (frames < wanted && warn) {
    warn(fmt::format("the recording has {} and {} takes {}: silence is added", seconds(frames),
                     quote(input_.name), seconds(wanted)));
  }
  return window_at(resampled, first, shape);
}

std::vector<Tensor> AudioInput::windows(const Audio& audio) const {
  const Audio resampled = resample(audio, *recipe_.sample_rate);
  const Shape shape = shape_for(audio);
  const int64_t frames = resampled.samples.shape()[0];
  const int64_t length = wave_shape(shape).frames;
  if (divide_up(frames - first_frame(frames), length) > kMaxWindows) {
    fail(ErrorCode::over_limit, "the recording is over the limit of {} windows; cut it",
         kMaxWindows);
  }
  std::vector<Tensor> values;
  for (int64_t first = first_frame(frames); first < frames; first += length) {
    values.push_back(window_at(resampled, first, shape));
  }
  return values;
}

double AudioInput::start_of(size_t window, const Shape& shape) const {
  const auto frames = static_cast<double>(window) * static_cast<double>(wave_shape(shape).frames);
  return start_.value_or(0) + frames / *recipe_.sample_rate;
}

Tensor prepare_audio(const Audio& audio, const Program& program, const AudioOptions& options,
                     int input) {
  return AudioInput(port_at(program.inputs(), input, "input"), options, Metadata(program))
      .prepare(audio);
}

std::vector<Tensor> prepare_windows(const Audio& audio, const Program& program,
                                    const AudioOptions& options, int input) {
  return AudioInput(port_at(program.inputs(), input, "input"), options, Metadata(program))
      .windows(audio);
}

}  // namespace ferrule::processing
