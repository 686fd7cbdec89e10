#pragma once

#include <cstddef>
#include <span>

#include "ferrule/processing.h"

namespace ferrule::processing {

/// Whether `bytes` start as a WAV, FLAC, Ogg or MP3 file does.
bool is_audio(std::span<const std::byte> bytes) noexcept;

/// Throws at a damaged, partial or empty recording, and at one over kMaxAudioSamples.
Audio decode_audio(std::span<const std::byte> bytes);

}  // namespace ferrule::processing
