// Outputs that hold a score for each class.
#pragma once

#include <cstddef>
#include <string_view>

#include "ferrule/processing.h"

namespace ferrule::processing {

/// The number of classes in a tensor of scores: C for [C] and for [batch, C], where further axes of
/// 1 may stand around C. 0 for any other shape, and for complex numbers.
size_t class_count(const TensorInfo& info);

/// `scores`, the value of a program's output, as probabilities. They stay as they are if the model
/// ends in a softmax or a sigmoid.
Tensor as_probabilities(const Program& program, int output, const Tensor& scores);

/// Throws unless the program has one input. `function` is the caller's name, for the message.
void require_one_input(const Program& program, std::string_view function);

}  // namespace ferrule::processing
