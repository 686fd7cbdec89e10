// Where the names of classes come from: a file, or else the model's metadata.
#pragma once

#include <cstddef>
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
  std::vector<std::string> names(const TensorSpec& output, size_t classes);
  /// As names(), for an output whose values are class numbers, so that the number of classes is
  /// unknown.
  std::vector<std::string> names_of_values(const TensorSpec& output);

  /// Throws if the flags asked for labels and names() has found none. `shapes` are the outputs'.
  void check_used(const std::string& shapes) const;

 private:
  processing::Labels embedded(const TensorSpec& output);

  LabelFlags flags_;
  processing::Metadata metadata_;
  std::vector<std::string> from_file_;
  bool used_ = false;
  bool warned_ = false;
};

}  // namespace ferrule::cli
