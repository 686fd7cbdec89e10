// The boxes that a detector found, as `run` lists and draws them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command.h"
#include "ferrule/execution.h"
#include "json.h"
#include "label_flags.h"
#include "run/photo.h"

namespace ferrule::cli {

struct BoxFlags {
  std::string file;
  std::optional<double> threshold;
  std::optional<double> overlap;

  /// --boxes, --threshold and --overlap.
  void add_to(std::vector<Option>& options);
  bool given() const { return !file.empty() || threshold || overlap; }
};

class BoxOutput {
 public:
  /// Nothing if the outputs are not known as a detector's, which is an error if a flag was given.
  static std::optional<BoxOutput> find(const BoxFlags& flags, const Program& program,
                                       const Execution& execution, const Photo& photo,
                                       LabelSource& labels);

  /// Writes the picture, if one was asked for.
  void save() const;
  void print() const;
  Json to_json() const;

 private:
  std::vector<processing::Detection> detections_;
  std::string file_;
  std::optional<processing::Image> drawn_;
};

}  // namespace ferrule::cli
