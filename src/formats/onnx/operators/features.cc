// The operators of ai.onnx.ml that prepare features, or name results.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/contents.h"
#include "formats/onnx/scores.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/search.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

Terms scaler(Source& node) {
  const Term x = node.input(0);
  const DType dtype = x.dtype() == DType::float64 ? DType::float64 : DType::float32;
  const auto list = [&](std::string_view name) {
    return cast(float_list(node.builder(), node.reals(name)), dtype);
  };
  return cast((cast(x, dtype) - list("offset")) * list("scale"), DType::float32);
}

/// A row whose norm is 0 stays as it is.
Terms normalizer(Source& node) {
  const Term x = cast(node.input(0), DType::float32);
  const size_t kind = node.choice("norm", {"MAX", "L1", "L2"});
  Term norm = kind == 0 ? reduce(ops::ReduceKind::max, x, {-1}, true)
                        : reduce(ops::ReduceKind::sum, kind == 1 ? abs(x) : square(x), {-1}, true);
  if (kind == 2) norm = sqrt(norm);
  return x / select(equal(norm, 0), 1, norm);
}

Terms binarizer(Source& node) {
  const Term x = node.input(0);
  const Term real = is_float(x.dtype()) ? x : cast(x, DType::float64);
  return cast(real > node.real("threshold", 0), x.dtype());
}

Term is_not_a_number(Term x) { return compare(ops::Relation::not_equal, x, x); }

Terms imputer(Source& node) {
  Builder& builder = node.builder();
  const Term x = node.input(0);
  const Term reals = float_list(builder, node.reals("imputed_value_floats"));
  const Term integers = builder.integers(node.integers("imputed_value_int64s"));
  const float real = node.real("replaced_value_float", 0);
  const Term integer = builder.integer(node.integer("replaced_value_int64", 0));
  if (!is_float(x.dtype()))
    return select(equal(x, cast(integer, x.dtype())), cast(integers, x.dtype()), x);
  return select(std::isnan(real) ? is_not_a_number(x) : equal(x, real), cast(reals, x.dtype()), x);
}

Terms array_feature_extractor(Source& node) {
  const Term x = node.input(0);
  const Term picked = gather(x, reshape(node.input(1), {-1}), -1);
  return x.rank() == 1 ? unsqueeze(picked, {0}) : picked;
}

/// Each input is cut, or padded with zeros, to its stated width.
Terms feature_vectorizer(Source& node) {
  const std::vector<int64_t> widths = node.integers("inputdimensions");
  if (widths.size() != node.input_count())
    fail(ErrorCode::invalid_model, "it must give a width for each input");
  Terms parts;
  for (const int64_t width : widths) {
    const Term x = cast(node.input(parts.size()), DType::float32);
    const Term rows =
        x.rank() < 2 ? reshape(x, {1, -1}) : reshape(x, {dimension(x, 0), element_count(x, 1)});
    const Term missing = maximum(node.builder().integer(width) - dimension(rows, 1), 0);
    parts.push_back(slice(pad(rows, {0, 0, 0, missing}), {{1, 0, width}}));
  }
  return concat(parts, 1);
}

/// An int64 for each value, which equal values share. All NaNs count as equal.
Term as_keys(Term x) {
  if (!is_float(x.dtype())) return cast(x, DType::int64);
  const Term real = cast(x, DType::float64);
  const Term bits = x.builder().add(ops::Bitcast{}, {real}, real.info().as(DType::int64));
  return select(is_not_a_number(real), -1, select(equal(real, 0), 0, bits));
}

/// The position of each value among the constant `keys`, or their count for one that is missing.
Term positions_among(Term x, Term keys) {
  Builder& builder = x.builder();
  if (keys.contents() != nullptr || is_float(x.dtype()) != is_float(keys.dtype())) {
    fail(ErrorCode::invalid_model, "its keys do not have the type of its input");
  }
  const std::vector<int64_t> listed = as_keys(keys).integers().value_or(std::vector<int64_t>());
  std::map<int64_t, int64_t> first_positions;
  for (int64_t i = 0; const int64_t key : listed) first_positions.try_emplace(key, i++);
  std::vector<int64_t> sorted;
  std::vector<int64_t> positions;
  for (const auto& [key, position] : first_positions) {
    sorted.push_back(key);
    positions.push_back(position);
  }
  positions.push_back(std::ssize(listed));
  const Term found = builder.add(ops::FindKeys{}, {as_keys(x), builder.integers(sorted)},
                                 x.info().as(DType::int64));
  return gather(builder.integers(positions), found, 0);
}

Terms one_hot_encoder(Source& node) {
  const Term keys = node.builder().integers(node.integers("cats_int64s"));
  const Term columns = iota(dimension(keys, 0));
  Term positions = positions_among(cast(node.input(0), DType::int64), keys);
  // This gather fails for a category that is not listed.
  if (!node.flag("zeros", true)) positions = gather(columns, positions, 0);
  return cast(equal(unsqueeze(positions, {-1}), columns), DType::float32);
}

/// `values` has an entry for each key, and `otherwise` has one entry.
Term map_keys(Term x, Term keys, Term values, Term otherwise) {
  if (keys.fixed_shape() != values.fixed_shape() || values.rank() != 1 ||
      holds_labels(values) != holds_labels(otherwise)) {
    fail(ErrorCode::invalid_model, "its keys, its values and its default do not go together");
  }
  const Term positions = positions_among(x, keys);
  if (!holds_labels(values))
    return gather(concat({values, reshape(otherwise, {1})}, 0), positions, 0);
  std::vector<std::string> labels = values.contents()->type.labels;
  labels.push_back(
      otherwise.contents()->type.labels.empty() ? "" : otherwise.contents()->type.labels[0]);
  return x.builder().with_contents(positions, label_contents(std::move(labels)));
}

/// The keys or the values of a LabelEncoder, in whichever attribute it has them.
Term encoder_list(Source& node, const std::string& role) {
  Builder& builder = node.builder();
  if (node.has(role + "_floats")) return float_list(builder, node.reals(role + "_floats"));
  if (node.has(role + "_int64s")) return builder.integers(node.integers(role + "_int64s"));
  if (node.has(role + "_strings")) return label_list(builder, node.texts(role + "_strings"));
  const Term list = node.tensor(role + "_tensor", /*may_have_contents=*/true);
  if (!list || (list.contents() != nullptr && !holds_labels(list)))
    fail(ErrorCode::invalid_model, "it has no {}", role);
  return list;
}

Terms label_encoder(Source& node) {
  Builder& builder = node.builder();
  const Term text = label_list(builder, {node.text("default_string", "_Unused")});
  const Term integer = builder.integer(node.integer("default_int64", -1));
  if (node.opset() < 2) {
    const Term labels = label_list(builder, node.texts("classes_strings"));
    return map_keys(node.input(0), iota(dimension(labels, 0)), labels, text);
  }
  const Term real = builder.scalar(node.real("default_float", -0.0F), DType::float32);
  const Term values = encoder_list(node, "values");
  Term otherwise = node.tensor("default_tensor", holds_labels(values));
  if (!otherwise)
    otherwise = holds_labels(values)
                    ? text
                    : cast(is_float(values.dtype()) ? real : integer, values.dtype());
  return map_keys(node.input(0), encoder_list(node, "keys"), values, otherwise);
}

Terms category_mapper(Source& node) {
  Builder& builder = node.builder();
  node.ignore("default_int64");  // It is for strings, which no input can be.
  return map_keys(node.input(0), builder.integers(node.integers("cats_int64s")),
                  label_list(builder, node.texts("cats_strings")),
                  label_list(builder, {node.text("default_string", "_Unused")}));
}

/// The maps stay a matrix, whose columns its type names.
Terms zip_map(Source& node) {
  const Term classes = class_list(node, "classlabels_int64s");
  Contents contents{{.kind = ValueType::Kind::class_scores}};
  if (holds_labels(classes)) {
    contents.type.labels = classes.contents()->type.labels;
  } else {
    contents.type.class_numbers = node.integers("classlabels_int64s");
  }
  const Term rows = sample_rows(node, DType::float32);
  return node.builder().with_contents(reshape(rows, {dimension(rows, 0), dimension(classes, 0)}),
                                      std::make_shared<const Contents>(std::move(contents)));
}

constexpr std::array kFeatureOperators = {
    LoweringRule{"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
    LoweringRule{"ai.onnx.ml.Binarizer", binarizer},
    LoweringRule{"ai.onnx.ml.CategoryMapper", category_mapper},
    LoweringRule{"ai.onnx.ml.FeatureVectorizer", feature_vectorizer},
    LoweringRule{"ai.onnx.ml.Imputer", imputer},
    LoweringRule{"ai.onnx.ml.LabelEncoder", label_encoder},
    LoweringRule{"ai.onnx.ml.Normalizer", normalizer},
    LoweringRule{"ai.onnx.ml.OneHotEncoder", one_hot_encoder},
    LoweringRule{"ai.onnx.ml.Scaler", scaler},
    LoweringRule{"ai.onnx.ml.ZipMap", zip_map},
};

}  // namespace

std::span<const LoweringRule> feature_operators() { return kFeatureOperators; }

}  // namespace ferrule::onnx
