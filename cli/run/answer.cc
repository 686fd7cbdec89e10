#include "run/answer.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "data/outputs/classes.h"
#include "data/outputs/transcript.h"
#include "text.h"

namespace ferrule::cli {
namespace {

constexpr size_t kDefaultTop = 5;

/// Every layout of boxes has such an output. Checking spares a classifier a second decoding.
bool may_have_boxes(const Program& program, const Execution& execution) {
  for (int i = 0; i < std::ssize(program.outputs()); ++i) {
    if (execution.peek_output(i).shape().rank() == 3) return true;
  }
  return false;
}

void refuse_to_replace(std::span<const std::string> sources, const std::string& picture) {
  for (const std::string& source : sources) {
    if (std::error_code ignored; std::filesystem::equivalent(source, picture, ignored)) {
      fail(ErrorCode::invalid_argument, "the drawing would replace the input {}; name another file",
           quote(source));
    }
  }
}

std::optional<std::string> find_transcript(const Program& program, const Execution& execution) {
  const Tensor& logits = execution.peek_output(0);
  if (logits.shape().rank() != 3) return std::nullopt;
  try {
    const auto vocabulary = processing::Metadata(program).vocabulary();
    return vocabulary ? greedy_transcript(logits, *vocabulary) : std::nullopt;
  } catch (const Error& error) {
    print_warning(fmt::format("there is no transcript: {}", error.what()));
    return std::nullopt;
  }
}

}  // namespace

void AnswerFlags::add_to(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {number_option("--top", "K", top, "How many classes to print (default: 5)", size_t{1}),
       flag_option("--probabilities", probabilities, "Show the classes' logits as probabilities"),
       text_option("--mask", "FILE.png", mask, "Draw a segmentation over the photo")});
  boxes.add_to(options);
  labels.add_to(options);
}

Answer::Answer(const AnswerFlags& flags, const Program& program, const Execution& execution,
               std::span<const std::string> sources, const processing::InputOptions& reading,
               LabelSource& labels)
    : mask_file_(flags.mask) {
  for (const std::string& picture : {flags.mask, flags.boxes.file})
    refuse_to_replace(sources, picture);
  std::optional<Photo> photo;
  if (flags.needs_photo() || may_have_boxes(program, execution)) {
    photo = find_photo(program, sources, reading);
  }
  if (photo) {
    if (!flags.mask.empty()) mask_.emplace(program, execution, *photo, labels);
    boxes_ = BoxOutput::find(flags.boxes, program, execution, *photo, labels);
  } else if (flags.needs_photo()) {
    fail(ErrorCode::invalid_argument, "{} lie in a photo; give one as the input",
         flags.mask.empty() ? "boxes" : "the classes of --mask");
  }
  if (std::ranges::any_of(sources, processing::is_audio_file)) {
    transcript_ = find_transcript(program, execution);
  }
  // An SSD's lists of classes and scores have the shape of a classifier's output.
  if (!boxes_ || flags.asks_for_ranks()) rank(flags, program, execution, labels);
}

/// Ranks the outputs that have labels or, if asked to with no file of labels, all lists of scores.
/// It goes by the shapes that the run gave them.
void Answer::rank(const AnswerFlags& flags, const Program& program, const Execution& execution,
                  LabelSource& labels) {
  std::vector<std::string> shapes;
  bool any_ranked = false;
  for (int i = 0; i < std::ssize(program.outputs()); ++i) {
    const Tensor& scores = execution.peek_output(i);
    shapes.push_back(to_string(scores.shape()));
    const size_t classes = processing::class_count(scores.info());
    const std::vector<std::string> names = labels.for_classes(program.outputs()[i], classes).names;
    Ranking& ranking = rankings_.emplace_back();
    ranking.labelled = !names.empty();
    if (ranking.labelled || (flags.asks_for_ranks() && classes > 0 && flags.labels.file.empty())) {
      ranking.top = processing::top_classes(
          flags.probabilities ? processing::as_probabilities(program, i, scores) : scores,
          flags.top.value_or(kDefaultTop), names);
      any_ranked = true;
    }
  }
  labels.check_used(join(shapes));
  if (flags.asks_for_ranks() && !any_ranked) {
    fail(ErrorCode::invalid_argument, "{} needs an output with a score per class, not {}",
         flags.top ? "--top" : "--probabilities", join(shapes));
  }
}

Ranking Answer::ranking(size_t output) const {
  return output < rankings_.size() ? rankings_[output] : Ranking{};
}

void Answer::save_pictures() const {
  if (mask_) mask_->save(mask_file_);
  if (boxes_) boxes_->save();
}

void Answer::print() const {
  if (mask_) mask_->print(mask_file_);
  if (boxes_) boxes_->print();
  if (transcript_) fmt::print("transcript: {}\n", printable(*transcript_));
}

void Answer::add_to(Json::Object& run) const {
  if (mask_) run.emplace_back("mask", mask_->to_json(mask_file_));
  if (boxes_) run.emplace_back("boxes", boxes_->to_json());
  if (transcript_) run.emplace_back("transcript", *transcript_);
}

}  // namespace ferrule::cli
