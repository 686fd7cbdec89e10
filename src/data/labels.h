// Class names, and the best classes of a tensor of scores.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/processing.h"

namespace ferrule::processing {

inline constexpr size_t kMaxLabelFileBytes = size_t{16} << 20;

/// read_labels() for a file's content.
std::vector<std::string> parse_labels(std::string_view text);

/// The number of classes in a tensor of scores: C for [C] and for [batch, C], where further axes of
/// 1 may stand around C. 0 for any other shape, and for complex numbers.
size_t class_count(const TensorInfo& info);

}  // namespace ferrule::processing
