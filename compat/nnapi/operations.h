// How each operation becomes .tflite operators. The two sets mostly differ in that NNAPI passes
// options as operands.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "nnapi/translator.h"

namespace ferrule::compat::nnapi {

struct Rule {
  int32_t code;
  /// The .tflite operator, which `translate` is given.
  std::string_view name;
  /// A regular expression for the inputs, '>' and the outputs. T is a tensor, S one of the first
  /// input's type, and I, F and B are an integer, a float and a truth value.
  const char* signature;
  void (*translate)(std::string_view name, Translator& op);
};

std::span<const Rule> image_rules();
std::span<const Rule> recurrent_rules();
std::span<const Rule> tensor_rules();

/// Throws at an unknown code, and at operands of the wrong number or kind.
void check_signature(std::span<const Operand> operands, const Operation& operation);
void translate(int32_t code, Translator& op);

/// Input `i`, as the activation that follows a layer.
fb::Activation fused_activation(const Translator& op, size_t i);

}  // namespace ferrule::compat::nnapi
