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

/// All that is needed to prepare any image for an input of a model.
class ImageInput {
 public:
  /// The model's metadata gives what `options` leave open. Throws if no image can be prepared.
  ImageInput(const TensorSpec& input, const ImageOptions& options, const Metadata& metadata);

  /// The input's shape, with the size that it takes for `image` where that is free.
  Shape shape_for(const Image& image) const;
  PreparedImage prepare(const Image& image) const;
  const ResizeOptions& resize_options() const { return options_.resize; }

 private:
  Shape shape_for(int64_t width, int64_t height) const;

  TensorSpec input_;
  ImageRecipe recipe_;
  ImageOptions options_;
};

}  // namespace ferrule::processing
