// What the outputs of a run mean: its best classes, its mask, its boxes or its transcript.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "label_flags.h"
#include "run/box_output.h"
#include "run/mask_output.h"

namespace ferrule::cli {

struct AnswerFlags {
  LabelFlags labels;
  std::optional<size_t> top;
  bool probabilities = false;
  std::string mask;
  BoxFlags boxes;

  void add_to(std::vector<Option>& options);
  bool asks_for_ranks() const { return top || probabilities; }
  bool needs_outputs() const { return asks_for_ranks() || labels.given(); }
  bool needs_photo() const { return !mask.empty() || boxes.given(); }
  bool draws() const { return !mask.empty() || !boxes.file.empty(); }
};

/// The best classes of an output, if it is ranked, and whether their names are known.
struct Ranking {
  std::vector<processing::RankedClass> top;
  bool labelled = false;
};

class Answer {
 public:
  /// That of a run that stopped before its outputs.
  Answer() = default;
  /// `sources` has the file or generator of each input. Throws when a flag asks for what the
  /// outputs do not have.
  Answer(const AnswerFlags& flags, const Program& program, const Execution& execution,
         std::span<const std::string> sources, const processing::InputOptions& reading,
         LabelSource& labels);

  Ranking ranking(size_t output) const;
  void save_pictures() const;
  /// These two leave out the rankings, which are shown with their tensors.
  void print() const;
  void add_to(Json::Object& run) const;

 private:
  void rank(const AnswerFlags& flags, const Program& program, const Execution& execution,
            LabelSource& labels);

  std::vector<Ranking> rankings_;
  std::string mask_file_;
  std::optional<MaskOutput> mask_;
  std::optional<BoxOutput> boxes_;
  std::optional<std::string> transcript_;
};

}  // namespace ferrule::cli
