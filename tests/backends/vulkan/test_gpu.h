#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/vulkan/device/pipelines.h"
#include "ferrule/execution.h"

namespace ferrule::testing {

/// Runs under the validation layers, with their checks of synchronisation, and fails at any
/// message.
class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

/// The validation layers' messages since the last call.
std::vector<std::string> take_validation_messages();

/// The kind of device that adapter_for() makes the machine's preferred GPU imitate.
enum class GpuKind : uint8_t {
  /// Unified memory where the device has it, no shared tiles, and few groups to keep busy.
  phone,
  /// Staging, memory that needs flushing, shared tiles, and only 37 groups in a dispatch.
  card,
};
/// It has all the optional features that the GPU offers, or none if it is `plain`.
vulkan::Adapter adapter_for(GpuKind gpu_kind, bool plain = false);

/// Where an Intercept saves the driver's own functions, for its replacements to call.
inline VolkDeviceTable driver_api;

using Intercept = std::function<void(VolkDeviceTable&)>;
std::shared_ptr<vulkan::Pipelines> open_gpu(const vulkan::Adapter& adapter,
                                            const Intercept& intercept = {},
                                            const std::filesystem::path& cache_folder = {});
/// One device for all the tests, so that each pipeline is compiled once.
std::shared_ptr<vulkan::Pipelines> shared_gpu(GpuKind gpu_kind, bool plain = false);

/// Compiles with every operator that the GPU can take assigned to it, however small.
Program compile_on(const std::shared_ptr<vulkan::Pipelines>& gpu, const Model& model,
                   CompileOptions options = {});

/// The first output of a model with one input.
Tensor run_once(const Program& program, const Tensor& input);

}  // namespace ferrule::testing
