#include "data/codecs/wav.h"

#include <sndfile.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <mutex>

#include "base/arithmetic.h"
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
    fail(ErrorCode::invalid_input, "the WAV file cannot be decoded: {}", sf_strerror(nullptr));
  }
  return {sound, sf_close};
}

/// libsndfile reads a truncated file without an error, so this checks the length that the file
/// states.
bool is_cut_short(SNDFILE* sound, std::span<const std::byte> bytes) {
  constexpr size_t kChunkHeaderBytes = 8;
  SF_CHUNK_INFO chunk{.id = "data", .id_size = 4};
  const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(sound, &chunk);
  if (found == nullptr || sf_get_chunk_size(found, &chunk) != SF_ERR_NO_ERROR) return false;
  return chunk.datalen < kUnknownLength &&
         as_text(bytes).find("data") + kChunkHeaderBytes + chunk.datalen > bytes.size();
}

}  // namespace

bool is_wav(std::span<const std::byte> bytes) noexcept {
  const std::string_view text = as_text(bytes);
  return (text.starts_with("RIFF") || text.starts_with("RIFX") || text.starts_with("RF64")) &&
         text.size() >= 12 && text.substr(8, 4) == "WAVE";
}

Audio decode_wav(std::span<const std::byte> bytes) {
  if (!is_wav(bytes)) fail(ErrorCode::invalid_input, "not a WAV file");
  MemoryFile file{bytes};
  SF_INFO info{};
  const auto sound = open_sound(file, info);
  if (is_cut_short(sound.get(), bytes)) fail(ErrorCode::invalid_input, "the WAV file is cut short");
  if (info.frames < 1) fail(ErrorCode::invalid_input, "the WAV file holds no samples");
  if (info.frames > kMaxAudioSamples / info.channels) {
    fail(ErrorCode::over_limit,
         "{} frames of {} channels are over the limit of {} samples; cut the recording",
         info.frames, info.channels, kMaxAudioSamples);
  }
  Audio audio{Tensor(DType::float32, {info.frames, info.channels}), info.samplerate};
  if (sf_readf_float(sound.get(), audio.samples.mutable_values<float>().data(), info.frames) !=
      info.frames) {
    fail(ErrorCode::invalid_input, "the WAV file is cut short");
  }
  return audio;
}

Audio read_wav(const std::filesystem::path& path) { return read_file(path, decode_wav); }

}  // namespace ferrule::processing
