#include "ops/core/op.h"

#include <algorithm>
#include <limits>

#include "ops/core/unsupported.h"

namespace ferrule {

void pass_on_largest_error(const BoundContext& context) {
  float largest = 0;
  for (size_t i = 0; i < context.input_count(); ++i) {
    const float* errors = context.input_errors[i];
    if (errors == nullptr) continue;
    for (int64_t at = 0; at < context.input(i).shape.element_count(); ++at) {
      largest = std::max(largest, errors[at]);
    }
  }
  for (size_t i = 0; i < context.output_count(); ++i) {
    std::fill_n(context.output_errors[i], context.output(i).shape.element_count(), largest);
  }
}

void bound_choices(const BoundContext& context) {
  pass_on_largest_error(context);
  for (size_t i = 0; i < context.output_count(); ++i) {
    float* errors = context.output_errors[i];
    std::replace_if(
        errors, errors + context.output(i).shape.element_count(),
        [](float error) { return error > 0; }, std::numeric_limits<float>::infinity());
  }
}

Op::Op() : Op(ops::Unsupported{}) {}

Attributes Op::attributes() const {
  Attributes list;
  held_->list_attributes(list);
  return list;
}

std::string to_string(const Op& op) {
  const std::string name(op.name());
  const Attributes attributes = op.attributes();
  return attributes.empty() ? name : name + "(" + to_string(attributes) + ")";
}

}  // namespace ferrule
