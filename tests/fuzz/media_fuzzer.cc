// A BMP, PNG, JPEG or WAV file, decoded and fitted to an input.
#include "data/codecs/wav.h"
#include "data/input.h"
#include "fuzzer.h"

/// A header may rightly claim an image of 800 MB. This turns it into std::bad_alloc.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=32";
}

namespace ferrule::fuzzing {
namespace {

using namespace processing;

constexpr int64_t kMaxResizedPixels = 1 << 16;

void fit(const Audio& audio) {
  for (const TensorInfo& info :
       {TensorInfo{DType::float32, {1, 16}}, TensorInfo{DType::int16, {2, 16}}}) {
    attempt([&] { fit_audio(audio, input_of(info), {}); });
  }
}

void fit(const Image& image) {
  if (image.width() * image.height() > kMaxResizedPixels) return;
  for (const Fit fit : {Fit::stretch, Fit::crop, Fit::letterbox}) {
    const TensorInfo info{DType::uint8, {1, 5, 7, fit == Fit::crop ? 1 : 3}};
    require(prepare_image(image, info, {.resize = {.fit = fit}}).tensor.shape() == info.shape,
            "an image fits");
  }
}

}  // namespace

void fuzz(Bytes input) { is_wav(input) ? fit(decode_wav(input)) : fit(decode_image(input)); }

}  // namespace ferrule::fuzzing
