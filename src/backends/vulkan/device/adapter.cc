#include "backends/vulkan/device/adapter.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <optional>
#include <span>
#include <utility>

#include "backends/vulkan/device/feature_chain.h"
#include "base/fail.h"
#include "platform/process.h"

namespace ferrule::vulkan {
namespace {

/// In order of preference.
constexpr std::array<std::pair<VkPhysicalDeviceType, std::string_view>, 5> kKinds = {{
    {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete"},
    {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated"},
    {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual"},
    {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"},
    {VK_PHYSICAL_DEVICE_TYPE_CPU, "software"},
}};

bool offers(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& e) { return e.extensionName == name; });
}

Tuning tuning_for(const VkPhysicalDeviceProperties& properties) {
  // Arm, Qualcomm, Broadcom and Imagination.
  constexpr std::array<uint32_t, 4> kMobileVendors = {0x13B5, 0x5143, 0x14E4, 0x1010};
  const bool reads_through_cache = std::ranges::count(kMobileVendors, properties.vendorID) > 0 ||
                                   properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  Tuning tuning{.shared_tiles = !reads_through_cache};
  if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) {
    tuning.busy_groups *= 8;
    tuning.submit_work *= 16;
  }
  return tuning;
}

void find_features(Adapter& adapter, const std::vector<VkExtensionProperties>& extensions) {
  const auto has = [&](const char* name) { return offers(extensions, name); };
  FeatureChain chain({.dot_products = has(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME),
                      .halves = has(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME),
                      .subgroups = has(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)});
  vkGetPhysicalDeviceFeatures2(adapter.handle, &chain.head);

  VkPhysicalDeviceShaderIntegerDotProductProperties dots{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceSubgroupProperties subgroups{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
      .pNext = chain.dots.shaderIntegerDotProduct == VK_TRUE ? &dots : nullptr};
  VkPhysicalDeviceProperties2 properties{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                         .pNext = &subgroups};
  vkGetPhysicalDeviceProperties2(adapter.handle, &properties);

  adapter.features = adapter.offered = {
      .dot_products = chain.dots.shaderIntegerDotProduct == VK_TRUE,
      .halves = chain.halves.shaderFloat16 == VK_TRUE,
      .subgroups = chain.sizes.subgroupSizeControl == VK_TRUE &&
                   chain.sizes.computeFullSubgroups == VK_TRUE &&
                   (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_QUAD_BIT) != 0,
      .fourth_input = adapter.properties.limits.maxPerStageDescriptorStorageBuffers > 4};
  adapter.features.dot_products = dots.integerDotProduct4x8BitPackedSignedAccelerated == VK_TRUE;
}

Gpu describe_gpu(const Adapter& adapter) {
  const VkPhysicalDeviceProperties& properties = adapter.properties;
  Gpu gpu{.name = properties.deviceName,
          .kind = "other",
          .api_version = fmt::format("{}.{}", VK_API_VERSION_MAJOR(properties.apiVersion),
                                     VK_API_VERSION_MINOR(properties.apiVersion)),
          .fp16 = true};
  for (const auto& [type, kind] : kKinds) {
    if (type == properties.deviceType) gpu.kind = kind;
  }
  const VkPhysicalDeviceMemoryProperties& memory = adapter.memory;
  for (const VkMemoryType& type : std::span(memory.memoryTypes, memory.memoryTypeCount)) {
    if ((type.propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0) continue;
    gpu.memory_bytes = std::max<size_t>(gpu.memory_bytes, memory.memoryHeaps[type.heapIndex].size);
    // A card may show its memory to the host too, but across a bus that makes reading it slow.
    gpu.unified_memory |= (type.propertyFlags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0 &&
                          (gpu.kind == "integrated" || gpu.kind == "software");
  }
  return gpu;
}

std::optional<Adapter> examine(VkPhysicalDevice handle) {
  Adapter adapter{.handle = handle};
  vkGetPhysicalDeviceProperties(handle, &adapter.properties);
  if (adapter.properties.apiVersion < VK_API_VERSION_1_1) return std::nullopt;

  const auto families = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, auto items) {
    vkGetPhysicalDeviceQueueFamilyProperties(handle, count, items);
  });
  const std::optional<uint32_t> family = choose_queue_family(families);
  if (!family) return std::nullopt;
  adapter.queue_family = *family;
  adapter.timestamp_bits = families[*family].timestampValidBits;

  VkPhysicalDeviceMaintenance3Properties allocation{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceProperties2 properties{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                         .pNext = &allocation};
  vkGetPhysicalDeviceProperties2(handle, &properties);
  adapter.largest_allocation = allocation.maxMemoryAllocationSize;
  vkGetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
  const auto extensions = enumerate<VkExtensionProperties>([&](uint32_t* count, auto items) {
    vkEnumerateDeviceExtensionProperties(handle, nullptr, count, items);
  });
  adapter.portability_subset = offers(extensions, "VK_KHR_portability_subset");
  find_features(adapter, extensions);
  adapter.gpu = describe_gpu(adapter);
  adapter.tuning = tuning_for(adapter.properties);
  return adapter;
}

VkResult create_instance(VkInstance& instance) {
  const auto available = enumerate<VkExtensionProperties>([](uint32_t* count, auto items) {
    vkEnumerateInstanceExtensionProperties(nullptr, count, items);
  });
  // The debug extension lets tests receive the validation layers' messages.
  std::vector<const char*> extensions = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                         VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME};
  std::erase_if(extensions, [&](const char* name) { return !offers(available, name); });
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Ferrule",
                                      .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application,
                            .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                            .ppEnabledExtensionNames = extensions.data()};
  if (offers(available, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }
  return vkCreateInstance(&info, nullptr, &instance);
}

/// One more than platform::fork_count() where Vulkan was started; 0 until then.
std::atomic<unsigned> starting_generation{0};

System start() {
  starting_generation = platform::fork_count() + 1;
  if (volkInitialize() != VK_SUCCESS) {
    return {.problem = "the Vulkan loader, libvulkan, cannot be opened; install it"};
  }
  if (volkGetInstanceVersion() < VK_API_VERSION_1_1) {
    return {.problem = "the Vulkan loader is older than version 1.1; update it"};
  }
  System system;
  if (const VkResult result = create_instance(system.instance); result != VK_SUCCESS) {
    return {.problem = fmt::format("no Vulkan driver starts (Vulkan error {}); install the GPU's",
                                   static_cast<int>(result))};
  }
  volkLoadInstanceOnly(system.instance);
  const auto handles = enumerate<VkPhysicalDevice>([&](uint32_t* count, auto items) {
    if (vkEnumeratePhysicalDevices(system.instance, count, items) < VK_SUCCESS) *count = 0;
  });
  for (VkPhysicalDevice handle : handles) {
    if (auto adapter = examine(handle)) system.adapters.push_back(std::move(*adapter));
  }
  if (system.adapters.empty()) {
    system.problem = "no device supports Vulkan 1.1; install or update the GPU's driver";
  }
  return system;
}

bool contains_ignoring_case(std::string_view text, std::string_view part) {
  const auto same = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  return part.empty() || !std::ranges::search(text, part, same).empty();
}

}  // namespace

const System& vulkan_system() {
  static const System* const system = new System(start());
  return *system;
}

bool is_forked() noexcept {
  return starting_generation != 0 && starting_generation != platform::fork_count() + 1;
}

std::optional<uint32_t> choose_queue_family(std::span<const VkQueueFamilyProperties> families) {
  for (const VkQueueFlags tested :
       {VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT, int{VK_QUEUE_COMPUTE_BIT}}) {
    for (uint32_t i = 0; i < families.size(); ++i) {
      if ((families[i].queueFlags & tested) == VK_QUEUE_COMPUTE_BIT) return i;
    }
  }
  return std::nullopt;
}

size_t choose_gpu(const std::vector<Gpu>& gpus, std::string_view wanted) {
  for (size_t i = 0; i < gpus.size(); ++i) {
    if (wanted == std::to_string(i)) return i;
  }
  // A single digit is a position, though many names contain it.
  const bool is_position = wanted.size() == 1 && wanted[0] >= '0' && wanted[0] <= '9';
  for (const auto& [type, kind] : kKinds) {
    for (size_t i = 0; i < gpus.size() && !is_position; ++i) {
      if (gpus[i].kind == kind && contains_ignoring_case(gpus[i].name, wanted)) return i;
    }
  }
  fail(ErrorCode::invalid_argument,
       "there is no GPU {}; give a position from 0, or a part of a name, among {}", quote(wanted),
       list_names(gpus));
}

}  // namespace ferrule::vulkan
