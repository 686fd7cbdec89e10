// A data set stored as one folder of files for each class.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "data/audio_input.h"
#include "data/eval/dataset.h"
#include "data/image_input.h"
#include "data/unicode.h"
#include "tensor/parse.h"

namespace ferrule::processing {
namespace {

namespace fs = std::filesystem;

/// The entries, sorted bytewise by name, without hidden ones such as .DS_Store, and without what
/// macOS adds to a zip archive.
std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename().string();
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(at->path());
  }
  if (error) {
    fail(ErrorCode::io, "cannot list the folder {}: {}", quote(folder.string()), error.message());
  }
  std::ranges::sort(entries);
  return entries;
}

/// The files in and below a folder. A link to a folder could lead in a circle, so it is listed as a
/// file, and later reported as unreadable.
std::vector<fs::path> list_files(const fs::path& folder) {
  std::vector<fs::path> files;
  for (fs::path& entry : list_folder(folder)) {
    if (std::error_code ignored; fs::is_directory(fs::symlink_status(entry, ignored))) {
      std::ranges::move(list_files(entry), std::back_inserter(files));
    } else {
      files.push_back(std::move(entry));
    }
  }
  return files;
}

std::string_view without_leading_zeros(std::string_view name) {
  while (name.size() > 1 && name[0] == '0' && name[1] >= '0' && name[1] <= '9')
    name.remove_prefix(1);
  return name;
}

/// Finds the class that a folder is named after.
class ClassNames {
 public:
  /// `first` is the number by which a folder names the first class.
  ClassNames(const Classes& classes, size_t first) : classes_(classes), first_(first) {
    for (size_t i = 0; const std::string& label : classes.labels.names) {
      exact_[compose(label)].insert(i);
      loose_[fold_name(label)].insert(i);
      for (const std::string_view synonym : split(label, ','))
        synonyms_[fold_name(synonym)].insert(i);
      if (!classes.labels.synsets.empty()) synonyms_[classes.labels.synsets[i]].insert(i);
      if (!label.empty()) numbered_[fold_name(std::to_string(first + i) + label)].insert(i);
      ++i;
    }
  }

  size_t find(const std::string& name) const {
    if (const auto found = find_in(exact_, compose(name), name)) return *found;
    for (const Table* table : {&loose_, &synonyms_}) {
      if (const auto found = find_in(*table, fold_name(name), name)) return *found;
    }
    const std::optional<size_t> number = parse_number<size_t>(name);
    if (number && *number >= first_ && *number - first_ < classes_.count) return *number - first_;
    if (const auto found = find_in(numbered_, fold_name(without_leading_zeros(name)), name))
      return *found;
    fail(ErrorCode::invalid_input,
         "the folder {} is not named after a class. Name it by a number from {} to {}{}, or list "
         "the "
         "folders' names in the model's order with --labels",
         quote(name), first_, first_ + classes_.count - 1,
         classes_.labels.names.empty()
             ? ""
             : " or a label such as " + quote(classes_.labels.names.back()));
  }

 private:
  using Table = std::map<std::string, std::set<size_t>>;

  static std::optional<size_t> find_in(const Table& table, const std::string& key,
                                       const std::string& name) {
    const auto found = table.find(key);
    if (key.empty() || found == table.end()) return std::nullopt;
    const std::set<size_t>& indices = found->second;
    if (indices.size() > 1) {
      fail(ErrorCode::invalid_input, "the folder {} may be class {} or {}; name it by its number",
           quote(name), *indices.begin(), *indices.rbegin());
    }
    return *indices.begin();
  }

  Classes classes_;
  size_t first_;
  Table exact_;
  Table loose_;
  Table synonyms_;
  /// For folders such as "0_cat".
  Table numbered_;
};

/// The folder of each class that has one.
std::map<size_t, fs::path> assign_classes(const std::vector<fs::path>& folders,
                                          const Classes& classes, const InputOptions& options) {
  const bool numbered = std::ranges::all_of(folders, [](const fs::path& folder) {
    return parse_number<size_t>(folder.filename().string()).has_value();
  });
  const bool by_order =
      classes.labels.names.empty() && !numbered && folders.size() == classes.count;
  if (by_order) {
    options.warn("no labels are known, so the folders are taken as classes in sorted order");
  }
  // Folders are numbered as the labels are, unless one of them shows that they count from 0.
  const bool has_zero = std::ranges::any_of(folders, [](const fs::path& folder) {
    return without_leading_zeros(folder.filename().string()).starts_with('0');
  });
  const ClassNames names(classes, has_zero ? 0 : classes.labels.first_number);
  std::map<size_t, fs::path> assigned;
  for (const fs::path& folder : folders) {
    const size_t index = by_order ? assigned.size() : names.find(folder.filename().string());
    if (const auto [other, is_new] = assigned.emplace(index, folder); !is_new) {
      fail(ErrorCode::invalid_input,
           "the folders {} and {} are both class {}; rename or merge them",
           quote(other->second.filename().string()), quote(folder.filename().string()), index);
    }
  }
  return assigned;
}

class FolderDataset final : public Dataset {
 public:
  FolderDataset(const std::map<size_t, fs::path>& folders, std::vector<TensorSpec> inputs,
                InputOptions options)
      : inputs_(std::move(inputs)), options_(std::move(options)) {
    for (const auto& [index, folder] : folders) {
      for (const fs::path& file : list_files(folder)) samples_.push_back({file.string(), index});
    }
    if (samples_.empty()) return;
    // What would fail for every file is one error, and not a list of unreadable samples.
    const std::string& typical = samples_[samples_.size() / 2].path;
    check_has_every_input(typical);
    if (is_image_file(typical))
      std::ignore = ImageInput(inputs_[0], options_.image, options_.metadata);
    if (is_audio_file(typical))
      std::ignore = AudioInput(inputs_[0], options_.audio, options_.metadata);
  }

  size_t size() const override { return samples_.size(); }
  size_t label(size_t sample) const override { return samples_[sample].label; }
  std::string name(size_t sample) const override { return samples_[sample].path; }
  std::vector<Tensor> load(size_t sample) const override {
    const std::string& path = samples_[sample].path;
    check_has_every_input(path);
    std::vector<Tensor> values;
    values.reserve(inputs_.size());
    for (const TensorSpec& input : inputs_)
      values.push_back(load_file(path, input, values.size(), options_));
    return values;
  }

 private:
  void check_has_every_input(const std::string& path) const {
    if (inputs_.size() > 1 && inputs_in_archive(path, inputs_).size() != inputs_.size()) {
      fail(ErrorCode::invalid_input, "{} is not a .npz file with an array for each input: {}",
           quote(path), list_names(inputs_));
    }
  }

  struct Sample {
    std::string path;
    size_t label;
  };

  std::vector<TensorSpec> inputs_;
  InputOptions options_;
  std::vector<Sample> samples_;
};

}  // namespace

std::unique_ptr<Dataset> open_class_folders(const fs::path& folder,
                                            const std::vector<TensorSpec>& inputs,
                                            const Classes& classes, const InputOptions& options) {
  std::vector<fs::path> folders;
  std::vector<fs::path> strays;
  for (fs::path& entry : list_folder(folder)) {
    std::error_code ignored;
    (fs::is_directory(entry, ignored) ? folders : strays).push_back(std::move(entry));
  }
  auto dataset =
      std::make_unique<FolderDataset>(assign_classes(folders, classes, options), inputs, options);
  if (dataset->size() == 0) {
    fail(ErrorCode::invalid_input,
         "{} holds no samples. It needs a folder of files for each class, or samples.npy and "
         "labels.npy",
         quote(folder.string()));
  }
  if (!strays.empty()) {
    options.warn(
        fmt::format("files outside the class folders are not samples: {}{}",
                    quote(strays.front().filename().string()),
                    strays.size() > 1 ? fmt::format(" and {} more", strays.size() - 1) : ""));
  }
  return dataset;
}

}  // namespace ferrule::processing
