// Labelled samples for a classifier.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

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
  /// The sample as the model's inputs. Throws when this sample cannot be used.
  virtual std::vector<Tensor> load(size_t sample) const = 0;
};

/// The classes that a model scores.
struct Classes {
  size_t count = 0;
  /// With one name for each class, or none.
  Labels labels;
};

/// Opens a folder that holds labels.npy and samples.npy or .npz, or else a folder of files for each
/// class. Throws for a problem with the whole set, such as a class that the model does not have.
std::unique_ptr<Dataset> open_dataset(const std::filesystem::path& folder,
                                      const std::vector<TensorSpec>& inputs, const Classes& classes,
                                      const InputOptions& options);

/// open_dataset() for a folder of files for each class.
std::unique_ptr<Dataset> open_class_folders(const std::filesystem::path& folder,
                                            const std::vector<TensorSpec>& inputs,
                                            const Classes& classes, const InputOptions& options);

}  // namespace ferrule::processing
