// Usage: count_gpu_calls MODEL LENGTH...
//
// Runs a model on the GPU with inputs of zeros, [1, LENGTH] each. For each run, prints how many
// pipelines it created and how many bytes of the device's memory it allocated.
#include <fmt/core.h>

#include <span>
#include <string>

#include "backends/vulkan/device/pipelines.h"
#include "backends/vulkan/vulkan_backend.h"
#include "compiler/program_impl.h"
#include "ferrule/execution.h"

namespace ferrule {
namespace {

VolkDeviceTable driver;
int pipelines = 0;
VkDeviceSize bytes = 0;

void count_calls(VolkDeviceTable& api) {
  driver = api;
  api.vkCreateComputePipelines = [](auto... all) {
    ++pipelines;
    return driver.vkCreateComputePipelines(all...);
  };
  api.vkAllocateMemory = [](VkDevice device, auto* info, auto... rest) {
    bytes += info->allocationSize;
    return driver.vkAllocateMemory(device, info, rest...);
  };
}

void run(const char* path, std::span<char*> lengths) {
  const vulkan::Adapter& adapter =
      vulkan::vulkan_system().adapters[vulkan::choose_gpu(list_gpus(), "")];
  const auto gpu = std::make_shared<vulkan::Pipelines>(
      std::make_unique<vulkan::Device>(adapter, count_calls), std::filesystem::path());
  const Program program(std::make_shared<const ProgramImpl>(
      Model::load(path), CompileOptions{.backend = "vulkan", .fallback = false},
      make_vulkan_backend(gpu, Precision::fp32)));
  Execution execution(program);
  for (const char* length : lengths) {
    pipelines = 0;
    bytes = 0;
    for (const TensorSpec& input : program.inputs()) {
      execution.set_input(input.name, Tensor(input.info.dtype, {1, std::stoi(length)}));
    }
    execution.run();
    fmt::print("{} {}\n", pipelines, bytes);
  }
}

}  // namespace
}  // namespace ferrule

// NOLINTNEXTLINE(bugprone-exception-escape): the test then sees the message and a failure.
int main(int argc, char** argv) {
  ferrule::run(argv[1], std::span(argv, static_cast<size_t>(argc)).subspan(2));
}
