#include "data/labels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/read_file.h"
#include "ferrule/execution.h"
#include "tensor/convert.h"
#include "tensor/parse.h"

namespace ferrule::processing {
namespace {

constexpr ptrdiff_t kMaxLabels = 1'000'000;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view text) {
  // Spreadsheets on a Mac can still end lines with a carriage return alone.
  const char line_end =
      text.substr(0, kMaxLabelFileBytes).find('\n') == std::string_view::npos ? '\r' : '\n';
  if (text.size() > kMaxLabelFileBytes || std::ranges::count(text, line_end) > kMaxLabels) {
    fail(ErrorCode::over_limit, "it is over the limit of {} MiB and {} lines for labels",
         kMaxLabelFileBytes >> 20, kMaxLabels);
  }
  if (text.find('\0') != std::string_view::npos) {
    fail(ErrorCode::invalid_input, "it is not UTF-8 text; save it as that, with one label a line");
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> labels;
  for (const std::string_view line : split(text, line_end)) labels.emplace_back(trim(line));
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (labels.empty()) fail(ErrorCode::invalid_input, "it holds no labels");
  return labels;
}

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  return read_file(path, [](auto bytes) { return parse_labels(as_text(bytes)); });
}

size_t class_count(const TensorInfo& info) {
  if (info.dtype == DType::complex64) return 0;
  const Shape& shape = info.shape;
  const int first = shape.rank() > 1 ? 1 : 0;
  const int64_t classes = shape.product(first, shape.rank());
  const bool on_one_axis = std::find(shape.begin() + first, shape.end(), classes) != shape.end();
  return on_one_axis ? static_cast<size_t>(classes) : 0;
}

std::vector<RankedClass> top_classes(const Tensor& scores, size_t count,
                                     std::span<const std::string> labels) {
  const size_t classes = class_count(scores.info());
  if (classes == 0) {
    fail(ErrorCode::invalid_input, "{} is not a score per class, such as [1, 1000]",
         to_string(scores.info()));
  }
  if (!labels.empty() && labels.size() != classes) {
    fail(ErrorCode::invalid_input,
         "there are {} labels for {} classes; give one per class, a background class included",
         labels.size(), classes);
  }
  const std::vector<double> values = real_values(scores);
  if (values.empty()) return {};
  std::vector<RankedClass> best;
  std::vector<size_t> order(classes);
  const std::span<size_t> kept(order.data(), std::min(count, classes));
  for (size_t row = 0; row < values.size() / classes; ++row) {
    const double* score = &values[row * classes];
    const auto ranks_higher = [score](size_t a, size_t b) {
      if (std::isnan(score[a]) != std::isnan(score[b])) return std::isnan(score[b]);
      return score[a] > score[b] || (!(score[a] < score[b]) && a < b);
    };
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + std::ssize(kept), order.end(), ranks_higher);
    for (const size_t i : kept) best.push_back({row, i, score[i], labels.empty() ? "" : labels[i]});
  }
  return best;
}

std::vector<RankedClass> classify(const Program& program, const Image& image, size_t count,
                                  const ImageOptions& options) {
  if (program.inputs().size() != 1 || program.outputs().size() != 1) {
    fail(ErrorCode::invalid_argument,
         "classify() is for one input and one output, and the model has {} and {}; use "
         "prepare_image() and top_classes()",
         program.inputs().size(), program.outputs().size());
  }
  Execution execution(program);
  execution.set_input(0, prepare_image(image, program, options).tensor);
  execution.run();
  return top_classes(execution.peek_output(0), count, output_labels(program));
}

}  // namespace ferrule::processing
