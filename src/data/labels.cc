#include "data/labels.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/file.h"
#include "tensor/convert.h"
#include "tensor/parse.h"

namespace ferrule {
namespace {

constexpr size_t kMaxLabelFileBytes = size_t{16} << 20;
constexpr ptrdiff_t kMaxLabels = 1'000'000;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

bool ranks_higher(const RankedClass& a, const RankedClass& b) {
  if (std::isnan(a.score) != std::isnan(b.score)) return std::isnan(b.score);
  return a.score > b.score || (!(a.score < b.score) && a.index < b.index);
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> labels;
  for (const std::string_view line : split(text, '\n')) labels.emplace_back(trim(line));
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  const auto file = FileBytes::map(path);
  const std::string_view text(reinterpret_cast<const char*>(file->bytes().data()),
                              file->bytes().size());
  if (text.size() > kMaxLabelFileBytes || std::ranges::count(text, '\n') > kMaxLabels) {
    fail(ErrorCode::invalid_input, "{} is over the limit of {} MiB and {} lines for labels",
         quote(path.string()), kMaxLabelFileBytes >> 20, kMaxLabels);
  }
  if (text.find('\0') != std::string_view::npos) {
    fail(ErrorCode::invalid_input, "{} is not UTF-8 text; save it as that, with one label a line",
         quote(path.string()));
  }
  std::vector<std::string> labels = parse_labels(text);
  if (labels.empty()) fail(ErrorCode::invalid_input, "{} holds no labels", quote(path.string()));
  return labels;
}

size_t class_count(const Shape& shape) {
  const int first = shape.rank() > 1 ? 1 : 0;
  const int64_t classes = shape.product(first, shape.rank());
  const bool on_one_axis = std::find(shape.begin() + first, shape.end(), classes) != shape.end();
  return on_one_axis ? static_cast<size_t>(classes) : 0;
}

std::vector<RankedClass> top_classes(const Tensor& scores, size_t count) {
  const size_t classes = class_count(scores.shape());
  const std::vector<double> values = real_values(scores);
  std::vector<RankedClass> best;
  std::vector<RankedClass> candidates(classes);
  const auto kept = candidates.begin() + static_cast<ptrdiff_t>(std::min(count, classes));
  for (size_t row = 0; classes > 0 && row < values.size() / classes; ++row) {
    for (size_t i = 0; i < classes; ++i) candidates[i] = {row, i, values[row * classes + i]};
    std::partial_sort(candidates.begin(), kept, candidates.end(), ranks_higher);
    best.insert(best.end(), candidates.begin(), kept);
  }
  return best;
}

}  // namespace ferrule
