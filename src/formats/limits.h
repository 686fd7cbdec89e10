// How large a model may be in any format. The largest language models have about a tenth of this.
#pragma once

#include <cstddef>
#include <string_view>

#include "base/fail.h"

namespace ferrule {

/// In all of a file's graphs together.
inline constexpr size_t kMaxOperators = 500'000;
inline constexpr size_t kMaxTensors = 1'000'000;
inline constexpr size_t kMaxGraphs = 100'000;

/// Throws `over_limit` if `count` exceeds `limit`. Importers call it before they allocate anything
/// for each item. `parts` names the items in the message, as in "operators".
inline void check_count(size_t count, size_t limit, std::string_view parts) {
  if (count <= limit) return;
  fail(ErrorCode::over_limit, "the model has {} {}, which is over the limit of {}; split it", count,
       parts, limit);
}

}  // namespace ferrule
