// Which operators take a value that is no plain tensor, such as class labels or 4-bit weights. Any
// other would compute with the numbers that stand for it, so it is refused.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/lowering/contents.h"
#include "formats/lowering/term.h"

namespace ferrule::onnx {

/// Those of an int64 tensor of positions in `labels`.
std::shared_ptr<const lowering::Contents> label_contents(std::vector<std::string> labels);
bool holds_labels(lowering::Term term) noexcept;

/// The end of an error message, such as "is a sequence".
std::string describe_contents(const lowering::Contents& contents);
/// Throws `unsupported` unless an operator of this type takes what `inputs` stand for.
void check_contents(std::string_view type, std::span<const lowering::Term> inputs);
/// Whether the operator only moves the elements of its first input, so that its result stands for
/// the same.
bool keeps_contents(std::string_view type) noexcept;

/// What is known of a value that is `a` or `b`. Throws if they stand for different things.
lowering::PartialInfo common_value(const lowering::PartialInfo& a, const lowering::PartialInfo& b);

}  // namespace ferrule::onnx
