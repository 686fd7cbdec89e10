#include "run/tensor_summary.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "tensor/convert.h"
#include "text.h"

namespace ferrule::cli {
namespace {

using processing::RankedClass;

constexpr size_t kFirstValues = 10;

/// Whether `value`, from a tensor like `info`, is an integer that a double holds exactly.
bool is_whole(const TensorInfo& info, double value) {
  return !is_float(info.dtype) && info.dtype != DType::complex64 && !info.is_quantized() &&
         std::abs(value) <= 0x1p53 && value == std::floor(value);
}

std::string format_value(const TensorInfo& info, double value) {
  if (std::isnan(value)) return "nan";
  return is_whole(info, value) ? fmt::format("{:.0f}", value) : fmt::format("{:.6g}", value);
}

Json value_json(const TensorInfo& info, double value) {
  return is_whole(info, value) ? Json(static_cast<int64_t>(value)) : Json(value);
}

void print_classes(const TensorSummary& summary) {
  const bool batched = summary.top.back().row > 0;
  std::vector<std::vector<std::string>> rows;
  for (const RankedClass& ranked : summary.top) {
    const std::string name = printable(ranked.label);
    rows.push_back({format_value(summary.spec.info, ranked.score),
                    fmt::format("{}{}(class {}{})", name, name.empty() ? "" : " ", ranked.index,
                                batched ? fmt::format(", row {}", ranked.row) : "")});
  }
  print_table("<<", rows);
}

/// The strings that the first values stand for, or the classes of a map's columns.
std::vector<std::string> labels_of(const TensorSummary& summary) {
  if (!summary.spec.type) return {};
  const ValueType& type = *summary.spec.type;
  std::vector<std::string> labels;
  if (type.kind != ValueType::Kind::labels) {
    labels = type.labels;
    for (const int64_t number : type.class_numbers) labels.push_back(std::to_string(number));
    return labels;
  }
  for (const double position : summary.first_values) {
    const bool is_listed = position >= 0 && position < static_cast<double>(type.labels.size());
    labels.push_back(is_listed ? type.labels[static_cast<size_t>(position)] : "");
  }
  return labels;
}

void print_labels(std::vector<std::string> labels) {
  if (labels.empty()) return;
  labels.resize(std::min(labels.size(), kFirstValues));
  for (std::string& label : labels) label = quote(label);
  fmt::print("  labels  {}\n", join(labels));
}

void print_values(const TensorSummary& summary) {
  const TensorInfo& info = summary.spec.info;
  std::vector<std::string> texts;
  texts.reserve(kFirstValues + 1);
  for (const double value : summary.first_values) texts.push_back(format_value(info, value));
  for (size_t i = 0; const double part : summary.first_imaginary_parts) {
    const std::string text = format_value(info, part);
    texts[i++] += fmt::format("{}{}j", text.starts_with('-') ? "" : "+", text);
  }
  if (std::ssize(texts) < info.shape.element_count()) texts.emplace_back("...");
  fmt::print("  range   {} to {}{}\n  values  {}\n", format_value(info, summary.min),
             format_value(info, summary.max), info.dtype == DType::complex64 ? " in magnitude" : "",
             join(texts));
}

}  // namespace

TensorSummary::TensorSummary(TensorSpec tensor_spec, const Tensor& tensor)
    : spec(std::move(tensor_spec)), min(std::numeric_limits<double>::quiet_NaN()), max(min) {
  spec.info = tensor.info();
  non_finite = count_non_finite(tensor);
  std::vector<double> values = real_values(tensor);
  const size_t shown = std::min(values.size(), kFirstValues);
  first_values.assign(values.data(), values.data() + shown);
  if (tensor.dtype() == DType::complex64) {
    for (size_t i = 0; const Complex64& number : tensor.values<Complex64>()) {
      if (i < shown) first_imaginary_parts.push_back(number.imag);
      values[i++] = std::hypot(double{number.real}, double{number.imag});
    }
  }
  for (const double value : values) {
    min = std::fmin(min, value);
    max = std::fmax(max, value);
  }
}

void TensorSummary::print(std::string_view role) const {
  fmt::print("{} {}: {}\n", role, quote(spec.name),
             format_type(spec.info, spec.info.shape.extents()));
  if (spec.type && spec.type->is_list() && !first_values.empty()) {
    fmt::print("  packed  a list of {:.0f} {} tensors\n", std::max(first_values[0], 0.0),
               to_string(spec.type->element));
  } else if (!top.empty()) {
    print_classes(*this);
  } else if (!first_values.empty()) {
    print_values(*this);
  }
  print_labels(labels_of(*this));
  if (!file.empty()) fmt::print("  saved   {}\n", printable(file));
}

Json TensorSummary::to_json() const {
  Json::Array values;
  for (const double value : first_values) values.push_back(value_json(spec.info, value));
  for (size_t i = 0; const double part : first_imaginary_parts) {
    values[i] = Json::Array{first_values[i], part};
    ++i;
  }
  Json::Object object = {{"name", spec.name},
                         {"id", spec.id},
                         {"dtype", to_string(spec.info.dtype)},
                         {"shape", spec.info.shape},
                         {"quantization", cli::to_json(spec.info.quantization)},
                         {"min", value_json(spec.info, min)},
                         {"max", value_json(spec.info, max)},
                         {"non_finite", non_finite},
                         {"values", values}};
  Json::Array classes;
  for (const RankedClass& ranked : top) {
    classes.emplace_back(Json::Object{{"row", ranked.row},
                                      {"index", ranked.index},
                                      {"label", labelled ? Json(ranked.label) : Json()},
                                      {"score", ranked.score}});
  }
  if (!classes.empty()) object.emplace_back("top", classes);
  if (!kind_of(spec).empty()) object.emplace_back("kind", std::string(kind_of(spec)));
  if (const std::vector<std::string> labels = labels_of(*this); !labels.empty()) {
    object.emplace_back("labels", Json::Array(labels.begin(), labels.end()));
  }
  if (!file.empty()) object.emplace_back("file", file);
  return object;
}

}  // namespace ferrule::cli
