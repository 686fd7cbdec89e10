// A data set stored as samples.npy and labels.npy.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "data/dataset.h"
#include "tensor/convert.h"
#include "tensor/npy.h"

namespace ferrule::processing {
namespace {

constexpr const char* kSamplesFile = "samples.npy";
constexpr const char* kLabelsFile = "labels.npy";

size_t one_hot_class(std::span<const double> row, size_t sample) {
  if (std::ranges::count(row, 1) != 1 || std::ranges::count(row, 0) != std::ssize(row) - 1) {
    fail(ErrorCode::invalid_input, "row {} of {} is not one 1 among zeros", sample, kLabelsFile);
  }
  return static_cast<size_t>(std::ranges::find(row, 1) - row.begin());
}

size_t numbered_class(double number, size_t sample, size_t classes) {
  if (number != std::floor(number) || number < 0 || number >= static_cast<double>(classes)) {
    fail(ErrorCode::invalid_input, "{}[{}] is {}, and the model's classes are 0 to {}", kLabelsFile,
         sample, number, classes - 1);
  }
  return static_cast<size_t>(number);
}

std::vector<size_t> true_classes(const Tensor& labels, int64_t samples, size_t classes) {
  const Shape& shape = labels.shape();
  const bool one_hot = shape == Shape{samples, static_cast<int64_t>(classes)};
  if (!one_hot && shape != Shape{samples} && shape != Shape{samples, 1}) {
    fail(
        ErrorCode::invalid_input,
        "{0} has shape {1}, and there are {2} samples: it needs [{2}] class numbers, or [{2}, {3}] "
        "one-hot rows",
        kLabelsFile, to_string(shape), samples, classes);
  }
  const std::vector<double> values = stored_values(labels);
  std::vector<size_t> found(static_cast<size_t>(samples));
  for (size_t i = 0; i < found.size(); ++i) {
    found[i] = one_hot ? one_hot_class(std::span(values).subspan(i * classes, classes), i)
                       : numbered_class(values[i], i, classes);
  }
  return found;
}

class ArrayDataset final : public Dataset {
 public:
  ArrayDataset(const std::filesystem::path& folder, TensorSpec input, const Classes& classes,
               InputOptions options)
      : samples_(read_npy(folder / kSamplesFile)),
        input_(std::move(input)),
        options_(std::move(options)) {
    const Shape& shape = samples_.shape();
    if (shape.rank() == 0 || shape.element_count() == 0) {
      fail(ErrorCode::invalid_input, "{} has shape {}, and needs a row for each sample",
           kSamplesFile, to_string(shape));
    }
    row_ = {samples_.dtype(), Shape(std::span(shape.begin() + 1, shape.end()))};
    labels_ = true_classes(read_npy(folder / kLabelsFile), shape[0], classes.count);
    if (holds_pixels()) image_ = image_options(input_, options_);
  }

  size_t size() const override { return labels_.size(); }
  size_t label(size_t sample) const override { return labels_[sample]; }
  std::string name(size_t sample) const override {
    return fmt::format("{}[{}]", kSamplesFile, sample);
  }

  Tensor load(size_t sample) const override {
    Tensor row =
        Tensor::borrow(row_, samples_.bytes().subspan(sample * row_.byte_size(), row_.byte_size()));
    if (image_) return prepare_image(Image(std::move(row)), input_.info, *image_).tensor;
    if (const size_t count = count_non_finite(row); count > 0) {
      fail(ErrorCode::invalid_input, "{} of its values are NaN or infinite", count);
    }
    return fit_array(row, input_, options_);
  }

 private:
  /// A uint8 array in the shape of images is taken as pixels when a normalisation is given.
  bool holds_pixels() const {
    const Shape& shape = row_.shape;
    const bool could =
        row_.dtype == DType::uint8 &&
        (shape.rank() == 2 || (shape.rank() == 3 && (shape[2] == 1 || shape[2] == 3)));
    if (!options_.image.normalization) {
      return could && !options_.real_values && options_.metadata.normalization(input_);
    }
    if (!could) {
      fail(ErrorCode::invalid_input,
           "--range, --mean and --std are for pixels, as uint8[samples, height, width, channels], "
           "and {} is {}",
           kSamplesFile, to_string(samples_.info()));
    }
    return true;
  }

  Tensor samples_;
  TensorSpec input_;
  InputOptions options_;
  TensorInfo row_;
  std::vector<size_t> labels_;
  std::optional<ImageOptions> image_;
};

}  // namespace

std::unique_ptr<Dataset> open_dataset(const std::filesystem::path& folder, const TensorSpec& input,
                                      const Classes& classes, const InputOptions& options) {
  std::error_code ignored;
  if (exists(folder / kSamplesFile, ignored) || exists(folder / kLabelsFile, ignored)) {
    return std::make_unique<ArrayDataset>(folder, input, classes, options);
  }
  return open_class_folders(folder, input, classes, options);
}

}  // namespace ferrule::processing
