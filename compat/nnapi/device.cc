// Ferrule's backends, as NNAPI's devices. Each runs all that Ferrule has, with its fallbacks.
#include <algorithm>
#include <set>
#include <vector>

#include "nnapi/compilation.h"

namespace ferrule::compat::nnapi {

struct DeviceHandle {
  const char* name;
  const char* backend;
  int32_t type;
};

namespace {

constexpr int32_t kCpuDevice = 2;
constexpr int32_t kGpuDevice = 3;

/// In the order in which they are preferred.
const std::vector<DeviceHandle>& all_devices() {
  static const std::vector<DeviceHandle> all = [] {
    std::vector<DeviceHandle> found = {{"ferrule-cpu", "cpu", kCpuDevice}};
    if (std::ranges::any_of(devices().gpus, [](const Gpu& gpu) { return gpu.kind != "software"; }))
      found.push_back({"ferrule-vulkan", "vulkan", kGpuDevice});
    // Clients know the slow, plain implementation by this name.
    found.push_back({"nnapi-reference", "reference", kCpuDevice});
    return found;
  }();
  return all;
}

const DeviceHandle& best_of(const DeviceHandle* const* first, uint32_t count) {
  const std::span given(&required(first), count);
  for (const DeviceHandle* device : given) required(device);
  const std::set<const DeviceHandle*> distinct(given.begin(), given.end());
  expect(count > 0 && distinct.size() == count, "the list of devices is empty or has one twice");
  return **distinct.begin();
}

}  // namespace

FERRULE_NNAPI int ANeuralNetworks_getDeviceCount(uint32_t* count) {
  return guarded([&] { required(count) = static_cast<uint32_t>(all_devices().size()); });
}

FERRULE_NNAPI int ANeuralNetworks_getDevice(uint32_t index, const DeviceHandle** device) {
  return produce(device, [&] { return &item_at(all_devices(), index); });
}

FERRULE_NNAPI int ANeuralNetworksDevice_getName(const DeviceHandle* device, const char** name) {
  return produce(name, [&] { return required(device).name; });
}

FERRULE_NNAPI int ANeuralNetworksDevice_getVersion(const DeviceHandle* device,
                                                   const char** version) {
  return produce(version, [&] {
    required(device);
    return FERRULE_VERSION;
  });
}

FERRULE_NNAPI int ANeuralNetworksDevice_getType(const DeviceHandle* device, int32_t* type) {
  return guarded([&] { required(type) = required(device).type; });
}

FERRULE_NNAPI int ANeuralNetworksDevice_getFeatureLevel(const DeviceHandle* device,
                                                        int64_t* level) {
  return guarded([&] {
    required(device);
    required(level) = kFeatureLevel4;
  });
}

FERRULE_NNAPI int ANeuralNetworksDevice_wait(const DeviceHandle* device) {
  return guarded([&] { required(device); });
}

FERRULE_NNAPI int ANeuralNetworksModel_getSupportedOperationsForDevices(
    const ModelHandle* model, const DeviceHandle* const* devices, uint32_t count, bool* supported) {
  return guarded([&] {
    required(model);
    required(supported);
    best_of(devices, count);
    const std::shared_ptr<const Network> network = model->finished();
    for (size_t i = 0; i < network->operations.size(); ++i)
      supported[i] = is_supported(*network, network->operations[i]);
  });
}

FERRULE_NNAPI int ANeuralNetworksCompilation_createForDevices(ModelHandle* model,
                                                              const DeviceHandle* const* devices,
                                                              uint32_t count,
                                                              CompilationHandle** compilation) {
  return produce(compilation, [&] {
    required(model);
    const DeviceHandle& device = best_of(devices, count);
    return new CompilationHandle{model->finished(), {.backend = device.backend}, count == 1};
  });
}

}  // namespace ferrule::compat::nnapi
