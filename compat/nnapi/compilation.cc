#include "nnapi/compilation.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "nnapi/translator.h"

namespace ferrule::compat::nnapi {
namespace {

constexpr size_t kMostPrograms = 16;
constexpr int32_t kPreferLowPower = 0;
constexpr int32_t kLastPreference = 2;

Shape shape_of(std::span<const uint32_t> dimensions) {
  const std::vector<int64_t> wide(dimensions.begin(), dimensions.end());
  return Shape(std::span(wide));
}

}  // namespace

Execution ShapedProgram::take_execution() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return Execution(program_);
  Execution execution = std::move(idle_.back());
  idle_.pop_back();
  return execution;
}

void ShapedProgram::give_back(Execution execution) {
  execution.unbind();
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(execution));
}

bool is_supported(const Network& network, const Operation& operation) {
  try {
    Translator translator(network, network.operands);
    translator.add(operation);
    std::move(translator).load(operation.outputs);
    return true;
  } catch (const Error& error) {
    const auto is_open = [&](uint32_t index) {
      return network.operands[index].role == Operand::Role::computed &&
             !network.operands[index].has_known_shape();
    };
    return error.code() == ErrorCode::invalid_model &&
           std::ranges::any_of(operation.inputs, is_open);
  }
}

Compiled::Compiled(std::shared_ptr<const Network> network, CompileOptions options,
                   bool has_one_device)
    : network_(std::move(network)), options_(std::move(options)), has_one_device_(has_one_device) {
  std::vector<Operand> inputs;
  for (const uint32_t index : network_->inputs) inputs.push_back(network_->operands[index]);
  if (std::ranges::all_of(inputs, &Operand::has_known_shape)) {
    program_for(inputs);
    return;
  }
  for (size_t i = 0; i < network_->operations.size(); ++i) {
    if (!is_supported(*network_, network_->operations[i]))
      fail(ErrorCode::unsupported, "operation {} is not supported", i);
  }
}

std::shared_ptr<ShapedProgram> Compiled::program_for(std::span<const Operand> inputs) {
  Key key;
  for (const Operand& input : inputs)
    key.push_back(input.role == Operand::Role::omitted ? std::nullopt
                                                       : std::optional(input.dimensions));
  const std::lock_guard lock(mutex_);
  for (const auto& [known, program] : programs_) {
    if (known == key) return program;
  }
  std::shared_ptr<ShapedProgram> program = resize_latest(key);
  if (!program) program = compile(inputs);
  programs_.emplace_front(std::move(key), program);
  if (programs_.size() > kMostPrograms) programs_.pop_back();
  return program;
}

std::shared_ptr<ShapedProgram> Compiled::resize_latest(const Key& key) const {
  if (programs_.empty()) return nullptr;
  const auto& [known, latest] = programs_.front();
  const auto rank_of = [](const auto& dimensions) {
    return dimensions ? std::ssize(*dimensions) : -1;
  };
  if (!std::ranges::equal(known, key, {}, rank_of, rank_of)) return nullptr;
  std::vector<Shape> shapes;
  for (const size_t position : latest->inputs()) shapes.push_back(shape_of(*key[position]));
  std::optional<Program> resized = resized_if_possible(latest->program(), shapes);
  return resized ? std::make_shared<ShapedProgram>(std::move(*resized), latest->inputs()) : nullptr;
}

std::shared_ptr<ShapedProgram> Compiled::compile(std::span<const Operand> inputs) const {
  std::vector<Operand> operands = network_->operands;
  for (size_t i = 0; i < inputs.size(); ++i) operands[network_->inputs[i]] = inputs[i];
  Translator translator(*network_, operands);
  for (const size_t position : network_->order) translator.add(network_->operations[position]);
  std::vector<size_t> positions;
  for (const uint32_t index : translator.inputs())
    positions.push_back(
        static_cast<size_t>(std::ranges::find(network_->inputs, index) - network_->inputs.begin()));
  return std::make_shared<ShapedProgram>(
      std::move(translator).load(network_->outputs).compile(options_), std::move(positions));
}

FERRULE_NNAPI int ANeuralNetworksCompilation_create(ModelHandle* model,
                                                    CompilationHandle** compilation) {
  return produce(compilation, [&] { return new CompilationHandle{required(model).finished()}; });
}

FERRULE_NNAPI void ANeuralNetworksCompilation_free(CompilationHandle* compilation) {
  delete compilation;
}

FERRULE_NNAPI int ANeuralNetworksCompilation_setPreference(CompilationHandle* compilation,
                                                           int32_t preference) {
  return guarded([&] {
    CompileOptions& options = required(compilation).unfinished().options;
    expect(preference >= 0 && preference <= kLastPreference, "there is no such preference");
    options.threads = preference == kPreferLowPower ? 1 : 0;
  });
}

// The next three are hints, which a device may ignore.

FERRULE_NNAPI int ANeuralNetworksCompilation_setCaching(CompilationHandle* compilation,
                                                        const char* folder, const uint8_t* token) {
  return guarded([&] {
    required(folder);
    required(token);
    required(compilation).unfinished();
  });
}

FERRULE_NNAPI int ANeuralNetworksCompilation_setPriority(CompilationHandle* compilation,
                                                         int priority) {
  return guarded([&] {
    required(compilation).unfinished();
    expect(priority == 90 || priority == 100 || priority == 110, "there is no such priority");
  });
}

FERRULE_NNAPI int ANeuralNetworksCompilation_setTimeout(CompilationHandle* compilation,
                                                        uint64_t /*nanoseconds*/) {
  return guarded([&] {
    expect(required(compilation).unfinished().has_one_device,
           "a time limit needs exactly one device");
  });
}

FERRULE_NNAPI int ANeuralNetworksCompilation_finish(CompilationHandle* compilation) {
  return guarded([&] {
    CompilationHandle& handle = required(compilation).unfinished();
    handle.is_finished = true;
    handle.compiled =
        std::make_shared<Compiled>(handle.network, handle.options, handle.has_one_device);
  });
}

}  // namespace ferrule::compat::nnapi
