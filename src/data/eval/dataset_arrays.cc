// A data set stored as labels.npy, and samples.npy or else samples.npz with an array for each
// input.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "data/eval/dataset.h"
#include "data/image_input.h"
#include "data/read_file.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

constexpr const char* kSamplesFile = "samples.npy";
constexpr const char* kSamplesArchive = "samples.npz";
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

/// The values of one input, with a row for each sample.
class SampleRows {
 public:
  SampleRows(Tensor rows, TensorSpec input, InputOptions options)
      : rows_(std::move(rows)), input_(std::move(input)), options_(std::move(options)) {
    const Shape& shape = rows_.shape();
    if (shape.rank() == 0 || shape.element_count() == 0) {
      fail(ErrorCode::invalid_input,
           "the samples for {} have shape {}, and need a row for each sample", quote(input_.name),
           to_string(shape));
    }
    row_ = {rows_.dtype(), Shape(std::span(shape.begin() + 1, shape.end()))};
    if (holds_pixels()) image_.emplace(input_, options_.image, options_.metadata);
  }

  const TensorInfo& info() const { return rows_.info(); }
  bool is_read_as_images() const { return image_.has_value(); }

  Tensor load(size_t sample) const {
    Tensor row =
        Tensor::borrow(row_, rows_.bytes().subspan(sample * row_.byte_size(), row_.byte_size()));
    if (image_) return image_->prepare(Image(std::move(row))).tensor;
    if (const size_t count = count_non_finite(row); count > 0) {
      fail(ErrorCode::invalid_input, "{} of its values are NaN or infinite", count);
    }
    return fit_array(row, input_, options_);
  }

 private:
  /// A uint8 array in the shape of images is taken as pixels when a normalisation is known.
  bool holds_pixels() const {
    const Shape& shape = row_.shape;
    const bool could =
        row_.dtype == DType::uint8 &&
        (shape.rank() == 2 || (shape.rank() == 3 && (shape[2] == 1 || shape[2] == 3)));
    return could && (options_.image.normalization ||
                     (!options_.real_values && options_.metadata.image(input_).normalization));
  }

  Tensor rows_;
  TensorSpec input_;
  InputOptions options_;
  TensorInfo row_;
  std::optional<ImageInput> image_;
};

/// An array for each input.
std::vector<Tensor> read_samples_of(const std::filesystem::path& file,
                                    const std::vector<TensorSpec>& inputs) {
  if (inputs.size() == 1 && file.filename() == kSamplesFile) return {read_array(file)};
  return read_file(file, [&](auto bytes) {
    if (!is_npz(bytes)) {
      fail(ErrorCode::invalid_input, "the model takes {}: save an array for each of them in {}",
           list_names(inputs), kSamplesArchive);
    }
    const NpzFile archive(bytes);
    std::vector<Tensor> arrays;
    for (const TensorSpec& input : inputs) {
      const std::string name = array_for(archive, input, arrays.size());
      const bool needs_name = name.empty() && (inputs.size() > 1 || archive.size() > 1);
      arrays.push_back(archive.read(needs_name ? input.name : name, kMaxUnzippedBytes));
    }
    return arrays;
  });
}

class ArrayDataset final : public Dataset {
 public:
  ArrayDataset(const std::filesystem::path& file, const std::vector<TensorSpec>& inputs,
               const Classes& classes, const InputOptions& options)
      : file_name_(file.filename().string()) {
    for (Tensor& rows : read_samples_of(file, inputs)) {
      const TensorSpec& input = inputs[columns_.size()];
      columns_.emplace_back(std::move(rows), input, options);
    }
    const TensorInfo& first = columns_.front().info();
    for (const SampleRows& column : columns_) {
      if (column.info().shape[0] != first.shape[0]) {
        fail(ErrorCode::invalid_input,
             "the arrays of {} have {} and {} rows, not one for each sample", file_name_,
             first.shape[0], column.info().shape[0]);
      }
    }
    labels_ =
        true_classes(read_array(file.parent_path() / kLabelsFile), first.shape[0], classes.count);
    if (options.image.normalization &&
        std::ranges::none_of(columns_, &SampleRows::is_read_as_images)) {
      fail(ErrorCode::invalid_input,
           "--range, --mean and --std are for pixels, as uint8[samples, height, width, channels], "
           "and {} is {}",
           file_name_, to_string(first));
    }
  }

  size_t size() const override { return labels_.size(); }
  size_t label(size_t sample) const override { return labels_[sample]; }
  std::string name(size_t sample) const override {
    return fmt::format("{}[{}]", file_name_, sample);
  }

  std::vector<Tensor> load(size_t sample) const override {
    std::vector<Tensor> values;
    values.reserve(columns_.size());
    for (const SampleRows& column : columns_) values.push_back(column.load(sample));
    return values;
  }

 private:
  std::string file_name_;
  std::vector<SampleRows> columns_;
  std::vector<size_t> labels_;
};

}  // namespace

std::unique_ptr<Dataset> open_dataset(const std::filesystem::path& folder,
                                      const std::vector<TensorSpec>& inputs, const Classes& classes,
                                      const InputOptions& options) {
  const auto has = [&folder](const char* name) {
    std::error_code ignored;
    return exists(folder / name, ignored);
  };
  if (!has(kSamplesFile) && !has(kSamplesArchive) && !has(kLabelsFile)) {
    return open_class_folders(folder, inputs, classes, options);
  }
  const bool is_archive = has(kSamplesArchive) && (inputs.size() > 1 || !has(kSamplesFile));
  return std::make_unique<ArrayDataset>(folder / (is_archive ? kSamplesArchive : kSamplesFile),
                                        inputs, classes, options);
}

}  // namespace ferrule::processing
