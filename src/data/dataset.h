// Labelled samples for a classifier.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "data/input.h"

namespace ferrule::processing {

class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual size_t size() const = 0;
  /// The index of the sample's true class.
  virtual size_t label(size_t sample) const = 0;
  /// Identifies the sample in messages. It is untrusted text.
  virtual std::string name(size_t sample) const = 0;
  /// The sample as the model's input. Throws when this sample cannot be used.
  virtual Tensor load(size_t sample) const = 0;
};

/// The classes that a model scores.
struct Classes {
  size_t count = 0;
  /// One name for each class, or empty.
  std::span<const std::string> labels;
};

/// Opens a folder that holds samples.npy and labels.npy, or else a folder of files for each class.
/// Throws for a problem with the whole set, such as a class that the model does not have.
std::unique_ptr<Dataset> open_dataset(const std::filesystem::path& folder, const TensorSpec& input,
                                      const Classes& classes, const InputOptions& options);

/// open_dataset() for a folder of files for each class.
std::unique_ptr<Dataset> open_class_folders(const std::filesystem::path& folder,
                                            const TensorSpec& input, const Classes& classes,
                                            const InputOptions& options);

}  // namespace ferrule::processing
