// Where the names of classes come from: a file, or else the model's metadata.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "command.h"
#include "data/metadata.h"
#include "ferrule/model.h"

namespace ferrule::cli {

struct LabelFlags {
  std::string file;
  std::string locale;

  /// --labels and --locale.
  void add_to(std::vector<Option>& options);
  bool given() const { return !file.empty() || !locale.empty(); }
};

class LabelSource {
 public:
  LabelSource(LabelFlags flags, const Program& program);

  /// The names of an output's classes, or none. A list of another length is not used: one that is
  /// off by one, for lack of a background class, would give a wrong name to every class. Damaged
  /// metadata is a warning, unless a locale was asked for.
  processing::Labels for_classes(const TensorSpec& output, size_t classes);
  /// As for_classes(), for an output whose values are class numbers, so that the number of classes
  /// is unknown.
  std::vector<std::string> names_of_values(const TensorSpec& output);
  /// Those of --labels, or none. The caller checks their number.
  const std::vector<std::string>& take_from_file();
  /// The model's own, however many, unless --labels replaces them.
  std::vector<std::string> own_names(const TensorSpec& output);
  size_t count_in_file() const { return from_file_.names.size(); }

  /// Throws if the flags asked for labels and for_classes() has found none. `shapes` are the
  /// outputs'.
  void check_used(const std::string& shapes) const;

 private:
  processing::Labels embedded(const TensorSpec& output);
  void warn_once(const std::string& message);

  LabelFlags flags_;
  processing::Metadata metadata_;
  processing::Labels from_file_;
  /// By the output's id, so that many runs read them once.
  std::map<int, processing::Labels> embedded_;
  std::set<std::string> warnings_;
  bool used_ = false;
};

}  // namespace ferrule::cli
