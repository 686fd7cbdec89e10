#include "ops/op.h"

#include <algorithm>

namespace ferrule {
namespace {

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

}  // namespace

void infer(const Op& op, InferContext& context) {
  std::visit([&](const auto& family) { family.infer(context); }, op);
}

// NOLINTNEXTLINE(bugprone-exception-escape): an Op is never valueless.
Status evaluate(const Op& op, const EvalContext& context) noexcept {
  return std::visit([&](const auto& family) { return family.evaluate(context); }, op);
}

void bound(const Op& op, const BoundContext& context) {
  std::visit(
      [&](const auto& family) {
        if constexpr (requires { family.bound(context); }) {
          family.bound(context);
        } else {
          pass_on_largest_error(context);
        }
      },
      op);
}

int64_t macs(const Op& op, const Operands& operands) {
  return std::visit(
      [&](const auto& family) -> int64_t {
        if constexpr (requires { family.macs(operands); }) return family.macs(operands);
        return 0;
      },
      op);
}

}  // namespace ferrule
