#include "run/carried_state.h"

#include <algorithm>

#include "base/fail.h"

namespace ferrule::cli {

CarriedState::CarriedState(const Program& program, std::span<const std::string> sources,
                           int recording, const processing::InputOptions& reading,
                           std::span<const std::string> pairs)
    : program_(program) {
  for (int i = 0; i < std::ssize(sources); ++i) {
    if (i == recording) continue;
    const bool is_given = !sources[i].empty();
    inputs_.push_back({i,
                       load_input(is_given ? sources[i] : "zeros", program.inputs()[i], i, reading),
                       is_given});
  }
  for (const std::string& pair : pairs) pair_by_name(pair);
}

void CarriedState::pair_by_name(const std::string& pair) {
  const std::vector<TensorSpec>& outputs = program_.outputs();
  for (Input& input : inputs_) {
    const std::string prefix = program_.inputs()[input.position].name + "=";
    if (!pair.starts_with(prefix)) continue;
    const auto output = std::ranges::find(outputs, pair.substr(prefix.size()), &TensorSpec::name);
    if (output == outputs.end() && pair != prefix) continue;
    if (pair != prefix) input.output = static_cast<int>(output - outputs.begin());
    input.is_paired = true;
    return;
  }
  fail(ErrorCode::invalid_argument,
       "--carry: {} is not INPUT=OUTPUT; the model takes {} and gives {}", quote(pair),
       list_names(program_.inputs()), list_names(outputs));
}

void CarriedState::pair_by_shape(Input& input, const Execution& execution) const {
  const auto fits = [&input](const Tensor& other) {
    return other.dtype() == input.value.dtype() && other.shape() == input.value.shape();
  };
  std::vector<int> fitting;
  for (int i = 0; i < std::ssize(program_.outputs()); ++i) {
    const bool is_taken = std::ranges::count(inputs_, std::optional(i), &Input::output) > 0;
    if (!is_taken && fits(execution.peek_output(i))) fitting.push_back(i);
  }
  const std::string name = quote(program_.inputs()[input.position].name);
  if (fitting.empty() && !input.is_given) {
    fail(ErrorCode::invalid_argument,
         "input {} is missing, and no output has its type and shape to be carried into it", name);
  }
  const auto rivals = std::ranges::count_if(
      inputs_, [&](const Input& other) { return !other.is_paired && fits(other.value); });
  if (!fitting.empty() && (input.is_given || fitting.size() > 1 || rivals > 1)) {
    fail(ErrorCode::invalid_argument,
         "input {} may be a state, such as the output {}. Feed an output back into it with --carry "
         "INPUT=OUTPUT, or keep its value with --carry INPUT=",
         name, quote(program_.outputs()[fitting.front()].name));
  }
  if (!fitting.empty()) input.output = fitting.front();
  input.is_paired = true;
}

void CarriedState::set_inputs(Execution& execution) const {
  for (const Input& input : inputs_) execution.set_input(input.position, input.value);
}

void CarriedState::take_from(const Execution& execution) {
  for (Input& input : inputs_) {
    if (!input.is_paired) pair_by_shape(input, execution);
    if (!input.output) continue;
    const Tensor& state = execution.peek_output(*input.output);
    // A converter can give a quantized state another scale on the way out than on the way in.
    const TensorInfo& wanted = input.value.info();
    const bool rescales = wanted.is_quantized() && state.quantization() != wanted.quantization;
    input.value = rescales ? processing::quantize(state, wanted.dtype, wanted.quantization)
                           : execution.output(*input.output);
  }
}

}  // namespace ferrule::cli
