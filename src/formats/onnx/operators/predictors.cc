// The linear models and support vector machines of ai.onnx.ml. The standard says little about their
// corner cases, so those follow ONNX Runtime, for which the converters write.
#include <algorithm>
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/scores.h"
#include "ops/classical/support_vectors.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

/// The attribute `name` as a matrix of that many rows.
Term attribute_rows(Source& node, std::string_view name, int64_t rows) {
  const std::vector<float> values = node.reals(name);
  if (rows < 1 || values.empty() || std::ssize(values) % rows != 0) {
    fail(ErrorCode::invalid_model, "its {} {} do not make {} rows", values.size(), name, rows);
  }
  return node.builder().constant(
      Tensor::from_values<float>({rows, std::ssize(values) / rows}, values));
}

Term times_rows(Term x, Term rows, Term bias = {}) {
  return matmul(x, rows, {.transpose_right = true}, bias);
}

Term linear_scores(Source& node, int64_t count) {
  const std::vector<float> intercepts = node.reals("intercepts");
  return times_rows(sample_rows(node, DType::float32), attribute_rows(node, "coefficients", count),
                    intercepts.empty() ? Term() : float_list(node.builder(), intercepts));
}

Terms linear_regressor(Source& node) {
  return regression_result(linear_scores(node, node.integer("targets", 1)),
                           read_post_transform(node));
}

/// A single score is that of the second of two classes.
Terms linear_classifier(Source& node) {
  node.ignore("multi_class");  // It says how the model was trained.
  const Term classes = class_list(node, "classlabels_ints");
  const int64_t class_count = classes.fixed_dimension(0).value_or(0);
  const int64_t intercepts = std::ssize(node.reals("intercepts"));
  const PostTransform transform = read_post_transform(node);
  if (intercepts == 1 && class_count == 2 && transform != PostTransform::probit) {
    const Term score = linear_scores(node, 1);
    return {look_up(classes, cast(squeeze(score, {1}) > 0, DType::int64)),
            transform == PostTransform::logistic ? logistic(concat({-score, score}, 1))
                                                 : concat({1 - score, score}, 1)};
  }
  if (class_count < 2 || (intercepts != 0 && intercepts != class_count)) {
    fail(ErrorCode::unsupported, "it has {} scores for {} classes", intercepts, class_count);
  }
  const Term scores = linear_scores(node, class_count);
  return {look_up(classes, arg_max(scores, 1)), transformed(scores, transform)};
}

Term squared_distances(Term a, Term b) {
  const Index dimensions{a.fixed_dimension(0).value_or(kFree),
                         b.fixed_dimension(0).value_or(kFree)};
  return a.builder().add(ops::SquaredDistances{}, {a, b}, a.info().with(dimensions));
}

Terms pairwise_distances(Source& node) {
  const Term squares = squared_distances(node.input(0), node.input(1));
  return node.choice("metric", {"sqeuclidean", "euclidean"}) == 0 ? squares : sqrt(squares);
}

/// The kernel's value for each sample and each of `count` support vectors.
Term kernel_values(Source& node, int64_t count) {
  enum Kernel : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };
  const size_t kernel = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<float> parameters = node.reals("kernel_params");
  parameters.resize(3);
  const float gamma = parameters[0];
  const Term x = sample_rows(node, DType::float32);
  const Term vectors = attribute_rows(node, "support_vectors", count);
  if (kernel == kRadial) return exp(squared_distances(x, vectors) * -gamma);
  const Term products = times_rows(x, vectors);
  if (kernel == kLinear) return products;
  const Term shifted = products * gamma + parameters[1];
  return kernel == kSigmoid ? tanh(shifted) : binary(ops::BinaryKind::pow, shifted, parameters[2]);
}

Terms svm_regressor(Source& node) {
  const int64_t count = node.integer("n_supports", 0);
  if (count == 0) {
    for (const char* name : {"kernel_type", "kernel_params", "support_vectors"}) node.ignore(name);
  }
  const Term features = count == 0 ? sample_rows(node, DType::float32) : kernel_values(node, count);
  const Term score = times_rows(features, attribute_rows(node, "coefficients", 1),
                                reshape(attribute_rows(node, "rho", 1), {1}));
  node.ignore("post_transform");  // ONNX Runtime applies none here.
  return node.flag("one_class") ? cast(select(score > 0, 1, -1), DType::float32) : score;
}

/// One classifier for each pair of classes i < j, whose score is positive for i.
class ClassPairs {
 public:
  ClassPairs(Builder& builder, int64_t classes) : builder_(builder), classes_(classes) {
    builder.charge(static_cast<uint64_t>(classes) * static_cast<uint64_t>(classes) * 3 *
                   sizeof(int64_t));
    pair_of_.resize(static_cast<size_t>(classes * classes));
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        pair_of_[static_cast<size_t>(i * classes + j)] =
            pair_of_[static_cast<size_t>(j * classes + i)] = std::ssize(first_sums_);
        first_sums_.push_back(i * (classes - 1) + j - 1);
        second_sums_.push_back(j * (classes - 1) + i);
      }
    }
  }

  int64_t count() const { return std::ssize(first_sums_); }

  /// `sums` has, for each class, the sum over its vectors for each other class.
  Term scores(Term sums) const {
    return gather(sums, builder_.integers(first_sums_), 1) +
           gather(sums, builder_.integers(second_sums_), 1);
  }

  /// From the share that goes to the first class of each pair to [N, classes, classes], the share
  /// of class i against class j. The diagonal is 0.
  Term as_matrix(Term shares) const {
    const Term both = reshape(gather(shares, builder_.integers(pair_of_), 1),
                              {dimension(shares, 0), classes_, classes_});
    const Term j = iota(builder_.integer(classes_));
    const Term i = unsqueeze(j, {1});
    return select(i < j, both, select(i > j, 1 - both, 0));
  }

 private:
  Builder& builder_;
  int64_t classes_;
  std::vector<int64_t> pair_of_;
  std::vector<int64_t> first_sums_;
  std::vector<int64_t> second_sums_;
};

Term sums_by_class(Source& node, const std::vector<int64_t>& sizes) {
  int64_t count = 0;
  for (const int64_t size : sizes) count += std::clamp<int64_t>(size, 0, INT32_MAX);
  const Terms values = split(kernel_values(node, count), 1, sizes.size(), {sizes});
  const Terms weights =
      split(attribute_rows(node, "coefficients", std::ssize(sizes) - 1), 1, sizes.size(), {sizes});
  Terms sums;
  for (size_t i = 0; i < sizes.size(); ++i) sums.push_back(times_rows(values[i], weights[i]));
  return concat(sums, 1);
}

Terms svm_classifier(Source& node) {
  const Term classes = class_list(node, "classlabels_ints");
  const std::vector<int64_t> sizes = node.integers("vectors_per_class");
  if (sizes.size() < 2 || classes.fixed_dimension(0) != std::ssize(sizes)) {
    fail(ErrorCode::unsupported,
         "it does not list support vectors for each of two or more classes");
  }
  const ClassPairs pairs(node.builder(), std::ssize(sizes));
  const auto by_pair = [&](std::string_view name) {
    return reshape(float_list(node.builder(), node.reals(name)), {pairs.count()});
  };
  const Term scores = pairs.scores(sums_by_class(node, sizes)) + by_pair("rho");
  const Term votes =
      reduce(ops::ReduceKind::sum, pairs.as_matrix(cast(scores > 0, DType::float32)), {2}, false);
  const Term label = look_up(classes, arg_max(votes, 1));
  const PostTransform transform = read_post_transform(node);
  if (!node.reals("prob_a").empty()) {
    const Term chances =
        clamp(logistic(-(scores * by_pair("prob_a") + by_pair("prob_b"))), 1e-7, 1 - 1e-7);
    return {label, transformed(node.builder().add(ops::CouplePairs{}, {pairs.as_matrix(chances)},
                                                  votes.info()),
                               transform)};
  }
  node.ignore("prob_b");
  if (sizes.size() > 2) return {label, transformed(scores, transform)};
  return {label, concat({transform == PostTransform::none ? -scores : 1 - scores, scores}, 1)};
}

constexpr std::array kPredictorOperators = {
    LoweringRule{"ai.onnx.ml.LinearClassifier", linear_classifier},
    LoweringRule{"ai.onnx.ml.LinearRegressor", linear_regressor},
    LoweringRule{"ai.onnx.ml.SVMClassifier", svm_classifier},
    LoweringRule{"ai.onnx.ml.SVMRegressor", svm_regressor},
    LoweringRule{"com.microsoft.CDist", pairwise_distances},
};

}  // namespace

std::span<const LoweringRule> predictor_operators() { return kPredictorOperators; }

}  // namespace ferrule::onnx
