// An image or a recording of any format, decoded and fitted to an input.
#include "data/audio_input.h"
#include "data/codecs/sound.h"
#include "fuzzer.h"

/// A header may rightly claim an image of 800 MB. This turns it into std::bad_alloc.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=32";
}

/// libsndfile 1.2 leaks this when it refuses a Vorbis header, and then gives no handle to close.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:vorbis_info_init\n";
}

namespace ferrule::fuzzing {
namespace {

using namespace processing;

constexpr int64_t kMaxResizedPixels = 1 << 16;

void prepare(const Audio& audio, const TensorInfo& info) {
  // Two thirds of the file's own rate, so that the result is no larger than the recording.
  const AudioOptions options{.sample_rate = audio.sample_rate / 3 * 2, .start = 0};
  require(AudioInput(input_of(info), options, {}).prepare(audio).info() == info,
          "a recording fits");
}

void fit(const Audio& audio) {
  for (const TensorInfo& info :
       {TensorInfo{DType::float32, {1, 16}}, TensorInfo{DType::int16, {2, 16}}}) {
    attempt([&] { prepare(audio, info); });
  }
}

void fit(const Image& image) {
  if (image.width() * image.height() > kMaxResizedPixels) return;
  for (const Fit fit : {Fit::stretch, Fit::crop, Fit::letterbox}) {
    const TensorInfo info{DType::uint8, {1, 5, 7, fit == Fit::crop ? 1 : 3}};
    ResizeOptions resize{.fit = fit, .interpolation = Interpolation::bicubic};
    if (fit == Fit::crop) resize.shortest_edge = 6;
    require(prepare_image(image, info, {.resize = resize}).tensor.shape() == info.shape,
            "an image fits");
  }
}

}  // namespace

void fuzz(Bytes input) { is_audio(input) ? fit(decode_audio(input)) : fit(decode_image(input)); }

}  // namespace ferrule::fuzzing
