// The entry point and the functions that Ferrule calls.
#include <ferrule/backend.h>

#include <algorithm>
#include <map>
#include <memory>
#include <new>
#include <span>
#include <string_view>
#include <vector>

#include "driver.h"
#include "layer.h"

namespace {

using namespace std::string_view_literals;

/// Every tensor of a partition has a buffer here, which stands for the board's memory.
struct Program {
  struct Step {
    Layer layer;
    size_t input;
    size_t output;
  };
  std::vector<std::vector<int8_t>> buffers;
  std::vector<Step> steps;
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
};

/// No exception may leave the library.
template <typename Action>
const char* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  }
}

const char* open_device(const ferrule_backend_option* options, size_t count, void** device) {
  bool has_fault = false;
  for (const auto& [key, value] : std::span(options, count)) {
    if (key != "fault"sv || (value != "0"sv && value != "1"sv))
      return "its only option is fault=0 or fault=1";
    has_fault = value == "1"sv;
  }
  return guarded([&] { *device = new Driver(has_fault); });
}

std::unique_ptr<Program> make_program(const ferrule_partition& partition) {
  auto program = std::make_unique<Program>();
  std::map<const ferrule_tensor*, size_t> numbers;
  const auto buffer = [&](const ferrule_tensor* tensor) {
    const auto [entry, is_new] = numbers.try_emplace(tensor, numbers.size());
    if (is_new) {
      std::vector<int8_t>& bytes = program->buffers.emplace_back(tensor->byte_size);
      if (tensor->data != nullptr)
        std::copy_n(static_cast<const int8_t*>(tensor->data), bytes.size(), bytes.begin());
    }
    return entry->second;
  };
  for (const ferrule_node* node : std::span(partition.nodes, partition.node_count))
    program->steps.push_back(
        {read_layer(*node), buffer(node->inputs[0]), buffer(node->outputs[0])});
  for (const ferrule_tensor* tensor : std::span(partition.inputs, partition.input_count))
    program->inputs.push_back(buffer(tensor));
  for (const ferrule_tensor* tensor : std::span(partition.outputs, partition.output_count))
    program->outputs.push_back(buffer(tensor));
  return program;
}

void run_program(Driver& driver, Program& program, const void* const* inputs,
                 void* const* outputs) {
  for (const size_t number : program.inputs) {
    std::vector<int8_t>& buffer = program.buffers[number];
    std::copy_n(static_cast<const int8_t*>(*inputs++), buffer.size(), buffer.begin());
  }
  for (const auto& [layer, input, output] : program.steps)
    driver.run(layer, program.buffers[input].data(), program.buffers[output].data());
  for (const size_t number : program.outputs)
    std::ranges::copy(program.buffers[number], static_cast<int8_t*>(*outputs++));
}

constexpr ferrule_backend kBackend = {
    .version = FERRULE_BACKEND_VERSION,
    .name = "matrix-unit",
    .open = open_device,
    .close = [](void* device) { delete static_cast<Driver*>(device); },
    .refuse = [](void* /*device*/, const ferrule_node* node) { return refusal(*node); },
    .compile =
        [](void* /*device*/, const ferrule_partition* partition, void** compiled) {
          return guarded([&] { *compiled = make_program(*partition).release(); });
        },
    .run =
        [](void* device, void* compiled, const void* const* inputs, void* const* outputs) {
          return guarded([&] {
            run_program(*static_cast<Driver*>(device), *static_cast<Program*>(compiled), inputs,
                        outputs);
          });
        },
    .release = [](void* /*device*/, void* compiled) { delete static_cast<Program*>(compiled); }};

}  // namespace

const ferrule_backend* ferrule_backend_entry() { return &kBackend; }
