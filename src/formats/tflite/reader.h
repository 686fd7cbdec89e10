#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "formats/tflite/expanded_weights.h"
#include "formats/tflite/schema_generated.h"

namespace ferrule::tflite {

/// A vector that is left out is empty.
template <typename T>
uint32_t size_of(const flatbuffers::Vector<T>* vector) noexcept {
  return vector == nullptr ? 0 : vector->size();
}

/// A verified .tflite file.
///
/// Any number of tables may point to one vector, so a small file can describe an enormous model.
/// Whatever is copied out of the file is therefore counted against a multiple of its size.
class Reader {
 public:
  /// Throws `invalid_model` unless every table, vector and buffer lies inside the file.
  explicit Reader(std::shared_ptr<const FileBytes> file);

  const std::shared_ptr<const FileBytes>& file() const noexcept { return file_; }
  const fb::Model& model() const noexcept { return *model_; }
  /// The bytes of a buffer, wherever the file keeps them. Throws if there is no such buffer.
  std::span<const std::byte> buffer(uint32_t index) const;

  /// Throws when the copies made so far, with `bytes` more, are out of proportion to the file.
  void count_copy(size_t bytes);
  std::string copy(const flatbuffers::String* text);
  template <typename T>
  std::vector<T> copy(const flatbuffers::Vector<T>* vector) {
    count_copy(size_of(vector) * sizeof(T));
    std::vector<T> values(size_of(vector));
    // The verifier does not check that 8-byte elements are aligned.
    if (!values.empty()) std::memcpy(values.data(), vector->Data(), values.size() * sizeof(T));
    return values;
  }

  ExpandedWeights& expanded() noexcept { return expanded_; }

 private:
  std::shared_ptr<const FileBytes> file_;
  const fb::Model* model_ = nullptr;
  uint64_t copy_bytes_left_;
  ExpandedWeights expanded_{file_->bytes().size()};
};

}  // namespace ferrule::tflite
