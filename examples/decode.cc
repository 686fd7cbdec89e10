// Continues a list of tokens with a model from onnxruntime-genai's builder, taking the likeliest
// token each time. The execution carries the cache from run to run, and updates it in place.
//
//   decode MODEL.onnx HEAD_WIDTH COUNT TOKEN...
#include <algorithm>
#include <cstdint>
#include <exception>
#include <ferrule/ferrule.hpp>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr std::string_view kPast = "past_key_values.";

/// An execution whose cache is empty, with room for `capacity` tokens.
ferrule::Execution start(const ferrule::Program& program, int64_t capacity, int64_t head_width) {
  ferrule::ExecutionOptions options;
  for (const ferrule::TensorSpec& input : program.inputs()) {
    if (!input.name.starts_with(kPast)) continue;
    options.carry.push_back({"present." + input.name.substr(kPast.size()), input.name});
  }
  ferrule::Execution execution(program, options);
  for (const ferrule::TensorSpec& input : program.inputs()) {
    if (!input.name.starts_with(kPast)) continue;
    const ferrule::Shape shape{1, input.info.shape[1], capacity, head_width};
    execution.set_input(input.name, ferrule::Tensor(input.info.dtype, shape));
  }
  return execution;
}

/// Gives the execution `tokens`, which follow `past` earlier ones.
void give(ferrule::Execution& execution, std::span<const int64_t> tokens, int64_t past) {
  ferrule::Tensor ids(ferrule::DType::int64, {1, std::ssize(tokens)});
  std::ranges::copy(tokens, ids.mutable_values<int64_t>().begin());
  ferrule::Tensor mask(ferrule::DType::int64, {1, past + std::ssize(tokens)});
  std::ranges::fill(mask.mutable_values<int64_t>(), 1);
  execution.set_input("input_ids", ids);
  execution.set_input("attention_mask", mask);
}

void decode(const std::string& path, int64_t head_width, int64_t count,
            std::vector<int64_t> tokens) {
  const ferrule::Program program = ferrule::Model::load(path).compile();
  ferrule::Execution execution = start(program, std::ssize(tokens) + count, head_width);
  if (tokens.size() > 1) {
    // Only the last token needs logits, so the others stop short of them.
    give(execution, std::span(tokens).first(tokens.size() - 1), 0);
    execution.run_to(execution.carry_stop());
  }
  for (int64_t i = 0; i < count; ++i) {
    give(execution, std::span(tokens).last(1), std::ssize(tokens) - 1);
    execution.run();
    const std::span<const float> logits = execution.peek_output(0).values<float>();
    tokens.push_back(std::ranges::max_element(logits) - logits.begin());
    std::cout << tokens.back() << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 4) {
    std::cerr << "usage: decode MODEL.onnx HEAD_WIDTH COUNT TOKEN...\n";
    return 2;
  }
  std::vector<int64_t> tokens;
  for (const std::string& text : std::span(arguments).subspan(3))
    tokens.push_back(std::stoll(text));
  decode(arguments[0], std::stoll(arguments[1]), std::stoll(arguments[2]), tokens);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
