#include "data/codecs/sound.h"

#include <sndfile.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <mutex>
#include <vector>

#include "base/arithmetic.h"
#include "data/codecs/foreign.h"
#include "data/read_file.h"

namespace ferrule::processing {
namespace {

/// A recorder that writes to a pipe cannot go back to fill in the length, and puts about 2^31 or
/// 2^32 there.
constexpr unsigned kUnknownLength = 0x7FFF0000;

/// Bytes in memory, as the file that libsndfile reads.
struct MemoryFile {
  std::span<const std::byte> bytes;
  sf_count_t position = 0;

  static MemoryFile& of(void* self) { return *static_cast<MemoryFile*>(self); }
  static sf_count_t length(void* self) { return std::ssize(of(self).bytes); }
  static sf_count_t tell(void* self) { return of(self).position; }

  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t origin =
        whence == SEEK_SET ? 0 : (whence == SEEK_CUR ? tell(self) : length(self));
    const sf_count_t target = checked_add(origin, offset).value_or(-1);
    if (target < 0) return -1;
    of(self).position = target;
    return target;
  }

  static sf_count_t read(void* target, sf_count_t wanted, void* self) {
    const sf_count_t count = std::min(wanted, length(self) - tell(self));
    if (count <= 0) return 0;
    std::copy_n(of(self).bytes.data() + tell(self), count, static_cast<std::byte*>(target));
    of(self).position += count;
    return count;
  }
};

std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> open_sound(MemoryFile& file, SF_INFO& info) {
  // libsndfile keeps the cause of a failure to open in one global.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  SF_VIRTUAL_IO io{MemoryFile::length, MemoryFile::seek, MemoryFile::read, nullptr,
                   MemoryFile::tell};
  SNDFILE* sound = sf_open_virtual(&io, SFM_READ, &info, &file);
  if (sound == nullptr) {
    fail(ErrorCode::invalid_input, "the recording cannot be decoded: {}", sf_strerror(nullptr));
  }
  return {sound, sf_close};
}

bool lacks_wav_data(SNDFILE* sound, std::string_view file) {
  constexpr size_t kChunkHeaderBytes = 8;
  SF_CHUNK_INFO chunk{.id = "data", .id_size = 4};
  const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(sound, &chunk);
  if (found == nullptr || sf_get_chunk_size(found, &chunk) != SF_ERR_NO_ERROR) return false;
  return chunk.datalen < kUnknownLength &&
         file.find("data") + kChunkHeaderBytes + chunk.datalen > file.size();
}

/// An Ogg page is a header, whose last byte counts its segments, their lengths, and the segments.
bool ends_within_ogg_page(std::string_view file) {
  constexpr size_t kPageHeaderBytes = 27;
  while (file.starts_with("OggS")) {
    if (file.size() < kPageHeaderBytes) return true;
    const size_t segments = static_cast<uint8_t>(file[kPageHeaderBytes - 1]);
    size_t page = kPageHeaderBytes + segments;
    for (const char length : file.substr(kPageHeaderBytes, segments)) {
      page += static_cast<uint8_t>(length);
    }
    if (page > file.size()) return true;
    file.remove_prefix(page);
  }
  return false;
}

/// An MP3 file states its length only in an optional tag in its first frame. Without that,
/// libsndfile's count is an estimate.
bool has_mp3_length(std::string_view file) {
  constexpr size_t kId3HeaderBytes = 10;
  constexpr size_t kLatestTagEnd = 44;
  size_t start = 0;
  if (file.starts_with("ID3") && file.size() >= kId3HeaderBytes) {
    for (const char seven_bits : file.substr(6, 4)) start = start << 7 | (seven_bits & 0x7F);
    start = std::min(start + kId3HeaderBytes, file.size());
  }
  const std::string_view frame = file.substr(start, kLatestTagEnd);
  return frame.find("Xing") != std::string_view::npos ||
         frame.find("Info") != std::string_view::npos;
}

/// libsndfile reads a truncated file without an error, so this checks what the file states.
bool is_cut_short(SNDFILE* sound, const SF_INFO& info, std::string_view file, sf_count_t frames) {
  const bool has_fewer = info.frames != SF_COUNT_MAX && frames < info.frames;
  switch (info.format & SF_FORMAT_TYPEMASK) {
    case SF_FORMAT_OGG:
      return has_fewer || ends_within_ogg_page(file);
    case SF_FORMAT_MPEG:
      return has_fewer && has_mp3_length(file);
    default:
      return has_fewer || lacks_wav_data(sound, file);
  }
}

void check_sample_count(sf_count_t frames, int channels) {
  if (frames > kMaxAudioSamples / channels) {
    fail(ErrorCode::over_limit,
         "{} frames of {} channels are over the limit of {} samples; cut the recording", frames,
         channels, kMaxAudioSamples);
  }
}

/// Reads in blocks, since a compressed file may state no length, or one that it does not have.
std::vector<float> read_samples(SNDFILE* sound, const SF_INFO& info) {
  if (info.frames != SF_COUNT_MAX) check_sample_count(info.frames, info.channels);
  constexpr sf_count_t kBlockFrames = 4096;
  std::vector<float> block(static_cast<size_t>(kBlockFrames * info.channels));
  std::vector<float> samples;
  for (sf_count_t count = 0; (count = sf_readf_float(sound, block.data(), kBlockFrames)) > 0;) {
    check_sample_count(std::ssize(samples) / info.channels + count, info.channels);
    samples.insert(samples.end(), block.begin(), block.begin() + count * info.channels);
  }
  return samples;
}

/// Eleven set bits, and then any version of layer III.
bool starts_with_mp3_frame(std::string_view text) {
  return text.size() >= 4 && text[0] == '\xFF' && (text[1] & 0xE6) == 0xE2;
}

}  // namespace

bool is_audio(std::span<const std::byte> bytes) noexcept {
  const std::string_view text = as_text(bytes);
  if (text.starts_with("RIFF") || text.starts_with("RIFX") || text.starts_with("RF64")) {
    return has_at(text, 8, "WAVE");
  }
  return text.starts_with("fLaC") || text.starts_with("OggS") || text.starts_with("ID3") ||
         starts_with_mp3_frame(text);
}

Audio decode_audio(std::span<const std::byte> bytes) {
  if (!is_audio(bytes)) {
    refuse_foreign_file(bytes);
    fail(ErrorCode::invalid_input, "not a WAV, FLAC, Ogg or MP3 recording");
  }
  MemoryFile file{bytes};
  SF_INFO info{};
  const auto sound = open_sound(file, info);
  const auto samples = std::make_shared<const std::vector<float>>(read_samples(sound.get(), info));
  const int64_t frames = std::ssize(*samples) / info.channels;
  if (is_cut_short(sound.get(), info, as_text(bytes), frames)) {
    fail(ErrorCode::invalid_input, "the recording is cut short, or damaged");
  }
  if (frames == 0) fail(ErrorCode::invalid_input, "the recording holds no samples");
  const TensorInfo shape{DType::float32, {frames, info.channels}};
  return {Tensor::borrow(shape, std::as_bytes(std::span(*samples)), samples), info.samplerate};
}

Audio read_audio(const std::filesystem::path& path) { return read_file(path, decode_audio); }

Audio read_wav(const std::filesystem::path& path) { return read_audio(path); }

}  // namespace ferrule::processing
