#include "data/codecs/foreign.h"

#include <array>
#include <string_view>

#include "base/fail.h"
#include "data/read_file.h"

namespace ferrule::processing {
namespace {

using namespace std::string_view_literals;

struct ForeignKind {
  size_t offset;
  std::string_view magic;
  std::string_view name;
  std::string_view alternatives;
};

constexpr std::string_view kImages = "JPEG, PNG or WebP";
constexpr std::string_view kRecordings = "WAV, FLAC, Ogg or MP3";

/// HEIC, AVIF and MP4 share a container, which lists its brands after "ftyp". The first match wins.
constexpr std::array kForeignKinds = {
    ForeignKind{4, "ftypavi", "an AVIF image", kImages},
    ForeignKind{4, "ftyphe", "a HEIC image", kImages},
    ForeignKind{4, "ftypmif1", "a HEIC or AVIF image", kImages},
    ForeignKind{4, "ftypmsf1", "a HEIC or AVIF image", kImages},
    ForeignKind{4, "ftyp", "an MP4 or M4A file", kRecordings},
    ForeignKind{0, "GIF8", "a GIF image", kImages},
    ForeignKind{0, "II*\0"sv, "a TIFF image", kImages},
    ForeignKind{0, "MM\0*"sv, "a TIFF image", kImages},
    ForeignKind{0, "II+\0"sv, "a TIFF image", kImages},
    ForeignKind{0, "MM\0+"sv, "a TIFF image", kImages},
    ForeignKind{0, "\xFF\x0A", "a JPEG XL image", kImages},
    ForeignKind{4, "JXL ", "a JPEG XL image", kImages},
    ForeignKind{0, "%PDF", "a PDF document", kImages},
    ForeignKind{0, "<svg", "an SVG drawing", kImages},
    ForeignKind{8, "AIF", "an AIFF recording", kRecordings},
    ForeignKind{0, "\x1A\x45\xDF\xA3", "a WebM or Matroska file", kRecordings},
};

}  // namespace

void refuse_lfs_pointer(std::span<const std::byte> bytes) {
  if (as_text(bytes).starts_with("version https://git-lfs")) {
    fail(ErrorCode::invalid_input, "it is a Git LFS pointer; fetch the file with `git lfs pull`");
  }
}

void refuse_foreign_file(std::span<const std::byte> bytes) {
  refuse_lfs_pointer(bytes);
  for (const auto& [offset, magic, name, alternatives] : kForeignKinds) {
    if (has_at(as_text(bytes), offset, magic)) {
      fail(ErrorCode::unsupported, "it is {}, which Ferrule does not read; convert it to {}", name,
           alternatives);
    }
  }
}

}  // namespace ferrule::processing
