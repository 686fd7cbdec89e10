#include "nnapi/call.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace ferrule::compat::nnapi {

Call::Call(std::shared_ptr<Compiled> compiled) : compiled_(std::move(compiled)) {
  const Network& network = compiled_->network();
  for (const uint32_t index : network.inputs) inputs_.push_back({network.operands[index]});
  for (const uint32_t index : network.outputs) outputs_.push_back({network.operands[index]});
}

void Call::set_argument(Access access, int32_t index, const OperandType* type,
                        std::span<std::byte> bytes, std::shared_ptr<Memory> memory) {
  expect_unstarted();
  Argument& argument = item_at(access == Access::read ? inputs_ : outputs_, index);
  expect(!argument.is_set, "the input or output has been set before", kBadState);
  Operand operand = argument.operand;
  if (type != nullptr) {
    const Operand given(*type);
    const bool has_its_scale =
        given.scales == operand.scales || given.kind == Kind::per_channel_tensor;
    expect(given.kind == operand.kind && has_its_scale && given.zero_point == operand.zero_point,
           "the type differs from the model's");
    operand.refine(given.dimensions);
  }
  if (memory && memory->tensor) {
    expect(std::ranges::count(memory->roles,
                              MemoryRole{compiled_.get(), access, static_cast<size_t>(index)}) > 0,
           "the memory was not made for this role");
    operand.refine(memory->tensor->dimensions);
  }
  if (bytes.empty()) {
    operand.role = Operand::Role::omitted;
  } else if (operand.has_known_shape() || access == Access::read) {
    // A tensor of unknown rank with a single value is how clients pass a scalar.
    expect((operand.has_known_shape() || operand.dimensions.empty()) &&
               bytes.size() == operand.byte_size(),
           "the length differs from the operand's, or its dimensions are unknown");
  }
  argument = {std::move(operand), true, bytes, std::move(memory)};
}

bool Call::has_known_output_shapes() const {
  return std::ranges::all_of(outputs_, [](const Argument& output) {
    return output.bytes.empty() || output.operand.has_known_shape();
  });
}

void Call::start() {
  expect_unstarted();
  expect(std::ranges::all_of(inputs_, &Argument::is_set) &&
             std::ranges::all_of(outputs_, &Argument::is_set),
         "an input or output is not set");
  stage_ = Stage::started;
}

void Call::compute() {
  const auto begin = std::chrono::steady_clock::now();
  try {
    run();
  } catch (...) {
    abandon();
    throw;
  }
  const bool all_fit = std::ranges::all_of(outputs_, &Argument::fits);
  if (is_measured_ && all_fit)
    nanoseconds_ = static_cast<uint64_t>(
        std::chrono::nanoseconds(std::chrono::steady_clock::now() - begin).count());
  stage_ = Stage::computed;
  expect(all_fit, "an output has too little room", kOutputTooSmall);
}

void Call::run() {
  std::vector<Operand> operands;
  for (const Argument& input : inputs_) {
    expect(!input.memory || input.memory->has_value, "an input's memory has no value", kOpFailed);
    operands.push_back(input.operand);
  }
  const std::shared_ptr<ShapedProgram> program = compiled_->program_for(operands);
  Execution execution = program->take_execution();
  for (int i = 0; const size_t position : program->inputs())
    execution.bind_input(i++, inputs_[position].bytes);
  execution.run();
  for (int i = 0; Argument & output : outputs_) store(execution.peek_output(i++), output);
  program->give_back(std::move(execution));
}

void Call::store(const Tensor& result, Argument& output) {
  std::vector<uint32_t> dimensions(result.shape().begin(), result.shape().end());
  if (dimensions.empty() && output.operand.is_tensor()) dimensions = {1};
  if (output.operand.is_tensor()) {
    const auto agrees = [](uint32_t declared, uint32_t found) {
      return declared == 0 || declared == found;
    };
    expect(output.operand.dimensions.empty() ||
               std::ranges::equal(output.operand.dimensions, dimensions, agrees),
           "an output has other dimensions than the model declares", kOpFailed);
  }
  output.operand.dimensions = std::move(dimensions);
  if (output.bytes.empty()) return;
  output.fits = result.bytes().size() <= output.bytes.size();
  if (!output.fits) return;
  std::ranges::copy(result.bytes(), output.bytes.begin());
  if (output.memory) output.memory->has_value = true;
}

const std::vector<uint32_t>& Call::output_dimensions(int32_t index) const {
  expect(stage_ == Stage::computed, "the execution has no results", kBadState);
  return item_at(outputs_, index).operand.dimensions;
}

uint64_t Call::nanoseconds() const {
  expect(stage_ == Stage::computed, "the execution has no results", kBadState);
  return nanoseconds_;
}

}  // namespace ferrule::compat::nnapi
