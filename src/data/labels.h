// Class names, and the best classes of a tensor of scores.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

/// One label per line of UTF-8 text, without the blanks around it. Empty lines at the end are
/// dropped; others are classes without a name.
std::vector<std::string> parse_labels(std::string_view text);
std::vector<std::string> read_labels(const std::filesystem::path& path);

/// How many classes a tensor of this shape scores: C for [C] and for [batch, C], where further
/// axes of 1 may stand around C. 0 for any other shape.
size_t class_count(const Shape& shape);

struct RankedClass {
  size_t row = 0;  ///< In the batch.
  size_t index = 0;
  double score = 0;  ///< A real value.
};

/// The best `count` classes of each row, best first. Of equal scores the lower index comes first,
/// and NaN comes last.
std::vector<RankedClass> top_classes(const Tensor& scores, size_t count);

}  // namespace ferrule
