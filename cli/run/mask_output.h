// `run --mask`: a segmentation drawn over the photo.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ferrule/execution.h"
#include "ferrule/image.h"
#include "json.h"
#include "label_flags.h"
#include "run/photo.h"

namespace ferrule::cli {

class MaskOutput {
 public:
  /// Draws the first output that is a mask over the photo. Throws when there is none.
  MaskOutput(const Program& program, const Execution& execution, const Photo& photo,
             LabelSource& labels);

  void save(const std::string& path) const;
  /// The classes that appear, with their colours and their shares of the mask.
  void print(const std::string& path) const;
  Json to_json(const std::string& path) const;

 private:
  struct Entry {
    int32_t index;
    std::string label;
    std::string colour;
    double share;
  };

  void list_classes(const Tensor& classes, std::span<const std::string> names);

  processing::Image drawn_{1, 1, 3};
  std::vector<Entry> entries_;
};

}  // namespace ferrule::cli
