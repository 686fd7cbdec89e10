#include "formats/onnx/scores.h"

#include <numbers>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/contents.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// A softmax over the scores that are not zero, which leaves the others at zero.
Term softmax_of_nonzero(Term scores) {
  const Term shifted = exp(scores - reduce(ops::ReduceKind::max, scores, {-1}, true));
  const Term terms = select(abs(scores) > 1e-7, shifted, 0);
  return terms / reduce(ops::ReduceKind::sum, terms, {-1}, true);
}

/// By Winitzki's approximation of the inverse error function, as ONNX's reference has it.
Term probit(Term chances) {
  constexpr double kShape = 0.147;
  const Term x = 2 * chances - 1;
  const Term logarithm = log((1 - x) * (1 + x));
  const Term middle = 2 / (std::numbers::pi * kShape) + logarithm / 2;
  const Term size = sqrt(2 * (sqrt(square(middle) - logarithm / kShape) - middle));
  return select(x < 0, -size, size);
}

}  // namespace

PostTransform read_post_transform(Source& node) {
  return static_cast<PostTransform>(
      node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Term transformed(Term scores, PostTransform transform) {
  // clang-format off
  switch (transform) {
    case PostTransform::none:         break;
    case PostTransform::softmax:      return softmax(scores, -1);
    case PostTransform::logistic:     return logistic(scores);
    case PostTransform::softmax_zero: return softmax_of_nonzero(scores);
    case PostTransform::probit:       return probit(scores);
  }
  // clang-format on
  return scores;
}

Term regression_result(Term scores, PostTransform transform) {
  const bool is_skipped = scores.fixed_dimension(1) == 1 && transform != PostTransform::probit;
  return is_skipped ? scores : transformed(scores, transform);
}

Term sample_rows(Source& node, DType dtype) {
  const Term x = cast(node.input(0), dtype);
  if (x.rank() == 0 || x.rank() > 2)
    fail(ErrorCode::invalid_model, "its input has {} axes and must have 1 or 2", x.rank());
  return x.rank() == 1 ? unsqueeze(x, {0}) : x;
}

Term float_list(Builder& builder, const std::vector<float>& values) {
  return builder.constant(Tensor::from_values<float>({std::ssize(values)}, values));
}

Term label_list(Builder& builder, const std::vector<std::string_view>& labels) {
  return builder.with_contents(builder.integers(axis_range(0, std::ssize(labels))),
                               label_contents({labels.begin(), labels.end()}));
}

Term look_up(Term table, Term positions) {
  const Term found = gather(table, positions, 0);
  return table.contents() != nullptr ? table.builder().with_contents(found, table.info().contents)
                                     : found;
}

Term class_list(Source& node, std::string_view numbers) {
  const std::vector<std::string_view> strings = node.texts("classlabels_strings");
  const std::vector<int64_t> integers = node.integers(numbers);
  if (strings.empty() == integers.empty())
    fail(ErrorCode::invalid_model, "it must have one list of classes");
  return strings.empty() ? node.builder().integers(integers) : label_list(node.builder(), strings);
}

}  // namespace ferrule::onnx
