#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <string_view>
#include <utility>
#include <vector>

// jpeglib.h must come after <cstdio> and before jerror.h.
#include <jpeglib.h>
// For the JWRN_ and JERR_ message codes.
#include <jerror.h>

#include "base/fail.h"
#include "data/codecs/image_formats.h"

namespace ferrule::processing {
namespace {

/// Encoders write about ten scans. Each is a pass over the whole image, however few its bytes.
constexpr int kMaxScans = 100;
constexpr int kExifMarker = JPEG_APP0 + 1;

/// Warnings about oddities that cameras write and that harm no pixel. After any other, libjpeg
/// goes on with made-up data.
constexpr std::array kHarmlessWarnings = {JWRN_ADOBE_XFORM, JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR,
                                          JWRN_NOT_SEQUENTIAL};

class JpegDecoder {
 public:
  JpegDecoder() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = abandon;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }

  Image decode(std::span<const std::byte> bytes) {
    call([&] {
      jpeg_create_decompress(&state_);
      state_.progress = &progress_;
      jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&state_, kExifMarker, UINT16_MAX);
      jpeg_read_header(&state_, TRUE);
    });
    Image image(state_.image_width, state_.image_height, 3);
    const int exif = find_orientation(exif_data(), bytes);
    const bool cmyk = state_.out_color_space == JCS_CMYK;
    if (!cmyk) state_.out_color_space = JCS_RGB;
    call([&] { jpeg_start_decompress(&state_); });
    std::vector<uint8_t> inks(cmyk ? size_t{4} * state_.image_width : 0);
    for (int64_t y = 0; y < image.height(); ++y) {
      JSAMPROW row = cmyk ? inks.data() : image.row(y);
      call([&] { jpeg_read_scanlines(&state_, &row, 1); });
      if (cmyk) inks_to_rgb(inks, image.row(y));
    }
    return turn_upright(std::move(image), exif);
  }

 private:
  /// libjpeg reports an error by a callback that must not return, and an exception cannot portably
  /// cross its C frames. So the callback jumps back here; `calls` must own nothing.
  template <typename Calls>
  void call(const Calls& calls) {
    if (setjmp(landing_) != 0) throw_error();
    calls();
  }

  [[noreturn]] void throw_error() {
    if (state_.input_scan_number > kMaxScans) {
      fail(ErrorCode::invalid_input, "the JPEG file is over the limit of {} scans; save it again",
           kMaxScans);
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) {
      fail(ErrorCode::invalid_input, "the JPEG file is cut short");
    }
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&state_), message.data());
    fail(ErrorCode::invalid_input, "the JPEG file cannot be decoded: {}", message.data());
  }

  static JpegDecoder& owner(j_common_ptr state) {
    return *static_cast<JpegDecoder*>(state->client_data);
  }
  [[noreturn]] static void abandon(j_common_ptr state) { std::longjmp(owner(state).landing_, 1); }
  static void on_message(j_common_ptr state, int level) {
    const bool warning = level < 0;
    if (warning && std::ranges::count(kHarmlessWarnings, state->err->msg_code) == 0) abandon(state);
  }
  static void on_progress(j_common_ptr state) {
    if (owner(state).state_.input_scan_number > kMaxScans) abandon(state);
  }

  std::span<const unsigned char> exif_data() const {
    constexpr std::string_view kPrefix("Exif\0\0", 6);  // XMP data uses the same marker.
    for (auto* marker = state_.marker_list; marker != nullptr; marker = marker->next) {
      const std::span<const unsigned char> data(marker->data, marker->data_length);
      if (data.size() > kPrefix.size() && std::ranges::equal(data.first(kPrefix.size()), kPrefix)) {
        return data.subspan(kPrefix.size());
      }
    }
    return {};
  }

  /// Files with Adobe's marker store the light that each ink lets through, and others the ink.
  void inks_to_rgb(std::span<const uint8_t> inks, uint8_t* rgb) const {
    const auto light = [this](uint8_t value) {
      return state_.saw_Adobe_marker != 0 ? value : 255 - value;
    };
    for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
      for (size_t c = 0; c < 3; ++c) {
        *rgb++ =
            static_cast<uint8_t>((light(inks[pixel + c]) * light(inks[pixel + 3]) + 127) / 255);
      }
    }
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf landing_{};
};

}  // namespace

Image decode_jpeg(std::span<const std::byte> bytes) { return JpegDecoder().decode(bytes); }

}  // namespace ferrule::processing
