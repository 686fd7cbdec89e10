// The text in the output of a CTC speech model.
#pragma once

#include <optional>
#include <string>

#include "data/metadata.h"

namespace ferrule::processing {

/// Spells the best token of each step, without repeats and blanks. Nothing unless `logits` is
/// [1, steps, tokens] for that vocabulary.
std::optional<std::string> greedy_transcript(const Tensor& logits, const Vocabulary& vocabulary);

}  // namespace ferrule::processing
