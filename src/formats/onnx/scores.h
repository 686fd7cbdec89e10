// What the predictors of the domain ai.onnx.ml share.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/onnx/source.h"

namespace ferrule::onnx {

/// In the order of the numbers that TreeEnsemble gives them.
enum class PostTransform : uint8_t { none, softmax, logistic, softmax_zero, probit };

PostTransform read_post_transform(Source& node);
/// `scores` has a row for each sample.
Term transformed(Term scores, PostTransform transform);
/// Likewise, but ONNX Runtime applies only the probit to a single target, and converters rely on
/// it.
Term regression_result(Term scores, PostTransform transform);

/// Input 0 as a matrix of `dtype`. A vector is one sample.
Term sample_rows(Source& node, DType dtype);
/// A constant float32 vector.
Term float_list(lowering::Builder& builder, const std::vector<float>& values);
/// A constant of the positions 0, 1, ..., which stand for these strings.
Term label_list(lowering::Builder& builder, const std::vector<std::string_view>& labels);
/// The entries of a constant vector at `positions`, which stand for labels if it does.
Term look_up(Term table, Term positions);
/// The vector of a classifier's classes: `classlabels_strings`, or else the integers in `numbers`.
Term class_list(Source& node, std::string_view numbers);

}  // namespace ferrule::onnx
