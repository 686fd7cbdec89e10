#include "backends/vulkan/test_gpu.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "backends/vulkan/vulkan_backend.h"
#include "compiler/program_impl.h"

// The validation layers leak some of their own records.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libVkLayer_khronos_validation.so";
}

namespace ferrule::testing {
namespace {

std::mutex messages_mutex;
std::vector<std::string> messages;

VKAPI_ATTR VkBool32 VKAPI_CALL on_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                          VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                                          const VkDebugUtilsMessengerCallbackDataEXT* data,
                                          void* /*user*/) {
  const std::scoped_lock lock(messages_mutex);
  messages.emplace_back(data->pMessage);
  return VK_FALSE;
}

/// Must be the first use of Vulkan in the process.
bool listen_to_validation() {
  setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation", 1);
  setenv("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT", 1);
  // The layers would otherwise remember, in the user's home, which shaders have passed.
  setenv("VK_LAYER_DISABLES", "VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT", 1);
  const vulkan::System& system = vulkan::vulkan_system();
  if (system.adapters.empty()) return false;
  const VkDebugUtilsMessengerCreateInfoEXT info{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = on_message};
  static VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  return vkCreateDebugUtilsMessengerEXT(system.instance, &info, nullptr, &messenger) == VK_SUCCESS;
}

std::map<std::pair<GpuKind, bool>, std::shared_ptr<vulkan::Pipelines>> shared_gpus;

/// Closes the shared devices while the validation layers can still report leaked objects.
class SharedGpus : public ::testing::Environment {
  void TearDown() override {
    shared_gpus.clear();
    EXPECT_THAT(take_validation_messages(), ::testing::IsEmpty());
  }
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): main() is GoogleTest's own.
const auto* const kEnvironment = ::testing::AddGlobalTestEnvironment(new SharedGpus);

}  // namespace

void GpuTest::SetUp() {
  static const bool listens = listen_to_validation();
  ASSERT_TRUE(listens) << vulkan::vulkan_system().problem;
}

void GpuTest::TearDown() { EXPECT_THAT(take_validation_messages(), ::testing::IsEmpty()); }

std::vector<std::string> take_validation_messages() {
  const std::scoped_lock lock(messages_mutex);
  return std::exchange(messages, {});
}

vulkan::Adapter adapter_for(GpuKind gpu_kind, bool plain) {
  vulkan::Adapter adapter = vulkan::vulkan_system().adapters[vulkan::choose_gpu(list_gpus(), "")];
  adapter.features = plain ? vulkan::Features{} : adapter.offered;
  if (gpu_kind == GpuKind::phone) {
    adapter.tuning = {.shared_tiles = false, .busy_groups = 32};
    return adapter;
  }
  adapter.tuning = {.shared_tiles = true, .busy_groups = 8};
  adapter.gpu.unified_memory = false;
  adapter.properties.limits.maxComputeWorkGroupCount[0] = 37;
  for (VkMemoryType& type : adapter.memory.memoryTypes) {
    type.propertyFlags &= ~VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_HOST_COHERENT_BIT};
  }
  return adapter;
}

std::shared_ptr<vulkan::Pipelines> open_gpu(const vulkan::Adapter& adapter,
                                            const Intercept& intercept,
                                            const std::filesystem::path& cache_folder) {
  return std::make_shared<vulkan::Pipelines>(std::make_unique<vulkan::Device>(adapter, intercept),
                                             cache_folder);
}

std::shared_ptr<vulkan::Pipelines> shared_gpu(GpuKind gpu_kind, bool plain) {
  std::shared_ptr<vulkan::Pipelines>& gpu = shared_gpus[{gpu_kind, plain}];
  if (!gpu) gpu = open_gpu(adapter_for(gpu_kind, plain));
  return gpu;
}

Program compile_on(const std::shared_ptr<vulkan::Pipelines>& gpu, const Model& model,
                   CompileOptions options) {
  options.backend = "vulkan";
  options.threads = 1;
  options.assign = {{":", "vulkan"}};
  return Program(std::make_shared<const ProgramImpl>(model, options,
                                                     make_vulkan_backend(gpu, options.precision)));
}

Tensor run_once(const Program& program, const Tensor& input) {
  Execution execution(program);
  execution.set_input(0, input);
  execution.run();
  return execution.output(0);
}

}  // namespace ferrule::testing
