#include "label_flags.h"

#include <utility>

#include "ferrule/processing.h"
#include "text.h"

namespace ferrule::cli {

void LabelFlags::add_to(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {text_option("--labels", "FILE", file, "Class names, one a line (default: the model's own)"),
       text_option("--locale", "NAME", locale, "The language of the model's own labels, as de")});
}

LabelSource::LabelSource(LabelFlags flags, const Program& program)
    : flags_(std::move(flags)), metadata_(program) {
  if (flags_.file.empty()) return;
  if (!flags_.locale.empty()) {
    fail(ErrorCode::invalid_argument, "--locale picks among the model's own labels; drop --labels");
  }
  from_file_ = processing::read_labels(flags_.file);
}

std::vector<std::string> LabelSource::names(const TensorSpec& output, size_t classes) {
  if (classes == 0) return {};
  if (!flags_.file.empty()) {
    if (from_file_.size() != classes) return {};
    used_ = true;
    return from_file_;
  }
  processing::Labels labels = embedded(output);
  if (labels.names.empty() || labels.name_values) return {};
  if (labels.names.size() != classes) {
    print_warning(fmt::format("the model's {} labels are not used: {} has {} classes",
                              labels.names.size(), quote(output.name), classes));
    return {};
  }
  used_ = true;
  return std::move(labels.names);
}

std::vector<std::string> LabelSource::names_of_values(const TensorSpec& output) {
  if (!flags_.file.empty()) {
    used_ = true;
    return from_file_;
  }
  processing::Labels labels = embedded(output);
  // The one label of an axis of one channel is that of class 1, whose probability it holds.
  if (!labels.name_values && labels.names.size() == 1) labels.names.emplace(labels.names.begin());
  used_ |= !labels.names.empty();
  return std::move(labels.names);
}

processing::Labels LabelSource::embedded(const TensorSpec& output) {
  try {
    return metadata_.labels(output, flags_.locale);
  } catch (const Error& error) {
    if (!flags_.locale.empty()) throw;
    if (!std::exchange(warned_, true)) {
      print_warning(fmt::format("{}. Name the classes with --labels", error.what()));
    }
    return {};
  }
}

void LabelSource::check_used(const std::string& shapes) const {
  if (used_ || !flags_.given()) return;
  if (flags_.file.empty()) {
    fail(ErrorCode::invalid_argument, "--locale: the model has no labels of its own for {}",
         shapes);
  }
  fail(ErrorCode::invalid_input,
       "{} has {} labels, and no output is a list of as many scores: the model gives {}. Write "
       "one line per class, a background class included, and nothing else",
       quote(flags_.file), from_file_.size(), shapes);
}

}  // namespace ferrule::cli
