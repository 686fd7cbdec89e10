#include "data/outputs/transcript.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "data/label_table.h"
#include "data/outputs/classes.h"
#include "ferrule/execution.h"
#include "tensor/convert.h"

namespace ferrule::processing {
namespace {

constexpr std::string_view kWordDelimiter = "|";
/// A tokenizer adds such tokens as <s> and </s> after those of vocab.json.
constexpr size_t kMostAddedTokens = 4;

}  // namespace

std::optional<std::string> greedy_transcript(const Tensor& logits, const Vocabulary& vocabulary) {
  const Shape& shape = logits.shape();
  if (shape.rank() != 3 || shape[0] != 1) return std::nullopt;
  const auto width = static_cast<size_t>(shape[2]);
  const std::vector<std::string>& tokens = vocabulary.tokens;
  if (width < tokens.size() || width > tokens.size() + kMostAddedTokens) return std::nullopt;
  const std::vector<double> values = real_values(logits);
  std::string text;
  size_t previous = vocabulary.blank;
  for (size_t first = 0; first < values.size(); first += width) {
    const std::span<const double> step = std::span(values).subspan(first, width);
    const auto best = static_cast<size_t>(std::ranges::max_element(step) - step.begin());
    if (best != previous && best != vocabulary.blank && best < tokens.size()) {
      text += tokens[best] == kWordDelimiter ? " " : tokens[best];
    }
    previous = best;
  }
  return std::string(trimmed(text));
}

std::string transcribe(const Program& program, const Audio& audio, const AudioOptions& options) {
  require_one_input(program, "transcribe");
  const std::optional<Vocabulary> vocabulary = Metadata(program).vocabulary();
  if (!vocabulary) {
    fail(ErrorCode::invalid_argument,
         "transcribe() needs a CTC model that was loaded from a folder with its vocab.json");
  }
  Execution execution(program);
  execution.set_input(0, prepare_audio(audio, program, options));
  execution.run();
  const Tensor& logits = execution.peek_output(0);
  if (auto text = greedy_transcript(logits, *vocabulary)) return *std::move(text);
  fail(ErrorCode::invalid_argument, "the model gives {}, not [1, steps, {}] for its vocab.json",
       to_string(logits.shape()), vocabulary->tokens.size());
}

}  // namespace ferrule::processing
