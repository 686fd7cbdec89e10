// Helpers that prepare_image() shares with the code that loads inputs.
#pragma once

#include <cstdint>
#include <optional>

#include "data/metadata.h"
#include "ferrule/processing.h"

namespace ferrule::processing {

struct ImageShape {
  int64_t height;
  int64_t width;
  int64_t channels;
  bool channels_first;
};

/// Throws unless `shape` holds one image of 1 or 3 channels in that layout.
ImageShape image_shape(const Shape& shape, Layout layout);

/// Whether an input can take pixels over the full range of its type, with no normalisation.
inline bool is_8_bit(const TensorInfo& input) {
  return input.dtype == DType::uint8 || input.dtype == DType::int8;
}

/// Throws when the file leaves an image's size free and none has been chosen: converters put 1
/// there.
void check_size_is_chosen(const TensorSpec& input, Layout layout);

/// `options` with the model's normalisation, if they have none and the input needs it.
ImageOptions with_metadata(ImageOptions options, const Metadata& metadata, const TensorSpec& input);

}  // namespace ferrule::processing
