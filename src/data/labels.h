// The names of classes, from files as people, spreadsheets and training scripts write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::processing {

inline constexpr size_t kMaxLabelFileBytes = size_t{16} << 20;
inline constexpr int64_t kMaxLabels = 1'000'000;

struct Labels {
  /// By class number. A class that the file skips has an empty one.
  std::vector<std::string> names;
  /// WordNet's id for each class, such as n01440764, if the file has them before the names.
  std::vector<std::string> synsets;
  /// Whether the labels name the tensor's values, as for a detector's classes, and not the
  /// positions along an axis.
  bool name_values = false;
  /// The number that the file gives the first class, once fit_to() has found that it counts from 1.
  size_t first_number = 0;

  /// Whether there is a name for each of `classes`. A list that was numbered from 1 has an empty
  /// name too many, which this drops.
  bool fit_to(size_t classes);
};

Labels read_label_file(const std::filesystem::path& path);
Labels parse_labels(std::string_view text);
/// parse_labels() for JSON, or for a list or a dict as Python prints it.
Labels parse_json_labels(std::string_view text);

struct NumberedName {
  size_t number;
  std::string name;
};

/// Puts each name at its number. Throws when there are none, or a number is repeated or too large.
std::vector<std::string> place_names(std::span<const NumberedName> entries);

}  // namespace ferrule::processing
