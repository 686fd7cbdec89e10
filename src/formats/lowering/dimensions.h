// Dimensions as int64 terms, on which lowering/arithmetic.h works too. They are constants where the
// file fixes them, and otherwise nodes that are folded once the shapes of the inputs are known.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "formats/lowering/term.h"

namespace ferrule::lowering {

/// A part of a list of integers: a number, some numbers, or an integer term of rank 0 or 1.
struct ListPart {
  // NOLINTBEGIN(google-explicit-constructor)
  ListPart(std::integral auto number) : numbers{static_cast<int64_t>(number)} {}
  ListPart(std::vector<int64_t> given) : numbers(std::move(given)) {}
  ListPart(Term given) : term(given) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<int64_t> numbers;
  Term term;
};
/// A list of integers, some of which may be computed, such as `{dimension(x, 0), heads, -1}`.
using IntList = std::vector<ListPart>;

/// All the integers of the list; nothing if one depends on the inputs.
std::optional<std::vector<int64_t>> known_numbers(const IntList& parts);
/// The dimensions that `parts` lists, with kFree for each that is computed or negative. Nothing if
/// their number is not fixed.
std::optional<Index> listed_dimensions(const IntList& parts);
/// The list as one int64 term of rank 1.
Term join(Builder& builder, const IntList& parts);

/// One dimension of `x`, as a scalar. The axis may be negative.
Term dimension(Term x, int64_t axis);
/// The list of the dimensions of axes [first, last), which are clamped as in a Python slice.
Term dimensions(Term x, int64_t first = 0, int64_t last = kMaxRank);
/// The product of the dimensions of axes [first, last), as a scalar.
Term element_count(Term x, int64_t first = 0, int64_t last = kMaxRank);

/// first, first + 1, ... below `last`.
std::vector<int64_t> axis_range(int64_t first, int64_t last);

}  // namespace ferrule::lowering
