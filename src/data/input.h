// Turns what a user gives for a model's input into a tensor of exactly its type and shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "data/image_input.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule {

struct InputOptions {
  std::optional<PixelRange> range;
  /// Integer arrays for a quantized input hold real values, not quantized ones.
  bool real_values = false;
  uint64_t seed = 0;
  /// Told of data that is accepted but probably a mistake.
  std::function<void(std::string_view)> warn = [](std::string_view /*message*/) {};
};

/// `source` is a generator or the path of an array, an image or raw bytes. `position`, that of the
/// input in the model, keeps generated inputs apart. Errors name the source and the input.
Tensor load_input(const std::string& source, const TensorSpec& input, size_t position,
                  const InputOptions& options);

/// Reads a .npy file for any tensor of a model, by the rules of fit_array().
Tensor load_array(const std::filesystem::path& path, const TensorSpec& tensor,
                  const InputOptions& options);

/// Adds a missing batch axis of 1, and converts or quantizes the values where that has only one
/// meaning. Throws `invalid_input` at everything else.
Tensor fit_array(const Tensor& array, const TensorSpec& tensor, const InputOptions& options);

}  // namespace ferrule
