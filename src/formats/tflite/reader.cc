#include "formats/tflite/reader.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/fail.h"
#include "base/file.h"

namespace ferrule::tflite {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used as the file has them");

constexpr uint32_t kFormatVersion = 3;
constexpr uint64_t kCopiesPerByte = 4;
constexpr uint64_t kFreeCopyBytes = uint64_t{16} << 20;
/// Each operator, tensor and buffer is one or two tables. The largest language models have about a
/// tenth of this.
constexpr size_t kMaxTables = 4'000'000;

bool verify(std::span<const std::byte> bytes) {
  // Weights may follow the FlatBuffer, which itself is always smaller than this.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  constexpr flatbuffers::uoffset_t kMaxDepth = 16;
  // A table and the offset to it take 8 bytes, so more tables than that means shared ones.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(std::min(size / 4, kMaxTables));
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, kMaxDepth,
                                 max_tables);
  return fb::VerifyModelBuffer(verifier);
}

}  // namespace

Reader::Reader(std::shared_ptr<const FileBytes> file)
    : file_(std::move(file)),
      copy_bytes_left_(kFreeCopyBytes + kCopiesPerByte * file_->bytes().size()) {
  if (!verify(file_->bytes())) {
    fail(ErrorCode::invalid_model,
         "the model file is truncated or damaged: its tables do not fit its {} bytes; download it "
         "again",
         file_->bytes().size());
  }
  model_ = fb::GetModel(file_->bytes().data());
  if (model_->version() != kFormatVersion) {
    fail(ErrorCode::invalid_model,
         "the model file has format version {}, and .tflite files have {}", model_->version(),
         kFormatVersion);
  }
  for (uint32_t i = 0; i < size_of(model_->buffers()); ++i) buffer(i);
}

std::span<const std::byte> Reader::buffer(uint32_t index) const {
  const uint32_t count = size_of(model_->buffers());
  if (index == 0 && count == 0) return {};  // Buffer 0 stands for none.
  if (index >= count) {
    fail(ErrorCode::invalid_model, "there is no buffer {} among {}", index, count);
  }
  const fb::Buffer& stored = *model_->buffers()->Get(index);
  if (size_of(stored.data()) > 0) {
    return std::as_bytes(std::span(stored.data()->Data(), stored.data()->size()));
  }
  if (stored.offset() <= 1) return {};
  const std::span<const std::byte> bytes = file_->bytes();
  if (stored.offset() > bytes.size() || stored.size() > bytes.size() - stored.offset()) {
    fail(ErrorCode::invalid_model,
         "the model file is truncated or damaged: buffer {} has {} bytes at offset {}, and the "
         "file has {}; download it again",
         index, stored.size(), stored.offset(), bytes.size());
  }
  return bytes.subspan(stored.offset(), stored.size());
}

void Reader::count_copy(size_t bytes) {
  if (bytes > copy_bytes_left_) {
    fail(ErrorCode::invalid_model,
         "the model file is damaged: its tables share data that adds up to over {} times its size",
         kCopiesPerByte);
  }
  copy_bytes_left_ -= bytes;
}

std::string Reader::copy(const flatbuffers::String* text) {
  if (text == nullptr) return {};
  count_copy(text->size());
  return text->str();
}

}  // namespace ferrule::tflite
