#include "label_flags.h"

#include <algorithm>
#include <utility>

#include "ferrule/processing.h"
#include "text.h"

namespace ferrule::cli {

void LabelFlags::add_to(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {text_option("--labels", "FILE", file,
                   "Class names: a list, a table or JSON (default: the model's own)"),
       text_option("--locale", "NAME", locale, "The language of the model's own labels, as de")});
}

LabelSource::LabelSource(LabelFlags flags, const Program& program)
    : flags_(std::move(flags)), metadata_(program) {
  if (flags_.file.empty()) return;
  if (!flags_.locale.empty()) {
    fail(ErrorCode::invalid_argument, "--locale picks among the model's own labels; drop --labels");
  }
  from_file_ = processing::read_label_file(flags_.file);
}

processing::Labels LabelSource::for_classes(const TensorSpec& output, size_t classes) {
  if (classes == 0) return {};
  processing::Labels labels = flags_.file.empty() ? embedded(output) : from_file_;
  if (labels.names.empty() || labels.name_values) return {};
  if (labels.fit_to(classes)) {
    used_ = true;
    return labels;
  }
  if (flags_.file.empty()) {
    warn_once(fmt::format("the model's {} labels are not used: {} has {} classes",
                          labels.names.size(), quote(output.name), classes));
  }
  return {};
}

const std::vector<std::string>& LabelSource::take_from_file() {
  used_ |= !flags_.file.empty();
  return from_file_.names;
}

std::vector<std::string> LabelSource::own_names(const TensorSpec& output) {
  return flags_.file.empty() ? embedded(output).names : std::vector<std::string>();
}

std::vector<std::string> LabelSource::names_of_values(const TensorSpec& output) {
  if (!flags_.file.empty()) return take_from_file();
  processing::Labels labels = embedded(output);
  // The one label of an axis of one channel is that of class 1, whose probability it holds.
  if (!labels.name_values && labels.names.size() == 1) labels.names.emplace(labels.names.begin());
  used_ |= !labels.names.empty();
  return std::move(labels.names);
}

processing::Labels LabelSource::embedded(const TensorSpec& output) {
  const auto [entry, is_new] = embedded_.try_emplace(output.id);
  try {
    if (is_new) entry->second = metadata_.labels(output, flags_.locale);
  } catch (const Error& error) {
    if (!flags_.locale.empty()) throw;
    warn_once(fmt::format("{}. Name the classes with --labels", error.what()));
  }
  return entry->second;
}

void LabelSource::warn_once(const std::string& message) {
  if (warnings_.insert(message).second) print_warning(message);
}

void LabelSource::check_used(const std::string& shapes) const {
  if (used_ || !flags_.given()) return;
  if (flags_.file.empty()) {
    fail(ErrorCode::invalid_argument, "--locale: the model has no labels of its own for {}",
         shapes);
  }
  const std::vector<std::string>& names = from_file_.names;
  const auto unnamed = std::ranges::count(names, "");
  fail(ErrorCode::invalid_input,
       "{} has {} labels, from {} to {}{}, and no output is a list of as many scores: the model "
       "gives {}. Write one line per class, a background class included, and nothing else",
       quote(flags_.file), names.size(), quote(names.front().substr(0, 40)),
       quote(names.back().substr(0, 40)),
       unnamed > 0 ? fmt::format(" (empty lines or skipped numbers make {} of them)", unnamed) : "",
       shapes);
}

}  // namespace ferrule::cli
